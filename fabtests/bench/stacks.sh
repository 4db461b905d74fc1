# SPDX-License-Identifier: BSD-2-Clause
# One measure of one stack, in any of the three programs. Each function prints lines of JSON.
# A stack is raw, ucx:TRANSPORT, msg:PROVIDER or rdm:PROVIDER.
# shellcheck shell=bash disable=SC2154 # variables are shared with the scripts that source this

declare -rx JOB_LIMIT=300

# Sets `program` to the words that run keel_bench on the stack.
use_stack() { # STACK
	program=("$KEEL_BUILD/fabtests/keel_bench")
	[[ $1 != ucx:* ]] || program[0]+=_ucx
	program+=(--stack "${1%%:*}" --provider "${1#*:}" "${bench_options[@]}")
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
	limited "${with_library[@]}" "${program[@]}" --address "$address" "${@:2}"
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

# Under callgrind ofi_rxm's 10 ms timer would fire far more often, for each message, than in life.
# The two thresholds make 64 KiB a rendezvous in every stack.
counted() { # STACK ARGUMENT...
	local profiles status=0

	profiles=$(mktemp -d)
	use_stack "$1"
	FI_OFI_RXM_CM_PROGRESS_INTERVAL=2000000 FI_OFI_RXM_SAR_LIMIT=32768 UCX_RNDV_THRESH=32768 LD_BIND_NOW=1 \
		limited "${with_library[@]}" "${valgrind:-valgrind}" -q --tool=callgrind --fair-sched=try \
		--instr-atstart=no --collect-atstart="${all_threads:-no}" --compress-strings=no --compress-pos=no \
		--callgrind-out-file="$profiles/%p" "${program[@]}" --address "$address" "${@:2}" &&
		awk -f "$KEEL_SOURCE/fabtests/bench/instructions.awk" "$profiles"/*.* || status=$?
	rm -r "$profiles"
	return "$status"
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
