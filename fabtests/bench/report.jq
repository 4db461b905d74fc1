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

def row($stacks; $against):
	INDEX(.stack) as $by_stack
	| (if .[0].at > 0 then .[0].at else "" end | pad(9))
	+ ($stacks | map($by_stack[.] | cell | pad(18)) | add)
	+ (if ($by_stack[$against].median // 0) > 0 and $by_stack["rdm:keel"]
		then $by_stack["rdm:keel"].median / $by_stack[$against].median | rounded else "" end | pad(10));

def table($title; $against):
	stacks as $stacks
	| "", $title, ("" | pad(9)) + ($stacks | map(pad(18)) | add) + ("ratio" | pad(10)),
	(group_by(.at)[] | row($stacks; $against));

def report:
	"On \(.where); \(.processor); \(.libraries | join("; "))",
	"Medians, ± half of the range. A ratio is rdm:keel's figure over \(.against)'s.",
	(.against as $against | .figures as $figures | titles | to_entries[] | .key as $figure | .value as $title
		| $figures | map(select(.figure == $figure)) | select(length > 0) | table($title; $against)),
	"", "Bars",
	(.bars[] | "\(if .met then "met" else "MISSED" end | pad(8))  \(.name): \(.value | rounded) (\(.bar))");
