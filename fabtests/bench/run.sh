# SPDX-License-Identifier: BSD-2-Clause
# Takes the samples for ./dev bench, where the device is, into KEEL_SHARE/samples.jsonl. In each
# round every stack has one turn. It fails if one of keel's runs did; a peer's failure leaves a gap.
# shellcheck shell=bash disable=SC2034,SC2154,SC2317 # variables are shared, and jobs are called by name
set -uo pipefail
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/bench/stacks.sh"

fail() { # REASON
	echo "$*"
	exit 1
}

first_address() { # COMMAND_PREFIX...
	"$@" fi_info -p keel -t FI_EP_RDM -a FI_SOCKADDR_IN -v |
		sed -n 's|.*src_addr: fi_sockaddr_in://\([0-9.]*\).*|\1|p' | head -n 1
}

# An emulated device is a hundred times slower, and needs the CPU that a waiting process would hold.
suit_the_place() {
	sizes=1,4,16,64,256,1024,4096,16384,65536,262144,1048576,4194304
	seconds=0.05 pingpong_iterations=200 idle_peers=1000 addresses=1000000 wire_us=200
	bench_options=() ucx=(ucx:rc_mlx5 ucx:rc_verbs)
	case $KEEL_BENCH_PLACE in
	adapter) pingpong_iterations=1000 mpi_spins=yes ;;
	# There any sleep lasts until the adapter has done its work.
	connectx) wire_us=1 ;;
	# The simulator lacks the verbs that UCX needs.
	simulator) wire_us=0 mpi_spins=yes ucx=() ;;
	*)
		export UCX_IB_GID_INDEX=1 UCX_NET_DEVICES=rxe0:1
		ucx=(ucx:rc_verbs)
		seconds=0.1 pingpong_iterations=4 idle_peers=50 addresses=100000 wire_us=1500
		bench_options=(--yield)
		;;
	esac
	# ofi_rxm's default CQ is larger than Soft-RoCE allows.
	[[ $KEEL_BENCH_PLACE == adapter ]] || export FI_UNIVERSE_SIZE=16
	sizes=${KEEL_BENCH_SIZES:-$sizes}
	bench_options+=(--sizes "$sizes" --seconds "$seconds" --wire-us "$wire_us")
}

choose_stacks() {
	rdm=(rdm:keel "rdm:$KEEL_BENCH_AGAINST") msg=(msg:keel "msg:${KEEL_BENCH_AGAINST%%;*}")
	[[ -x $KEEL_BUILD/fabtests/keel_bench_ucx ]] || ucx=()
	tagged=("${rdm[@]}" "${ucx[@]}")
	all=("${tagged[@]}" "${msg[@]}" raw)
	with_library=(env)
	[[ $KEEL_BENCH_LIBRARIES == conda ]] || return 0
	with_library+=("LD_LIBRARY_PATH=$KEEL_BUILD/bench/lib:$KEEL_CONDA/lib")
	valgrind=$KEEL_CONDA/bin/valgrind
}

describe_libraries() {
	"${with_library[@]}" fi_info --version | sed -n 's/^libfabric: /libfabric /p'
	if [[ $KEEL_BENCH_LIBRARIES == conda ]]; then
		"$KEEL_CONDA/bin/ucx_info" -v | sed -n 's/.*Library version: /UCX /p'
	else
		pkg-config --modversion ucx | sed 's/^/UCX /'
	fi
	echo "for MPI, libfabric $(pkg-config --modversion libfabric) and Open MPI" \
		"$(mpirun.openmpi -V | awk '{ print $NF; exit }')"
	[[ -z $KEEL_OPENMPI5 ]] ||
		echo "for MPI's calls, Open MPI $("$KEEL_OPENMPI5/bin/mpirun" -V | awk '{ print $NF; exit }')"
	env -u FI_KEEL_SHM | grep -E '^FI_(KEEL|VERBS|OFI_RXM)_' || true
}

