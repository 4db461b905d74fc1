#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# demo.sh MPI_PROGRAM [MPIRUN_5 MPI_PROGRAM_5]: runs stock fi_pingpong and Open MPI, and perhaps also
# Open MPI 5, over the provider that FI_PROVIDER names.
# `./dev demo` builds everything and then calls this, where there is a real or simulated device.
set -euo pipefail

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

pingpong() { # OPTION...
	local server

	timeout 60 fi_pingpong -p "$FI_PROVIDER" "$@" >/dev/null &
	server=$!
	# The client does not retry, so wait for the server's control port, 47592.
	until grep -q ':B9E8 00000000:0000 0A' /proc/net/tcp; do
		kill -0 "$server"
		sleep 0.1
	done
	show fi_pingpong -p "$FI_PROVIDER" "$@" 127.0.0.1
	wait "$server"
}

# Both ends are on this host, and would otherwise talk through shared memory and not the adapter.
show export FI_KEEL_SHM=no
show fi_info -p "$FI_PROVIDER" -t FI_EP_RDM
pingpong -e msg -c -S 4096
pingpong -e rdm -m tagged -c -S 64
pingpong -e rdm -m tagged -c -S 1048576

# A guest's scripts run as root. Debian turns mtl/ofi off, so the command has to name it.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
show "$(command -v mpirun.openmpi || echo mpirun)" -np 2 --oversubscribe \
	-x FI_PROVIDER_PATH -x FI_PROVIDER -x FI_KEEL_SHM \
	--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include "$FI_PROVIDER" --mca btl self "$1"
(($# == 1)) || show "$2" -np 2 --oversubscribe --mca pml cm --mca mtl ofi \
	--mca opal_common_ofi_provider_include "$FI_PROVIDER" --mca btl self,ofi "$3"
