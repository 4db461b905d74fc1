# SPDX-License-Identifier: BSD-2-Clause
# Prints a gnuplot script that draws results.json's sweeps over sizes, as PLACE.svg.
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

def plots:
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