# Adds a job for each of the stacks in the array STACKS, unless the pattern leaves the name out.
plan() { # NAME ROUNDS STACKS FUNCTION [ARGUMENT]...
	local -n stacks=$3
	local round i

	[[ $1 =~ $KEEL_BENCH_PATTERN ]] || return 0
	for ((round = 0; round < $2; round++)); do
		for ((i = 0; i < ${#stacks[@]}; i++)); do
			# Each round begins with another stack.
			jobs+=("$1 ${stacks[(i + round) % ${#stacks[@]}]} ${*:4}")
		done
	done
}

only_polls() { # STACK ARGUMENT...
	alone "$@" | grep idle-poll
}

only_memory() { # STACK ARGUMENT...
	alone "$@" | grep -v idle-poll
}

plan_instruction_counts() {
	local no_direct=() msg_no_direct=()

	[[ $KEEL_BENCH_PLACE != @(adapter|connectx) ]] || no_direct=(rdm:keel-no-direct) msg_no_direct=(msg:keel-no-direct)
	local keel_and_ucx=(rdm:keel "${no_direct[@]}" "${ucx[@]}") for_shapes=("${tagged[@]}" "${no_direct[@]}")
	local for_cost=("${all[@]}" "${no_direct[@]}" "${msg_no_direct[@]}")
	local under_mpi=("${rdm[@]}" "${no_direct[@]}" ucx:rc_mlx5)

	plan cost 1 for_cost counted cost
	# These would take an emulated callgrind very long.
	[[ -z ${GUEST:-} ]] || return 0
	plan shapes 1 for_shapes counted_in_full shapes
	[[ $KEEL_BENCH_PLACE != connectx ]] || plan shapes-adapter 1 for_shapes adapter_work
	plan thread-safe 1 for_shapes counted_in_full thread-safe
	# ofi_rxm connects on the timer that `counted` slows down, so 64 peers would take minutes.
	plan idle-peers 1 keel_and_ucx counted --crowd 64 idle-peers
	plan posted 1 for_shapes counted --crowd 10000 posted
	plan unexpected 1 for_shapes counted --crowd 10000 unexpected
	[[ -z $KEEL_OPENMPI5 ]] || plan mpi-calls 1 under_mpi mpi_counts
}

plan_sizes_and_times() {
	local rounds=$KEEL_BENCH_ROUNDS name keel=(rdm:keel) with_msg=("${rdm[@]}" msg:keel)

	plan memory 1 rdm only_memory --crowd 17 peers
	# A thousand of ofi_rxm's endpoints would take 38 GiB.
	plan idle-polls "$rounds" keel only_polls --crowd "$idle_peers" peers
	plan av 1 rdm alone --crowd "$addresses" av
	[[ $KEEL_BENCH_PLACE != simulator ]] || plan doorbells 1 rdm alone doorbells
	plan overtaking 1 tagged alone overtaking
	plan threads 1 with_msg alone threads
	plan start "$rounds" rdm paired start
	for name in rate latency bandwidth both-ways; do
		plan "$name" "$rounds" all paired "$name"
	done
	plan fi_pingpong "$rounds" rdm fi_pingpong_times "$pingpong_iterations"
	plan mpi "$rounds" rdm mpi_times
}

plan_local_times() {
	local local_stacks=(rdm:keel rdm:shm bare) mpi_stacks=(rdm:keel ob1:sm)

	((${#ucx[@]} == 0)) || local_stacks+=(ucx:shm)
	plan local "$KEEL_BENCH_ROUNDS" local_stacks local_times
	plan local-mpi "$KEEL_BENCH_ROUNDS" mpi_stacks local_mpi_times
}

run_job() { # NAME STACK FUNCTION [ARGUMENT]...
	local figures

	if figures=$("$3" "$2" "${@:4}" 2>"$KEEL_SHARE/job.log") && [[ $figures ]]; then
		grep '^{' <<<"$figures" | sed "s/^{/{\"stack\": \"$2\", /" >>"$KEEL_SHARE/samples.jsonl"
		return
	fi
	echo "    failed: $(tail -n 1 "$KEEL_SHARE/job.log")" >&2
	sed "s/^/$1 $2: /" "$KEEL_SHARE/job.log" >>"$KEEL_SHARE/failures.log"
	[[ $2 != *:keel?(-no-direct) ]]
}

# Debian's libfabric loads PSM, whose signal handlers turn a crash into an exit and a stray file.
export IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1
# All but the local timings measure the adapter, often with both ends on this host.
export FI_KEEL_SHM=no

suit_the_place
choose_stacks
address=${KEEL_BENCH_ADDRESS:-$(first_address env)}
[[ $address ]] || fail "keel finds no port with an IPv4 address; see keelctl doctor, or give --address"
if [[ $KEEL_BENCH_PEER ]]; then
	peer_address=$(first_address on_peer)
	[[ $peer_address ]] || fail "keel finds no port on $KEEL_BENCH_PEER, which needs this build at the same path"
fi
describe_libraries >"$KEEL_SHARE/libraries"

jobs=()
plan_instruction_counts
# The software ConnectX pins no memory, and its times are those of its own engine.
[[ $KEEL_BENCH_PLACE == connectx ]] || plan_sizes_and_times
# keel polls its device meanwhile, so the empty poll has to be a real driver's, on a real CPU.
[[ $KEEL_BENCH_PLACE != @(adapter|connectx) ]] || (($(nproc) < 2)) || plan_local_times
status=0 number=0
for job in "${jobs[@]}"; do
	read -ra words <<<"$job"
	printf '[%3d/%d, %4d s] %s %s\n' $((++number)) ${#jobs[@]} "$SECONDS" "${words[@]:0:2}" >&2
	run_job "${words[@]}" </dev/null || status=1
done
rm -f "$KEEL_SHARE/job.log"
exit "$status"
