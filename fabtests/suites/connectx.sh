# SPDX-License-Identifier: BSD-2-Clause
# keel and its peers on the real libmlx5, over the software ConnectX; and that adapter's own rules.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/connectx.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

# libmlx5 itself breaks two rules; docs/connectx.md says how.
readonly BROKEN_BY_LIBMLX5='/(sends_wait_for_rts|inline_data_needs_no_key)'

passes_on_status_and_signals() {
	local status=0 launcher ready

	"$KEEL_CONNECTX" -- sh -c 'exit 7' || status=$?
	require_equal "the status" "$status" 7
	coproc { exec "$KEEL_CONNECTX" -- sh -c 'trap "exit 9" TERM; sleep 60 & echo $!; wait'; }
	launcher=$COPROC_PID
	read -r ready <&"${COPROC[0]}"
	kill -TERM "$launcher"
	wait "$launcher" || status=$?
	require_equal "the status after SIGTERM" "$status" 9
	[[ ! -e /proc/$ready ]] || fail "a process has outlived its adapter"
}

# The second adapter starts while the first has objects and traffic.
keeps_apart() {
	"$KEEL_BUILD/keelctl" doctor
	(($(keel-sim ctl count bytes))) || fail "the first adapter carried nothing"
	require_equal "the second's traffic" "$(LD_PRELOAD='' "$KEEL_CONNECTX" -- keel-sim ctl count bytes)" 0
}

uses_libmlx5_from() { # FOLDER
	local output

	output=$(LD_DEBUG=files "$KEEL_BUILD/keelctl" doctor 2>&1)
	grep -m 1 "calling init: $1.*libmlx5" <<<"$output" || fail "libmlx5 did not come from $1"
	grep 'ok .*mlx5_0 port 1: its address is 127.43.0.1' <<<"$output"
}

# The profile has the kernel's commands, which the caller does run, and nothing of the trap.
counts_no_trap() {
	profile=$(mktemp)
	trap 'rm -f "$profile"' EXIT
	valgrind -q --tool=callgrind "--callgrind-out-file=$profile" "$KEEL_BUILD/keelctl" doctor
	grep -qw cx_create_qp "$profile" || fail "the profile names no function of the adapter's"
	! grep -Ew 'on_fault|cx_doorbell_store' "$profile" || fail "the trap ran in the counted process"
}

ucx_sends() { # TRANSPORT
	local test

	for test in tag_bw ucp_get; do
		UCX_TLS=$1,ud_verbs timeout 60 "$KEEL_CONDA/bin/ucx_perftest" -l -t "$test" -s 20000 -n 50 -w 0 -f
	done
	(($(keel-sim ctl count bytes) >= 2 * 50 * 20000)) || fail "the adapter did not carry the data"
}

rxm_pingpong() {
	unset FI_PROVIDER FI_PROVIDER_PATH
	KEEL_PROVIDER='verbs;ofi_rxm' pingpong 127.0.0.1 -e rdm -m tagged
}

check connectx/launcher/passes-on-status-and-signals passes_on_status_and_signals
check_on_connectx ib keeps-apart keeps_apart
check_on_connectx ib uses-libmlx5 uses_libmlx5_from /
check_on_connectx ib counts-no-trap counts_no_trap
criterion_on_connectx roce adapter lab/connectx/test/connectx_rules
unfit='^(checks|trap|rings)/' criterion_on_connectx roce,no-trap adapter lab/connectx/test/connectx_rules
unfit=$BROKEN_BY_LIBMLX5 criterion_on_connectx roce rules lab/sim/test/verbs_rules

adapters=(ib)
! full || adapters+=(roce)
for adapter in "${adapters[@]}"; do
	tests_on_connectx "$adapter" functional keel_functional
	tests_on_connectx "$adapter" faults keel_faults
	check_on_connectx "$adapter" pingpong/msg pingpong 127.0.0.1 -e msg
	check_on_connectx "$adapter" pingpong/rdm pingpong 127.0.0.1 -e rdm
	check_on_connectx "$adapter" pingpong/rdm-tagged pingpong 127.0.0.1 -e rdm -m tagged
	check_on_connectx "$adapter" mpi/openmpi/2-ranks mpi openmpi 2
	skip=$KEEL_NO_CONDA check_on_connectx "$adapter" mpi/mpich/2-ranks mpi mpich 2
done

# A break at any moment, with the real library's queues. The simulator has the long runs.
only=^random_breaks/no_write FABTESTS_BREAKS=$(full && echo 2000 || echo 200) \
	tests_on_connectx ib recovery keel_recovery

conda=yes skip=$KEEL_NO_CONDA
check_on_connectx ib conda/uses-libmlx5 uses_libmlx5_from "$KEEL_CONDA"
check_on_connectx ib conda/ucx-rc_mlx5 ucx_sends rc_mlx5
if full; then
	check_on_connectx ib conda/ucx-rc_verbs ucx_sends rc_verbs
	check_on_connectx ib conda/ofi_rxm rxm_pingpong
	tests_on_connectx ib conda/functional keel_functional
	tests_on_connectx ib conda/faults keel_faults
fi
