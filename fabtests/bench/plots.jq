# SPDX-License-Identifier: BSD-2-Clause
# Prints a gnuplot script that draws results.json's sweeps over sizes, as PLACE.svg; and the
# instructions of MPI's shapes, as instructions.svg.
include "figures";

def style:
	if . == "raw" then "lc rgb '#777777' pt 2"
	elif startswith("ucx") then "lc rgb '#009e73' " + (if . == "ucx:rc_mlx5" then "pt 9" else "dt 2 pt 8" end)
	else "lc rgb '\(if endswith(":keel") then "#0072b2" else "#d55e00" end)' "
		+ (if startswith("msg") then "dt 2 pt 6" else "pt 7" end) end;

# A line through the medians, and a bar over each range.
def panel($title):
	stacks as $stacks
	| "set title '\($title)'",
	"set key \(if $title | test("MB/s") then "bottom right" else "top left Left reverse" end)",
	"plot " + ($stacks | map("'-' with yerrorlines ps 0.5 \(style) title '\(.)'") | join(", ")),
	($stacks[] as $stack | (.[] | select(.stack == $stack) | "\(.at) \(.median) \(.low) \(.high)"), "e");

def sweeps:
	.figures as $figures
	| [("latency", "fi_pingpong", "bandwidth", "both-ways", "mpi-latency", "mpi-allreduce") as $figure
		| $figures | map(select(.figure == $figure)) | select(length > 1)] as $panels
	| (($panels | length) / 2 | ceil) as $rows
	| select($rows > 0)
	| "set terminal svg size 960,\(320 * $rows) font 'sans,12' background 'white' noenhanced",
	"set output '\(.place).svg'",
	"set logscale x 2; set logscale y; set grid; set errorbars 0.3",
	"set xtics ('1' 1, '16' 16, '256' 256, '4K' 4096, '64K' 65536, '1M' 1048576); set xlabel 'bytes'",
	"set autoscale xfix; set offsets graph 0.02, graph 0.02, 0, 0",
	"set multiplot layout \($rows),2 title 'On \(.where)'",
	($panels[] | panel(titles[.[0].figure])),
	"unset multiplot";

def instructions:
	[.figures[] | select(.figure | IN("shape/" + ("send", "1-kib", "64-kib", "unexpected", "put", "get", "fetch-add")))] as $figures
	| select($figures | length > 1)
	| ($figures | stacks) as $stacks
	| "set terminal svg size 800,340 font 'sans,12' background 'white' noenhanced",
	"set output 'instructions.svg'",
	"unset logscale; set xtics auto nomirror scale 0; unset xlabel; set offsets 0, 0, 0, 0; set autoscale",
	"set style data histogram; set style fill solid noborder; set grid noxtics ytics; set yrange [0:]; set bmargin 4",
	"set title 'Instructions for each operation, at both ends, on \(.where)'; set key top left Left reverse",
	"$counts << END",
	(shapes | to_entries[] | . as $shape | [$figures[] | select(.figure == $shape.key)] | select(length > 0)
		| "\"\($shape.value | sub(", "; "\\n"))\" "
			+ ([$stacks[] as $stack | map(select(.stack == $stack).median)[0] // 0] | join(" "))),
	"END",
	"plot " + ($stacks | to_entries | map("$counts using \(.key + 2):xtic(1) title '\(.value)'") | join(", "));

def plots: sweeps, instructions;
