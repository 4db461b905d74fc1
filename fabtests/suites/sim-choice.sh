# SPDX-License-Identifier: BSD-2-Clause
# Which ports are offered and which are spares, to libfabric programs and to both MPIs.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

readonly NATIVE=mlx5,link=1,ip=0

lists_only_the_fast_port() {
	require_equal "the domains" "$(fi_info -p keel -t FI_EP_RDM | sed -n 's/.*domain: //p')" sim1
}

shows_pci_addresses() {
	require_equal "the buses" "$(fi_info -p keel -t FI_EP_RDM -v | sed -n 's/.*bus_id: //p' | xargs)" '59 175'
	require_equal "the places" \
		"$("$KEEL_PREFIX/bin/keelctl" devices --json | jq -r '.devices[] | .pci_address, .numa_node' | xargs)" \
		'0000:18:00.0 0 0000:3b:00.0 0 0000:af:00.0 1'
}

# Ranks 0 and 1 are bound to the last CPU, which is on sim2's socket, against the order of names.
start_rank() { # bound|unbound COMMAND...
	local cpus rank=${OMPI_COMM_WORLD_LOCAL_RANK:-$MPI_LOCALRANKID}

	echo "rank $rank is process $$"
	export FI_LOG_LEVEL=info FI_LOG_PROV=keel FI_LOG_SUBSYS=domain FI_KEEL_ACK_TIMEOUT=16ms
	# With NOLOCAL, MPICH would take each rank for the first on its host.
	export MPIR_CVAR_NOLOCAL=0 MPIR_CVAR_NUM_CLIQUES=2 MPIR_CVAR_CLIQUES_BY_BLOCK=1
	[[ $1 == bound ]] || exec "${@:2}"
	read -ra cpus < <(grep -oP 'type="PU" os_index="\K\d+' "$HWLOC_XMLFILE" | xargs)
	exec taskset -c "${cpus[rank < 2 ? -1 : 0]}" "${@:2}"
}

domains_by_rank() { # OUTPUT
	local pid

	grep -oP 'rank \d is process \d+' <<<"$1" | sort | while read -r _ _ _ _ pid; do
		grep -oP "libfabric:$pid:.*opened a domain on \K\w+" <<<"$1"
	done
}

spread() { # openmpi|mpich bound|unbound FAULT
	local with_runtime=(bash -c "$(declare -f start_rank); start_rank \"\$@\"" rank "$2") output domains
	local mpi_program=mpi_ports mpi_tests="test \$(keel-sim ctl count listeners sim0:1) = 0 && $3"

	output=$(mpi "$1" 4) || fail "$output"
	domains=$(domains_by_rank "$output")
	if [[ $2 == bound ]]; then
		require_equal "the ranks' domains" "$(xargs <<<"$domains")" 'sim2 sim2 sim1 sim1'
	else
		require_equal "the domains" "$(sort <<<"$domains" | xargs)" 'sim1 sim1 sim2 sim2'
	fi
	(($(keel-sim ctl count bytes sim1:1) && $(keel-sim ctl count bytes sim2:1))) || fail "a fast port was idle"
	require_equal "the bytes on the slow port" "$(keel-sim ctl count bytes sim0:1)" 0
}

each_mpi_on() { # WORLD NAME bound|unbound FAULT
	local skip=''

	[[ $3 == unbound ]] || (($(nproc) > 1)) || skip='needs two CPUs'
	check_on "$1" "choice/openmpi/$2" spread openmpi "${@:3}"
	skip=${skip:-$KEEL_NO_CONDA} check_on "$1" "choice/mpich/$2" spread mpich "${@:3}"
}

# A slow port and a fast one on the first socket, and a fast one on the second.
two_sockets() { # FAST_PROFILE
	echo "mlx5,speed=25,pci=0x18+$1,speed=400,pci=0x3b+$1,speed=400,pci=0xaf,numa=1"
}

in_user_namespace() ( # WORLD SUITES
	use_world "$1"
	with_library=(unshare -Ur "${with_library[@]}")
	unshare -Urn true 2>/dev/null || skip='this user may not make namespaces'
	each_test "sim/$1/choice" keel_ports "$2"
)

check_on mlx5,speed=25+mlx5,speed=400 choice/fi_info-lists-only-the-fast-port lists_only_the_fast_port
check_on "$(two_sockets mlx5)" choice/pci-addresses-are-shown shows_pci_addresses
each_test_on mlx5,speed=25+mlx5,speed=400+mlx5,speed=400+mlx5,speed=200 choice keel_ports speeds
each_test_on "mlx5,speed=25+mlx5,link=1,speed=400+$NATIVE,speed=400" choice keel_ports management
each_test_on cxgb4,speed=400+mlx5,speed=25 choice keel_ports no_fast_ud
each_test_on "$NATIVE,pkey=0x7fff+$NATIVE,pkey=0x7fff" choice keel_ports partitions
each_test_on "$NATIVE+$NATIVE,subnet=1+$NATIVE,subnet=1" choice keel_ports subnets
in_user_namespace "mlx5,speed=25+$NATIVE,speed=400" namespace

readonly PULL='keel-sim ctl carrier sim1:1 down'

# On RoCE each rail is a subnet. With AF_IB they are one, within which Open MPI would rotate too.
each_mpi_on "$(two_sockets mlx5)" bound-ranks-take-the-near-port-and-never-the-slow-one bound "$PULL"
each_mpi_on "$(two_sockets "$NATIVE")" unbound-ranks-spread unbound true

full || exit 0
each_mpi_on "$(two_sockets mlx5)" unbound-ranks-spread unbound "$PULL"
each_mpi_on "$(two_sockets "$NATIVE")" bound-ranks-take-the-near-port-and-never-the-slow-one bound "$PULL"
each_mpi_on mlx5,speed=25+mlx5,speed=400+mlx5,speed=400 ranks-spread-with-no-pci-address unbound true
each_mpi_on "mlx5,speed=25+mlx5,link=1,speed=400+$NATIVE,speed=400" ranks-agree-on-a-family unbound true
