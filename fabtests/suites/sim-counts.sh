# SPDX-License-Identifier: BSD-2-Clause
# What a message, a poll and a peer cost, in counts; and ./dev bench itself.
# shellcheck shell=bash disable=SC2016 # the conditions are jq's
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/counts.sh"

guard() { # NAME CONDITION FUNCTION STACK ARGUMENT...
	check_on mlx5 "counts/$1" require_counts "${@:2}"
}

sample() { # STACK FIGURE AT VALUE...
	local value

	for value in "${@:4}"; do
		echo "{\"stack\": \"$1\", \"figure\": \"$2\", \"at\": $3, \"value\": $value}"
	done
}

verdicts_follow_the_samples() {
	local verdicts

	verdicts=$({
		sample raw message 0 500
		sample msg:keel message 0 651
		sample rdm:keel message 0 800
		sample rdm:keel latency 8 1 2 9
		sample rdm:other latency 8 3 3 3
		sample rdm:keel latency 65536 5 6 7
		sample rdm:other latency 65536 4 4 4.5
		sample rdm:keel bandwidth 65536 5 6 7
		sample rdm:other bandwidth 65536 6.5 8 9
	} | jq -r -s -L "$KEEL_SOURCE/fabtests/bench" 'include "results";
		results({against: "other", libraries: ""}).bars | map("\(.value) \(.met)") | join(", ")')
	require_equal "the verdicts" "$verdicts" '151 false, 300 true, 0 true, 1 false, 0 true, 0 true'
}

bench_writes_results_and_plots() {
	local out=$KEEL_SHARE/bench

	timeout 400 "$KEEL_SOURCE/dev" bench --profile mlx5 --rounds 2 --sizes 8,65536 --out "$out" '^(latency|start)$'
	jq -e '[.figures[] | select(.figure == "latency" and (.stack | test("keel|raw")) and .median > 0
		and (.samples | length) == 2)] | length == 6' "$out/results.json"
	grep -q 'rdm:keel' "$out/simulator.svg"
}

# A few instructions above what gcc 12 makes on x86-64. Other compilers are held to the bars alone.
rdm=300 msg=200 poll=40 unexpected=1400
[[ $(gcc -dumpmachine)-$(gcc -dumpversion) != x86_64-*-12 ]] || rdm=256 msg=170 poll=33 unexpected=1100

guard instructions/rdm "(f(\"message-own\") | within(100; $rdm)) and (f(\"empty-poll-own\") | within(10; $poll))" \
	counted rdm:keel cost
guard instructions/msg "(f(\"message-own\") | within(50; $msg)) and (f(\"empty-poll-own\") | within(10; $poll))" \
	counted msg:keel cost
guard instructions/10000-posted 'f("posted-own"; 10000) / f("posted-own"; 1) | within(1; 1.5)' \
	counted rdm:keel --crowd 10000 posted
guard instructions/10000-unexpected "f(\"unexpected-own\"; 10000) | within(100; $unexpected)" \
	counted rdm:keel --crowd 10000 unexpected
guard instructions/100-idle-peers 'f("idle-poll-own"; 100) == f("idle-poll-own"; 1)' \
	counted rdm:keel --crowd 100 peers
guard doorbells 'f("more-doorbells") == 1 and f("work-requests"; 8) == 1 and f("work-requests"; 4096) == 1
	and f("work-requests"; 65536) == 3 and f("work-requests"; 1048576) == 3' alone rdm:keel doorbells
low_limit='needs a locked-memory limit of 16 MiB'
if [[ $(ulimit -l) == unlimited ]] || (($(ulimit -l) >= 16384)) ||
	{ setpriv -d -d | grep '^Effective.*ipc_lock' && grep 4294967295 /proc/self/uid_map; } >/dev/null; then
	low_limit=''
fi
skip=$low_limit guard doorbells/16-kib 'f("work-requests"; 16384) == 1' alone rdm:keel doorbells
check_on irdma counts/doorbells/16-kib-with-no-srq \
	require_counts 'f("work-requests"; 16384) >= 3' alone rdm:keel doorbells
guard av '(f("av-bytes") | within(8; 64)) and f("av-connections") == 0' alone rdm:keel --crowd 1000000 av
guard overtaking '[f("wait-behind"), f("wait-against")] | all(within(1; 1024))' alone rdm:keel overtaking
guard threads/rdm 'f("shared-lines") == 0' alone rdm:keel threads
guard threads/msg 'f("shared-lines") == 0' alone msg:keel threads

check sim/bench/verdicts verdicts_follow_the_samples
! full || check sim/bench/results-and-plots bench_writes_results_and_plots
