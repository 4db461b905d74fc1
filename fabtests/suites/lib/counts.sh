# SPDX-License-Identifier: BSD-2-Clause
# Holds keel_bench's counts to their bounds. They repeat from run to run; no test rests on a time.
# shellcheck shell=bash disable=SC2034 # variables are shared with stacks.sh
. "$KEEL_SOURCE/fabtests/bench/stacks.sh"

# The suites' instruction counts are those of gcc 12 on x86-64. Other compilers get more room.
instruction_margin() {
	[[ $(gcc -dumpmachine)-$(gcc -dumpversion) == x86_64-*-12 ]] && echo 1.03 || echo 1.2
}

# FUNCTION is `alone` or `counted`. The conditions are jq's: f("NAME"; AT) gives a figure's median,
# and about(N) holds instructions to a little over N. Under a third of N, the count itself is broken.
# flat("NAME") holds the instructions beside the larger crowd to a little over those beside the smaller.
# `claim`, if set, stands for a long condition in the failure's message.
# hold("NAME"; CONDITION; BOUND) gives true, or a complaint with the figure; report_breaches takes a list of those.
require_counts() { # CONDITION FUNCTION STACK ARGUMENT...
	local figures bench_options=() address=${address:-192.0.2.1}

	[[ -z ${simulated:-} ]] || address=127.42.1.1
	figures=$("${@:2}")
	jq -e -s -L "$KEEL_SOURCE/fabtests/bench" --argjson margin "$(instruction_margin)" 'include "results";
		def f($name; $at): map(select(.figure == $name and .at == $at))[0].median // error($name);
		def f($name): f($name; 0);
		def within($low; $high): . >= $low and . <= $high;
		def about($count): within($count / 3; $count * $margin | ceil);
		def hold($name; condition; $bound): f($name) | condition // "\($name) is \(.), and the suite has \($bound)";
		def report_breaches: map(strings) | .[], length == 0;
		def flat($name; $factor): map(select(.figure == $name + "-own")) | sort_by(.at) | map(.median)
			| length == 2 and .[0] > 0 and .[1] <= .[0] * $factor;
		def flat($name): flat($name; 1.1);
		summaries | (.[] | "\(.figure) \(.at): \(.samples)"), ('"$1"')' <<<"$figures" ||
		fail "not so: ${claim:-$1}"
}
