# SPDX-License-Identifier: BSD-2-Clause
# The provider and its tests under ASan with UBSan, and under TSan. The simulator is not instrumented.
# shellcheck shell=bash disable=SC2030,SC2031 # each subshell has a world of its own
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"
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

sanitized_criterion() ( # asan|tsan NAME PROGRAM
	# The tests are listed before this build exists.
	[[ $listing ]] || use_sanitizer "$1"
	use_world mlx5
	with_library+=("${with_runtime[@]}")
	criterion "sim/mlx5/$1/$2" "$KEEL_BUILD/fabtests/$3"
)

sanitized_ports() ( # asan|tsan use_world|use_veth_world NAME SUITES [PROGRAM]
	[[ $listing ]] || use_sanitizer "$1"
	"$2" hns
	with_library+=("${with_runtime[@]}")
	criterion_each "sim/hns/$1/$3" "${5:-keel_ports}" "$4"
)

sanitized_recovery() ( # asan|tsan WORLD SUITES BREAKS
	[[ $listing ]] || use_sanitizer "$1"
	use_world "$2"
	with_library+=("${with_runtime[@]}")
	FABTESTS_BREAKS=$4 FABTESTS_KILLS=50 criterion_each "sim/$2/$1/recovery" keel_recovery "$3"
)

sanitized_udp() ( # WORLD adapter|software
	[[ $listing ]] || use_sanitizer asan
	use_wired_world "$1"
	with_library+=("${with_runtime[@]}")
	FABTESTS_SUMS=$2 criterion "sim/$1/asan/udp" "$KEEL_BUILD/fabtests/keel_udp"
)

# Both MPIs leave memory behind at exit, so leaks are for the Criterion programs to find.
sanitized() { # asan|tsan COMMAND...
	use_sanitizer "$1"
	# Their hooks on madvise run in an exiting thread, after TSan has freed that thread's state.
	[[ $1 != tsan ]] || export OMPI_MCA_memory=^patcher UCX_MEM_EVENTS=no
	ASAN_OPTIONS=detect_leaks=0 "${@:2}"
}

sanitized_load() { # asan|tsan
	local suites='framed_(start|ending)|.*_(shared_rx|limit)|rdm_model'

	if [[ $1 == tsan ]]; then
		suites='rdm_(wakeups|signals)|.*_(shallow|auto_progress)'
		# Open MPI's threads meet through atomics, which TSan cannot see in a plain build.
		mpi_tests=threads skip=$KEEL_NO_CONDA \
			check_on mlx5 tsan/mpi-threads/mpich/2-ranks sanitized tsan mpi mpich 2
	fi
	sanitized_ports "$1" use_world load "$suites" keel_load
}

instrumented() { # asan|tsan
	use_sanitizer "$1"
	nm --dynamic --undefined-only "$FI_PROVIDER_PATH/libkeel-fi.so" | grep " __$1_init"
}

full || exit 0
for sanitizer in asan tsan; do
	# A build exists only if one of its tests is planned.
	[[ $listing ]] || grep -q "/$sanitizer/" "$KEEL_SHARE/plan" || continue
	check "sim/mlx5/$sanitizer/the-provider-is-instrumented" instrumented "$sanitizer"
	in_background sanitized_criterion "$sanitizer" functional keel_functional
	in_background sanitized_criterion "$sanitizer" faults keel_faults
	unfit=^pinned/ in_background sanitized_criterion "$sanitizer" memory keel_memory
	in_background sanitized_ports "$sanitizer" use_world ports 'threads|queue|nic|device|.*address|.*_loss'
	in_background sanitized_ports "$sanitizer" use_veth_world ports-veth threads
	in_background sanitized_criterion "$sanitizer" dgram keel_dgram
	in_background sanitized_ports "$sanitizer" use_world dgram 'damage|flood|loss|moves' keel_dgram_faults
	in_background check_each_mpi_on mlx5 "$sanitizer/mpi" sanitized "$sanitizer"
	in_background sanitized_load "$sanitizer"
	in_background sanitized_recovery "$sanitizer" mlx5+mlx5 spare_adapter 2000
	[[ $sanitizer == asan ]] || in_background sanitized_recovery tsan mlx5 random_breaks 1000
	[[ $sanitizer == asan ]] || continue
	in_background sanitized_recovery asan mlx5 'steps|random_breaks|killed_clients' 10000
	in_background sanitized_recovery asan cxgb4 random_breaks 2000
	in_background sanitized_recovery asan mlx5+mlx5 failover 0
	in_background sanitized_recovery asan mlx5+mlx5 failure 0
	in_background sanitized_criterion asan keel-faults keel_sim_faults
	in_background sanitized_udp mlx5 adapter
	in_background sanitized_udp mlx5,no_csum=1 software
done
await_background
