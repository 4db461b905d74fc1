# SPDX-License-Identifier: BSD-2-Clause
# Makes results.json from the samples: a median and a range for each figure, and the bars' verdicts.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def summaries:
	group_by([.figure, .at, .stack])
	| map(map(.value) as $values
		| .[0] | {figure, at, stack, median: ($values | median), low: ($values | min),
			high: ($values | max), samples: $values});

# These give nothing for what was not measured, and so does a bar that is made of them.
def series($figure; $stack): .figures[] | select(.figure == $figure and .stack == $stack);
def value($figure; $stack): series($figure; $stack).median;
def value($figure; $stack; $at): series($figure; $stack) | select(.at == $at).median;
# The simulator's own instructions depend on how it is used, and would blur the difference.
def over_raw($figure; $stack):
	select(.place != "simulator") | value($figure; $stack) - value($figure; "raw");
def growth($figure): [value($figure; "rdm:keel")] | select(length == 2) | .[1] / .[0];
def ratio($figure): value($figure; "rdm:keel") / value($figure; .against);

def at_most($name; $limit): {name: $name, value: ., bar: "at most \($limit)", met: (. <= $limit)};
def at_least($name; $limit): {name: $name, value: ., bar: "at least \($limit)", met: (. >= $limit)};

# keel is behind by more than the noise where its best round is worse than the peer's worst.
def sweep_bars($figure; $more_is_better; $keel; $peer):
	[series($figure; $keel) as $ours | series($figure; $peer) | select(.at == $ours.at)
		| if $more_is_better then {at, ahead: ($ours.median > .median), behind: ($ours.high < .low)}
		else {at, ahead: ($ours.median < .median), behind: ($ours.low > .high)} end]
	| select(length > 0)
	| (map(select(.at < 4096 and (.ahead | not))) | length
		| at_most("\($figure), \($keel): sizes under 4 KiB not ahead"; 0)),
	(map(select(.behind)) | length | at_most("\($figure), \($keel): sizes behind"; 0));

def bars:
	(over_raw("message"; "msg:keel") | at_most("MSG: instructions over raw verbs"; 150)),
	(over_raw("message"; "rdm:keel") | at_most("RDM: instructions over raw verbs"; 300)),
	(over_raw("empty-poll"; "rdm:keel") | at_most("empty poll: instructions over raw verbs"; 40)),
	(value("first-peer"; "rdm:keel") | at_most("one peer: KiB"; 8192)),
	(value("first-peer-pinned"; "rdm:keel") | at_most("one peer: KiB pinned"; 3072)),
	(value("further-peer"; "rdm:keel") | at_most("each further peer: KiB"; 64)),
	(select(.place == "simulator") | ratio("rate") | at_least("message rate, to the peer's"; 2)),
	(("rdm:keel", "msg:keel") as $stack
		| value("bandwidth"; $stack; 1048576) / value("bandwidth"; "raw"; 1048576)
		| at_least("bandwidth at 1 MiB, \($stack) to raw verbs"; 0.97)),
	(value("more-doorbells"; "rdm:keel") | at_most("doorbells for 32 sends with FI_MORE"; 1)),
	(growth("posted-own") | at_most("matching: many receives posted, to one"; 1.5)),
	(growth("unexpected-own") | at_most("matching: many messages unexpected, to one"; 1.5)),
	(growth("idle-poll-time") | at_most("a poll: many idle peers, to one"; 1.1)),
	(growth("av-time") | at_most("AV: time for each address, at ten times the size"; 2)),
	(value("av-bytes"; "rdm:keel") | at_most("AV: bytes for each address"; 64)),
	(value("av-connections"; "rdm:keel") | at_most("AV: connections made"; 0)),
	([value("wait-behind", "wait-against"; "rdm:keel")] | max // empty
		| at_most("a small message's wait: KiB of a large one"; 1024)),
	(ratio("getinfo") | at_most("fi_getinfo, to the peer's time"; 0.5)),
	(ratio("first-message") | at_most("from there to a first message, to the peer's time"; 0.5)),
	([value("shared-lines"; "rdm:keel", "msg:keel")] | max // empty
		| at_most("four threads: shared cache lines"; 0)),
	sweep_bars("latency", "fi_pingpong", "mpi-latency", "mpi-allreduce"; false; "rdm:keel"; .against),
	sweep_bars("bandwidth", "both-ways"; true; "rdm:keel"; .against);

def results($run):
	{
		place: $run.place,
		where: $run.where,
		processor: $run.processor,
		libraries: ($run.libraries | split("\n") | map(select(. != ""))),
		against: "rdm:\($run.against)",
		figures: summaries
	}
	| .bars = [bars];
