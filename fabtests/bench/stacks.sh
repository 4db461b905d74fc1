# SPDX-License-Identifier: BSD-2-Clause
# One measure of one stack, in any of the three programs. Each function prints lines of JSON.
# A stack is raw, bare, ucx:TRANSPORT, msg:PROVIDER or rdm:PROVIDER; or for MPI alone, ob1:sm.
# The provider keel-no-direct is keel with FI_KEEL_DIRECT=no.
# shellcheck shell=bash disable=SC2154 # variables are shared with the scripts that source this

declare -rx JOB_LIMIT=300 LOCAL_SECONDS=0.2
# These make 64 KiB a rendezvous in every stack.
RENDEZVOUS_AT_32_KIB=(FI_OFI_RXM_SAR_LIMIT=32768 UCX_RNDV_THRESH=32768)

# Sets `provider`, `settings` for env, and `program` to the words that run keel_bench on the stack.
use_stack() { # STACK
	provider=${1#*:} settings=()
	[[ $provider != keel-no-direct ]] || provider=keel settings=(FI_KEEL_DIRECT=no)
	program=("$KEEL_BUILD/fabtests/keel_bench")
	[[ $1 != ucx:* ]] || program[0]+=_ucx
	program+=(--stack "${1%%:*}" --provider "$provider" "${bench_options[@]}")
}

limited() { # COMMAND...
	timeout -k 5 "$JOB_LIMIT" "$@"
}

on_peer() { # COMMAND...
	local name words=(env)

	for name in "${!FI_@}" "${!UCX_@}"; do
		words+=("$name=${!name}")
	done
	words+=(timeout -k 5 "$JOB_LIMIT" "$@")
	"$KEEL_BENCH_RSH" "$KEEL_BENCH_PEER" "${words[@]@Q}"
}

alone() { # STACK ARGUMENT...
	use_stack "$1"
	limited "${with_library[@]}" env "${settings[@]}" "${program[@]}" --address "$address" "${@:2}"
}

# The two ends meet over TCP, at this host's address on the adapter.
paired() { # STACK ARGUMENT...
	local meeting status=0

	if [[ -z $KEEL_BENCH_PEER ]]; then
		alone "$@"
		return
	fi
	meeting=$address:$(free_port)
	use_stack "$1"
	on_peer "${with_library[@]}" "${program[@]}" --address "$peer_address" --join "$meeting" "${@:2}" >&2 &
	alone "$1" --listen "$meeting" "${@:2}" || status=$?
	wait $! && return "$status"
}

# Sets `callgrind` to the words that run a program under it.
# Under callgrind ofi_rxm's 10 ms timer would fire far more often, for each message, than in life.
use_callgrind() { # PROFILE_FOLDER
	callgrind=(env FI_OFI_RXM_CM_PROGRESS_INTERVAL=2000000 "${RENDEZVOUS_AT_32_KIB[@]}" LD_BIND_NOW=1
		"${settings[@]}" "${valgrind:-valgrind}" -q --tool=callgrind --fair-sched=try --instr-atstart=no
		--collect-atstart="${all_threads:-no}" --compress-strings=no --compress-pos=no
		--callgrind-out-file="$1/%p" "${more_events[@]}")
}

print_counts() { # PROFILE_FOLDER
	awk -f "$KEEL_SOURCE/fabtests/bench/instructions.awk" "$1"/*.*
}

counted() { # STACK ARGUMENT...
	local profiles status=0

	profiles=$(mktemp -d)
	use_stack "$1"
	use_callgrind "$profiles"
	limited "${with_library[@]}" "${callgrind[@]}" "${program[@]}" --address "$address" "${@:2}" &&
		print_counts "$profiles" || status=$?
	rm -r "$profiles"
	return "$status"
}

counted_with_atomics_and_syscalls() { # STACK ARGUMENT...
	local more_events=(--collect-bus=yes --collect-systime=yes "${more_events[@]}")

	counted "$@"
}

# Also the misses in a data cache of the size that shapes.c empties. That takes three times as long.
counted_in_full() { # STACK ARGUMENT...
	local more_events=(--cache-sim=yes '--I1=32768,8,64' '--D1=8388608,32,64' '--LL=32768,2,64')

	counted_with_atomics_and_syscalls "$1" --cold-cache "${@:2}"
}

# The software ConnectX may hold a WQE for a millisecond, in case a BlueFlame copy follows.
adapter_work() { # STACK
	local -x "${RENDEZVOUS_AT_32_KIB[@]}"

	alone "$1" --wire-us 2000 adapter
}

# Open MPI 5 is conda-forge's, in an environment of its own. mpi_counts.c says why it must yield.
mpi_counts() { # STACK
	local folder output transport status=0

	use_stack "$1"
	if [[ $1 == ucx:* ]]; then
		transport=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
		settings+=("UCX_TLS=$provider,self,ud_verbs:aux")
	else
		transport=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include "${provider%%;*}")
		settings+=("FI_PROVIDER=$provider")
	fi
	folder=$(mktemp -d)
	mkfifo "$folder"/to-{0,1}
	use_callgrind "$folder"
	output=$(LD_LIBRARY_PATH=$KEEL_OPENMPI5/lib limited "$KEEL_OPENMPI5/bin/mpirun" -np 2 --allow-run-as-root \
		--oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
		--mca btl self --mca osc '^ucx' --mca coll '^han,ucc' --mca opal_common_ofi_verbose 1 "${transport[@]}" \
		"${callgrind[@]}" "$KEEL_BUILD/openmpi5/mpi_counts" "$folder"/to-{0,1} 2>&1) &&
		[[ $1 == ucx:* || $(sed -n 's/.*mtl:ofi:provider: //p' <<<"$output" | sort -u) == "$provider" ]] &&
		print_counts "$folder" || status=$?
	rm -r "$folder"
	((status == 0)) || fail "$output"$'\n'"Open MPI 5 did not run on $provider" >&2
}

# libfabric's own program. It knows only a list of sizes, of which ours are kept.
fi_pingpong_times() { # STACK ITERATIONS
	local command=("${with_library[@]}" fi_pingpong -p "${1#*:}" -e rdm -m tagged -S all -I "$2")
	local port server run=limited

	port=$(free_port)
	[[ -z $KEEL_BENCH_PEER ]] || run=on_peer
	timeout -k 5 "$JOB_LIMIT" "${command[@]}" -B "$port" >/dev/null &
	server=$!
	await_listener "$server" "$port"
	"$run" "${command[@]}" -P "$port" "$address" | awk -v sizes=",$sizes," '
		{ size = $1 * ($1 ~ /k$/ ? 1024 : $1 ~ /m$/ ? 1048576 : 1) }
		NF == 8 && index(sizes, "," size ",") {
			printf "{\"figure\": \"fi_pingpong\", \"at\": %d, \"value\": %s}\n", size, $7
		}' || kill "$server"
	wait "$server"
}

# Open MPI is always the system's, and so is the libfabric under it.
mpi_times() { # STACK
	local launcher output each hosts=()

	[[ -z $KEEL_BENCH_PEER ]] || hosts=("$(hostname):1,$KEEL_BENCH_PEER:1")
	KEEL_PROVIDER=${1#*:} openmpi_launcher 2 "${hosts[@]}"
	IFS=, read -ra each <<<"$sizes"
	output=$(limited "${launcher[@]}" "$KEEL_BUILD/openmpi/mpi_bench" "$seconds" "${each[@]}" 2>&1) ||
		fail "$output" >&2
	[[ $(openmpi_providers /dev/stdin <<<"$output" | sort -u) == "${1#*:}" ]] ||
		fail "Open MPI did not use ${1#*:}" >&2
	grep '^{' <<<"$output"
}

local_times() { # STACK
	FI_KEEL_SHM=yes alone "${1/#ucx:shm/ucx:posix,sysv,cma}" --seconds "$LOCAL_SECONDS" local
}

# Both stacks have the same collectives. vader is the shared-memory btl, and Open MPI 5 knows the name.
local_mpi_times() { # STACK
	local output transport=(--mca pml ob1 --mca btl 'self,vader')

	[[ $1 == ob1:sm ]] || transport=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include keel --mca btl self)
	output=$(FI_KEEL_SHM=yes FI_LOG_LEVEL=warn limited "$(command -v mpirun.openmpi || echo mpirun)" -np 2 \
		--allow-run-as-root --oversubscribe --bind-to none --mca plm isolated --mca mpi_yield_when_idle 0 \
		--mca coll '^sm,han' --mca osc '^ucx' --mca opal_common_ofi_verbose 1 "${transport[@]}" \
		"$KEEL_BUILD/openmpi/mpi_bench" --local "$LOCAL_SECONDS" 8 4096 1048576 2>&1) || fail "$output" >&2
	[[ $1 == ob1:sm || $(openmpi_providers /dev/stdin <<<"$output" | sort -u) == keel ]] ||
		fail "Open MPI did not use keel" >&2
	# An MPI program cannot reach keel's totals, but keel warns when it falls back on the adapter.
	! grep 'in place of shared memory' <<<"$output" >&2 && grep '^{' <<<"$output"
}
