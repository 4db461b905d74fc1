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

def line($heading; cells): ($heading | pad(24)) + ([cells | pad(18)] | add);

def ratio($over; $under): if $over and ($under.median // 0) > 0 then $over.median / $under.median | rounded else "" end;

# keel's figure is divided by each of these stacks'.
def rivals($against): map(select(. == $against or . == "ucx:rc_mlx5"));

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

# rc_mlx5 is its own driver, so its own share cannot be set beside the others'.
def comparable: map(select(.stack != "ucx:rc_mlx5" or (.figure | endswith("-own") | not)));

def report:
	"On \(.where); \(.processor); \(.libraries | join("; "))",
	"Medians, ± half of the range. A column \"/ STACK\" is rdm:keel's figure over that stack's.",
	(.against as $against | .figures | comparable | table_of_shapes($against),
		((titles | to_entries[]) as $title | map(select(.figure == $title.key)) | select(length > 0)
			| table($title.value; $against)));
