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
# These disguise the adapter as one that libmlx5 does not drive, or count calls of ibv_poll_cq().
# keel_direct_path tests background progress on the direct path.
readonly ABOUT_LIBIBVERBS='^(inline_size|(msg|rdm)_progress)/'
# The simulator runs all the tests through libibverbs, so libmlx5 gets the rest only under --full.
readonly QUICK_WITH_VERBS='^(inline_size|[a-z]*_(progress|posting|zero_copy|qp_error|send_recv|rma|cq|wait|windows))/'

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

# Launchers that compete for the CPUs often lose theirs to the command that they have just forked.
passes_on_early_signals() {
	local launchers=() launcher status

	for _ in {1..64}; do
		# shellcheck disable=SC2016 # The command expands it.
		"$KEEL_CONNECTX" -- sh -c 'trap "exit 9" TERM; kill -TERM $PPID; sleep 60 & wait' &
		launchers+=($!)
	done
	for launcher in "${launchers[@]}"; do
		status=0
		wait "$launcher" || status=$?
		require_equal "the status after SIGTERM" "$status" 9
	done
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

unmaps_under_valgrind() { # VALGRIND
	timeout -s KILL 60 "$1" -q --tool=none --fair-sched=try "$KEEL_BUILD/fabtests/keel_memory" \
		--filter 'replaced/*_after_munmap' --filter 'replaced/*_after_madv_dontneed'
}

ucx_sends() { # TRANSPORT
	local test

	for test in tag_bw ucp_get; do
		UCX_TLS=$1,ud_verbs timeout 60 "$KEEL_CONDA/bin/ucx_perftest" -l -t "$test" -s 20000 -n 50 -w 0 -f
	done
	(($(keel-sim ctl count bytes) >= 2 * 50 * 20000)) || fail "the adapter did not carry the data"
}

notices_other_path() { # PATH
	local output setting=yes poster=libmlx5

	[[ $1 == verbs ]] || setting=no poster=program
	! output=$(FI_KEEL_DIRECT=$setting KEEL_CONNECTX_POSTER=$poster "$KEEL_BUILD/fabtests/keel_faults" \
		--filter 'rdm_zero_copy/*' 2>&1) || fail "the test passed on the wrong path"
	grep 'has posted, against KEEL_CONNECTX_POSTER' <<<"$output"
}

rxm_pingpong() {
	unset FI_PROVIDER FI_PROVIDER_PATH
	KEEL_PROVIDER='verbs;ofi_rxm' pingpong 127.0.0.1 -e rdm -m tagged
}

check connectx/launcher/passes-on-status-and-signals passes_on_status_and_signals
check connectx/launcher/passes-on-early-signals passes_on_early_signals
check_on_connectx ib keeps-apart keeps_apart
check_on_connectx ib uses-libmlx5 uses_libmlx5_from /
check_on_connectx ib counts-no-trap counts_no_trap
check_on_connectx ib valgrind/cached-buffers-can-be-unmapped unmaps_under_valgrind valgrind
criterion_on_connectx roce adapter lab/connectx/test/connectx_rules
unfit='^(checks|trap|rings)/' criterion_on_connectx roce,no-trap adapter lab/connectx/test/connectx_rules
unfit=$BROKEN_BY_LIBMLX5 criterion_on_connectx roce rules lab/sim/test/verbs_rules

# These run the tests of one path, which `data_path` names, as connectx/ADAPTER/PREFIX/...
programs() { # ADAPTER PREFIX
	tests_on_connectx "$1" "$2/functional" keel_functional
	only='^(.*_device|dmabufs)/' tests_on_connectx "$1" "$2/hmem" keel_hmem
	unfit=$([[ $data_path == verbs ]] || echo "$ABOUT_LIBIBVERBS") \
		tests_on_connectx "$1" "$2/faults" keel_faults
}

applications() { # ADAPTER PREFIX
	check_on_connectx "$1" "$2/pingpong/msg" pingpong 127.0.0.1 -e msg
	check_on_connectx "$1" "$2/pingpong/rdm" pingpong 127.0.0.1 -e rdm
	check_on_connectx "$1" "$2/pingpong/rdm-tagged" pingpong 127.0.0.1 -e rdm -m tagged
	check_on_connectx "$1" "$2/mpi/openmpi/2-ranks" mpi openmpi 2
	skip=$KEEL_NO_CONDA check_on_connectx "$1" "$2/mpi/mpich/2-ranks" mpi mpich 2
}

# The simulator has the long runs, and the tests that need a second adapter.
long_programs() { # ADAPTER PREFIX
	# A trapped doorbell is slow. The real librdmacm keeps a context, which counts as a leak.
	unfit='^(rdm_many_peers|rdm_million)/|^framed_ending/a_qp_that_breaks' \
		each_test_on_connectx "$1" "$2/load" keel_load
	each_test_on_connectx "$1" "$2/recovery" keel_recovery 'steps|writes|resumed_writes'
	unfit='^(pinned|heap|races|replaced|misses)/' tests_on_connectx "$1" "$2/memory" keel_memory
}

paths=(verbs)
if grep -q 'KEEL_HAS_DIRECT_PATH 1' "$KEEL_BUILD/config.h"; then
	paths=(direct verbs)
	criterion_on_connectx ib oracle prov/keel/test/keel_oracle
	tests_on_connectx ib choice keel_direct_path
	! full || tests_on_connectx roce choice keel_direct_path
	! full || conda=yes skip=$KEEL_NO_CONDA criterion_on_connectx ib conda/oracle prov/keel/test/keel_oracle
	for path in direct verbs; do
		check_on_connectx ib "$path/the-other-path-is-noticed" notices_other_path "$path"
	done
fi

for data_path in "${paths[@]}"; do
	# A break at any moment, with the real library's queues.
	only=^random_breaks/no_write FABTESTS_BREAKS=$(full && echo 2000 || echo 200) \
		tests_on_connectx ib "$data_path/recovery" keel_recovery
	if full || [[ $data_path == "${paths[0]}" ]]; then
		programs ib "$data_path"
		applications ib "$data_path"
	else
		only=$QUICK_WITH_VERBS programs ib verbs
		check_on_connectx ib verbs/mpi/openmpi/2-ranks mpi openmpi 2
	fi
	full || continue
	long_programs ib "$data_path"
	programs roce "$data_path"
	applications roce "$data_path"
	conda=yes skip=$KEEL_NO_CONDA programs ib "conda/$data_path"
done
unset data_path

conda=yes skip=$KEEL_NO_CONDA
check_on_connectx ib conda/uses-libmlx5 uses_libmlx5_from "$KEEL_CONDA"
check_on_connectx ib conda/valgrind/cached-buffers-can-be-unmapped unmaps_under_valgrind "$KEEL_CONDA/bin/valgrind"
check_on_connectx ib conda/ucx-rc_mlx5 ucx_sends rc_mlx5
if full; then
	check_on_connectx ib conda/ucx-rc_verbs ucx_sends rc_verbs
	check_on_connectx ib conda/ofi_rxm rxm_pingpong
fi
