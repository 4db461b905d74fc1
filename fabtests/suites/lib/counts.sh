# SPDX-License-Identifier: BSD-2-Clause
# Holds keel_bench's counts to their bounds. They repeat from run to run; no test rests on a time.
# shellcheck shell=bash disable=SC2034 # variables are shared with stacks.sh
. "$KEEL_SOURCE/fabtests/bench/stacks.sh"

# FUNCTION is `alone` or `counted`. The conditions are jq's, and f("NAME"; AT) gives a figure.
require_counts() { # CONDITION FUNCTION STACK ARGUMENT...
	local figures bench_options=() address=127.42.1.1

	[[ ${simulated:-} ]] || address=192.0.2.1
	figures=$("${@:2}")
	echo "$figures"
	jq -e -s 'def f($name; $at): map(select(.figure == $name and .at == $at))[0].value // error($name);
		def f($name): f($name; 0);
		def within($low; $high): . >= $low and . <= $high;'"$1" <<<"$figures" || fail "not so: $1"
}
