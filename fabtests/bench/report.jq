# SPDX-License-Identifier: BSD-2-Clause
# Prints results.json as tables.
include "figures";

def pad($width): tostring | (" " * ([$width - length, 1] | max)) + .;

def rounded:
	if fabs >= 100 or . == 0 then round
	else pow(10; 2 - (fabs | log10 | floor)) as $scale | . * $scale | round / $scale end;

# The spread is half of the range, against the median.
def cell:
	if . == null then "-"
	elif (.samples | length) == 1 or .median == 0 then .median | rounded
	else "\(.median | rounded) ±\((.high - .low) / .median * 50 | round)%" end;

def line($heading; cells): ($heading | pad(32)) + ([cells | pad(20)] | add);

def ratio($over; $under): if $over and ($under.median // 0) > 0 then $over.median / $under.median | rounded else "" end;

# keel's figure is divided by each of these stacks'.
def rivals($against): map(select(IN($against, "ucx:rc_mlx5", "rdm:shm", "ucx:shm", "ob1:sm")));

def header($stacks; $against): line(""; $stacks[], ($stacks | rivals($against)[] | "/ " + ltrimstr("rdm:")));

def row($heading; $stacks; $against):
	INDEX(.stack) as $by_stack
	| line($heading; ($by_stack[$stacks[]] | cell),
		ratio($by_stack["rdm:keel"]; $by_stack[$stacks | rivals($against)[]]));

def growth($stacks):
	line("growth"; $stacks[] as $stack | map(select(.stack == $stack)) | ratio(max_by(.at); min_by(.at)));

def table($title; $against):
	stacks as $stacks
	| "", $title, header($stacks; $against),
	(group_by(.at)[] | row(if .[0].at > 0 then .[0].at else "" end; $stacks; $against)),
	(select(.[0].figure | grows) | growth($stacks));

def table_of_shapes($against):
	map(select(.figure | in(shapes))) | select(length > 0) | stacks as $stacks
	| "", "Instructions for each operation in MPI's shapes, with 32 in flight", header($stacks; $against),
	((shapes | to_entries[]) as $shape | map(select(.figure == $shape.key)) | select(length > 0)
		| row($shape.value; $stacks; $against));

def table_of_hidden:
	def columns(cells): [cells | pad(14)] | add;
	def figure: if . then .median * 100 | round / 100 else "-" end;

	INDEX("\(.stack) \(.figure)") as $figures
	| [(shapes | to_entries[]) as $shape | stacks[] as $stack
		| [$figures["\($stack) \($shape.key)-\(hidden | keys_unsorted[])"]] | select(any)
		| line($shape.value; $stack) + columns(.[] | figure)]
	| select(length > 0)
	| "", "What instructions hide, for each operation, at both ends together", line(""; "") + columns(hidden[]), .[];

def tables_of_mpi_calls($against):
	map(select(.figure | in(mpi_calls))) | group_by(.at)[] | stacks as $stacks
	| "", "Instructions in Open MPI 5 for each message of \(.[0].at) bytes, with 32 in flight", header($stacks; $against),
	((mpi_calls | to_entries[]) as $call | map(select(.figure == $call.key)) | row($call.value; $stacks; $against)),
	(group_by(.stack) | map({stack: .[0].stack, median: (map(.median) | add), samples: [0]})
		| row("Together"; $stacks; $against));

# rc_mlx5 and keel's direct path are their own drivers, so their own shares cannot be set beside the others'.
def comparable:
	["ucx:rc_mlx5", (.[].stack | select(endswith("-no-direct")) | rtrimstr("-no-direct"))] as $drivers
	| map(select((.figure | endswith("-own")) and (.stack | IN($drivers[])) | not));

def report:
	"On \(.where); \(.processor); \(.libraries | join("; "))",
	"Medians, ± half of the range. A column \"/ STACK\" is rdm:keel's figure over that stack's.",
	(.against as $against | .figures | comparable | table_of_shapes($against), table_of_hidden,
		tables_of_mpi_calls($against),
		((titles | to_entries[]) as $title | map(select(.figure == $title.key)) | select(length > 0)
			| table($title.value; $against)));
