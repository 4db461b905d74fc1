# SPDX-License-Identifier: BSD-2-Clause
# Makes results.json from the samples: a median and a range for each figure.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def summaries:
	group_by([.figure, .at, .stack])
	| map(map(.value) as $values
		| .[0] | {figure, at, stack, median: ($values | median), low: ($values | min),
			high: ($values | max), samples: $values});

def results($run):
	{
		place: $run.place,
		where: $run.where,
		processor: $run.processor,
		libraries: ($run.libraries | split("\n") | map(select(. != ""))),
		against: "rdm:\($run.against)",
		figures: summaries
	};
