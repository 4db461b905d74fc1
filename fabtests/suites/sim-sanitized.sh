# SPDX-License-Identifier: BSD-2-Clause
# The provider and its tests under ASan with UBSan, and under TSan. The simulator is not instrumented.
# shellcheck shell=bash disable=SC2030,SC2031 # each subshell has a world of its own
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/together.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/local.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/udp.sh"

# Sets `with_runtime` to the words that run a program of that build. A sanitizer's runtime has to
# come before the simulator's libraries, and is kept out of launchers.
use_sanitizer() { # asan|tsan
	# shellcheck disable=SC2016 # for the inner shell
	with_runtime=(bash -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"' "$(gcc -print-file-name="lib$1.so")")
	KEEL_BUILD=$KEEL_BUILD/$1
	export FI_PROVIDER_PATH=$KEEL_BUILD/.libs
	export UBSAN_OPTIONS=print_stacktrace=1
	export TSAN_OPTIONS=halt_on_error=1
}

# Runs `tests`, `each_test` or `together` of that build, with the prefix sim/WORLD/SANITIZER/NAME.
# `use` may name another function than use_world to make the world with.
under() ( # asan|tsan tests|each_test|together WORLD NAME PROGRAM [SUITES]
	# The tests are listed before this build exists.
	[[ $listing ]] || use_sanitizer "$1"
	"${use:-use_world}" "$3"
	with_library+=("${with_runtime[@]}")
	"$2" "sim/$3/$1/$4" "${@:5}"
)

# Both MPIs leave memory behind at exit, so leaks are for the other programs to find.
sanitized() { # asan|tsan COMMAND...
	use_sanitizer "$1"
	# Their hooks on madvise run in an exiting thread, after TSan has freed that thread's state.
	[[ $1 != tsan ]] || export OMPI_MCA_memory=^patcher UCX_MEM_EVENTS=no
	ASAN_OPTIONS=detect_leaks=0 "${@:2}"
}

instrumented() { # asan|tsan
	use_sanitizer "$1"
	nm --dynamic --undefined-only "$FI_PROVIDER_PATH/libkeel-fi.so" | grep " __$1_init"
}

export FABTESTS_KILLS=50 FABTESTS_BREAKS=1000
for sanitizer in asan tsan; do
	check "sim/mlx5/$sanitizer/the-provider-is-instrumented" instrumented "$sanitizer"
done
under asan tests mlx5 functional keel_functional
unfit=$(full || echo ^rdm_peer_loss/) under asan tests mlx5 faults keel_faults
unfit=^pinned/ under asan tests mlx5 memory keel_memory
under asan each_test hns load keel_load 'framed_start|.*_(shared_rx|limit)|rdm_model'
# Each worker's leak check takes longer than most tests, so CI leaves out those with many workers.
at_once=24 unfit="_(huge|multitude)/$(full || echo '|slow|each_kind|in_order|every_way|any_|at_once|waits_past')" \
	under asan together mlx5 loss keel_loss "$(unless_full 'rdm_(kept|closing|past_limit|manual)')"
only=$(unless_full '/(every_kind|work_that|large_sends|a_parked_peer_that_dies)') \
	under asan each_test mlx5,max_qp=64 scale keel_scale parking
only=$(unless_full '/(each_kind|no_transfer)') FABTESTS_BREAKS=30 \
	under asan each_test mlx5+mlx5 stripe keel_stripe 'rails|rail_faults|lane_faults|striped_breaks'
under asan each_test mlx5,late_writes=1 hmem keel_hmem '.*_no_pd'
FI_KEEL_SHM=yes under asan each_test mlx5 local-hmem keel_hmem no_port
under tsan tests mlx5 functional keel_functional "$(unless_full '.*(threads|atomics|cm|eq|counters|peers)')"
under tsan tests mlx5 memory keel_memory races
under tsan each_test hns load keel_load 'rdm_(wakeups|signals)|.*_(shallow|auto_progress)'
only=$(unless_full /nothing_is_lost) under tsan each_test mlx5 recovery keel_recovery random_breaks
(
	export FI_KEEL_SHM=yes
	under asan each_test mlx5 local keel_local 'transfers|order|faults|fallback|bad_peers|kills'
	under tsan each_test mlx5 local keel_local "$(full && echo 'transfers|waiting|faults|fallback|bad_peers|')order"
	under tsan tests mlx5 local-functional keel_functional "rdm_($(unless_full 'threads|atomics|counters'))"
	full || exit 0
	under asan tests mlx5 local-functional keel_functional 'rdm_.*'
	for sanitizer in asan tsan; do
		# The sanitizers replace the allocator, whose counts that test reads.
		unfit="$ABOUT_THE_ADAPTER|^rdm_million/" under "$sanitizer" each_test mlx5 local-load keel_load 'rdm_.*'
		check_each_mpi_on mlx5 "$sanitizer/local-mpi" sanitized "$sanitizer"
	done
)
! full || FABTESTS_BREAKS=10000
under asan each_test mlx5 recovery keel_recovery random_breaks

full || exit 0
under asan each_test mlx5 recovery keel_recovery 'steps|killed_clients'
under asan each_test hns load keel_load framed_ending
under asan each_test mlx5 scale keel_scale storms
under asan each_test mlx4,ports=1+mlx4,ports=1 scale keel_scale 'infiniband|bond'
under tsan tests mlx5 faults keel_faults
unfit='^(pinned|races)/' under tsan tests mlx5 memory keel_memory
FABTESTS_BREAKS=2000
for sanitizer in asan tsan; do
	under "$sanitizer" each_test mlx5+mlx5 recovery keel_recovery spare_adapter
	under "$sanitizer" each_test hns ports keel_ports 'threads|queue|nic|device|.*address|.*_loss'
	use=use_veth_world under "$sanitizer" each_test hns ports-veth keel_ports threads
	under "$sanitizer" tests mlx5 dgram keel_dgram
	under "$sanitizer" each_test hns dgram keel_dgram_faults 'damage|flood|loss|moves'
	check_each_mpi_on mlx5 "$sanitizer/mpi" sanitized "$sanitizer"
done
# Open MPI's threads meet through atomics, which TSan cannot see in a plain build.
mpi_tests=threads skip=$KEEL_NO_CONDA check_on mlx5 tsan/mpi-threads/mpich/2-ranks sanitized tsan mpi mpich 2
under asan each_test cxgb4 recovery keel_recovery random_breaks
FABTESTS_BREAKS=0 under asan each_test mlx5+mlx5 recovery keel_recovery 'failover|failure'
under asan tests mlx5 keel-faults keel_sim_faults
FABTESTS_SUMS=adapter use=use_wired_world under asan tests mlx5 udp keel_udp
FABTESTS_SUMS=software use=use_wired_world under asan tests mlx5,no_csum=1 udp keel_udp
