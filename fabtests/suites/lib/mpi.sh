# SPDX-License-Identifier: BSD-2-Clause
# Runs fabtests/mpi under each MPI, and makes sure that the provider really carried the traffic.
# shellcheck shell=bash disable=SC2154 # variables are shared with sim.sh

declare -rx MPI_LIMIT=200

# Sets `launcher`. pml/cm has no shared-memory path, and the other components that do are left out.
# Ranks yield the CPU while they wait, unless `mpi_spins` is set.
# With `one_sided` set, windows go through btl/ofi or fail, and only their tests run.
openmpi_launcher() { # RANKS [HOSTS]
	local name

	launcher=("$(command -v mpirun.openmpi || echo mpirun)" -np "$1" --allow-run-as-root --oversubscribe
		--bind-to none --mca opal_common_ofi_verbose 1
		--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include "${KEEL_PROVIDER%%;*}"
		--mca coll "^sm,han")
	[[ ${mpi_spins:-} ]] || launcher+=(--mca mpi_yield_when_idle 1)
	if [[ ${one_sided:-} ]]; then
		launcher+=(--mca btl 'self,ofi' --mca osc rdma --mca osc_rdma_btls ofi)
	else
		launcher+=(--mca btl self --mca osc pt2pt)
	fi
	for name in "${!FI_@}"; do
		launcher+=(-x "$name")
	done
	if [[ ${2:-} ]]; then
		launcher+=(--host "$2" --mca plm_rsh_agent "${KEEL_BENCH_RSH:-lab-rsh}")
		[[ -z ${GUEST:-} ]] || launcher+=(--mca oob_tcp_if_include m0)
	else
		launcher+=(--mca plm isolated)
	fi
}

openmpi_providers() { # LOG
	sed -n 's/.*mtl:ofi:prov: //p' "$1"
}

# Version 5 has no osc/pt2pt, so its windows go through btl/ofi.
openmpi5_launcher() { # RANKS
	launcher=("$KEEL_OPENMPI5/bin/mpirun" -np "$1" --allow-run-as-root --oversubscribe --bind-to none
		--mca opal_common_ofi_verbose 1 --mca opal_common_ofi_provider_include "${KEEL_PROVIDER%%;*}"
		--mca pml cm --mca mtl ofi --mca btl 'self,ofi' --mca osc rdma --mca coll '^sm,han,ucc'
		--mca mpi_yield_when_idle 1)
}

openmpi5_providers() { # LOG
	sed -n 's/.*mtl:ofi:provider: \([^ ]*\)$/\1/p; s/.*mtl:ofi:prov: //p' "$1" | tail -n 1
}

# conda-forge's build prefers UCX. NOLOCAL keeps ranks of one host off shared memory.
mpich_launcher() { # RANKS [HOSTS]
	launcher=(env MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_DEBUG_SUMMARY=1
		MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=50
		"$KEEL_CONDA/bin/mpiexec" -n "$1")
	[[ -z ${2:-} ]] || launcher+=(-hosts "$2" -launcher rsh -launcher-exec /lab/bin/lab-rsh)
}

mpich_providers() { # LOG
	sed -n 's/^libfabric provider: \([^ ]*\).*/\1/p' "$1"
}

# Prints the most that the devices can have carried so far. Adapters do not count what stays
# within one device, so on them it prints nothing.
bytes_carried() {
	local -r lab_mtu=1024

	if [[ ${simulated:-} ]]; then
		keel-sim ctl count bytes
	elif [[ ${DEVICE:-} == siw ]]; then
		echo $(($(paste -s -d + /sys/class/net/{lo,r?}/statistics/rx_bytes | paste -s -d +)))
	elif [[ ${GUEST:-} ]]; then
		echo $((lab_mtu * $(awk '{ sum += $1 } END { print sum }' \
			/sys/class/infiniband/rxe*/ports/1/hw_counters/rcvd_pkts)))
	fi
}

# Each rank runs under the words in `with_runtime`, if that is set. `mpi_tests` selects by name, and
# `mpi_program` may name another program that reports in the same way.
mpi() { # openmpi|openmpi5|mpich RANKS [HOSTS]
	local launcher provider bytes before carried

	log=$(mktemp)
	trap 'rm -f "$log"' EXIT
	"$1_launcher" "${@:2}"
	before=$(bytes_carried)
	timeout -k 5 "$MPI_LIMIT" "${launcher[@]}" "${with_runtime[@]}" \
		"$KEEL_BUILD/$1/${mpi_program:-keel_mpi}" "${mpi_tests:-${one_sided:+one_sided}}" 2>&1 | tee "$log"

	bytes=$(sed -n "s/.* tests passed on $2 ranks; rank 0 received \([0-9]*\) bytes/\1/p" "$log")
	[[ $bytes ]] || fail "the program did not finish on $2 ranks"
	provider=$("$1_providers" "$log" | sort -u)
	[[ $provider == "$KEEL_PROVIDER" ]] || fail "the provider was '$provider', not $KEEL_PROVIDER"

	[[ $1 != mpich ]] || grep -q 'MPIDI_OFI_ENABLE_ATOMICS: 1' "$log" || fail "MPICH turned its native atomics off"

	[[ $before ]] || return 0
	carried=$(($(bytes_carried) - before))
	if [[ ${FI_KEEL_SHM:-} == yes ]]; then
		# Half of the ranks may be on another host, and one-sided operations stay on the adapter.
		[[ ${3:-} ]] || ((carried < bytes * $2 / 2)) || fail "the devices carried $carried bytes, and rank 0 received $bytes"
		return
	fi
	((carried >= bytes)) || fail "rank 0 received $bytes bytes, but the devices carried at most $carried"
}

check_each_mpi() { # PREFIX RANKS [HOSTS]
	check "$1/openmpi/$2-ranks" mpi openmpi "${@:2}"
	skip=$KEEL_NO_CONDA check "$1/mpich/$2-ranks" mpi mpich "${@:2}"
}
