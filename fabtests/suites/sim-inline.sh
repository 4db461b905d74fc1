# SPDX-License-Identifier: BSD-2-Clause
# Inline negotiation: what one process asks of each device, what it ends with, and what it says.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"

# Sets `log` to keel's lines at that level, from one process that sends on both endpoint types.
send_small_messages() { # LOG_LEVEL
	local output status=0

	output=$(FI_LOG_LEVEL=$1 timeout 60 "$KEEL_BUILD/fabtests/keel_functional" \
		--filter send/small_messages_arrive_on_both_types_in_one_process 2>&1) || status=$?
	echo "$output"
	keel-sim ctl log
	((status == 0)) || fail "the messages did not arrive"
	log=$(grep -F :keel: <<<"$output") || true
}

# libfabric's own verbs provider probes each device at start-up, whichever provider is asked for.
require_refusals() { # LEAST MOST
	local refused

	refused=$(keel-sim ctl count log asked by libkeel-fi.so)
	((refused >= $1 && refused <= $2)) || fail "keel had $refused creations refused, not $1 to $2"
}

require_lowered() { # LEVEL FROM LEAST MOST
	local size

	size=$(sed -n "s/.*<$1> .*FI_KEEL_INLINE_SIZE is lowered from $2 to \([0-9]*\) .*/\1/p" <<<"$log")
	[[ $size =~ ^[0-9]+$ ]] || fail "no single $1 line says that $2 was lowered"
	((size >= $3 && size <= $4)) || fail "the size reached is $size, not $3 to $4"
}

verbs_provider_is_refused() {
	local sizes

	env -u FI_PROVIDER_PATH FI_PROVIDER=verbs timeout 60 fi_info -p verbs -t FI_EP_MSG
	keel-sim ctl log
	sizes=$(keel-sim ctl log | sed -n 's/.*refused: inline size \(0x[0-9a-f]*\), asked by libfabric.*/\1/p')
	require_equal "the list of sizes refused" "$(xargs <<<"$sizes")" \
		'0x200 0x180 0x140 0x120 0x110 0x108 0x104 0x102'
}

silent_and_never_refused() {
	send_small_messages warn
	require_refusals 0 0
	[[ -z $log ]] || fail "keel printed: $log"
}

settles() { # LEAST_SIZE MOST_SIZE LEAST_REFUSALS MOST_REFUSALS
	send_small_messages info
	require_lowered info 256 "$1" "$2"
	require_refusals "$3" "$4"
}

gets_all_it_wants() {
	send_small_messages info
	require_refusals 0 0
	[[ $log != *'is lowered'* ]] || fail "the size was lowered"
}

lowers_the_setting() { # LEAST_SIZE MOST_SIZE MOST_REFUSALS
	FI_KEEL_INLINE_SIZE=4096 send_small_messages warn
	require_lowered warn 4096 "$1" "$2"
	require_refusals 0 "$3"
}

# libfabric 1.22 changed its search.
pkg-config --max-version=1.21.99 libfabric || skip="needs a libfabric older than 1.22"
check_on qedr inline/libfabric-verbs-is-refused-eight-times verbs_provider_is_refused
skip=''

for world in "${KNOWN_PROFILES[@]}"; do
	check_on "$world" inline/silent-and-never-refused silent_and_never_refused
done

# Each line: the limit, the step of keel's ladder at or below it, and the errno of a refusal.
while read -r limit step errno; do
	check_on "unknown,max_inline=$limit,inline_errno=$errno" inline/one-refusal-finds-the-limit \
		settles "$step" "$limit" 1 1 </dev/null
done <<'LIMITS'
0 0 22
0 0 12
20 16 95
64 64 12
100 96 22
200 160 5
255 208 95
LIMITS
check_on unknown,max_inline=300 inline/a-generous-device-never-refuses gets_all_it_wants
check_on qedr,max_inline=100 inline/a-wrong-table-costs-two-refusals settles 96 100 1 2
check_on hns inline/a-lowered-grant-is-honoured settles 32 32 0 0

check_on qedr inline/a-large-setting-is-lowered lowers_the_setting 256 256 0
check_on hns inline/a-large-setting-is-lowered lowers_the_setting 32 32 0
check_on mlx5 inline/a-large-setting-is-lowered lowers_the_setting 256 828 0
check_on unknown,max_inline=600 inline/a-large-setting-is-lowered lowers_the_setting 512 600 1
