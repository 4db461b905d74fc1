# SPDX-License-Identifier: BSD-2-Clause
# Datagrams on UD, their checksums, and examples/print_verdicts.c, on each vendor's habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

# The second datagram has a bit of its payload flipped.
example() { # GOOD_VERDICT
	local flags from='from fi_sockaddr_in://127.42.1.1'

	program=$(mktemp)
	trap 'rm -f "$program"' EXIT
	read -ra flags < <(pkg-config --cflags --libs libfabric)
	gcc -std=c11 -Wall -Wextra -Werror -D_DEFAULT_SOURCE -I"$KEEL_PREFIX/include" -o "$program" \
		"$KEEL_SOURCE/examples/print_verdicts.c" "${flags[@]}"
	keel-sim ctl corrupt 2 260
	require_equal "the output" "$("$program" | sed -E 's/:[0-9]+:/:/' | paste -sd '|')" \
		"3 bytes $from: $1|5 bytes $from: bad UDP sum|9 bytes $from: $1"
}

# Without --full: the adapter that offloads, and one that only claims to.
worlds=(mlx4 mlx5)
! full || worlds+=(unknown mlx4-roce hns irdma bnxt_re 'unknown,max_inline=0' 'mlx4,ip=0')

for world in "${worlds[@]}"; do
	case $world in
	mlx4) suites='offload|subnet|flood|loss' ;;
	mlx4,ip=0) suites='offload|subnet|af_ib' ;;
	mlx5 | hns) suites='no_offload|moves|loss' ;;
	*) suites=no_offload ;;
	esac
	if [[ $world == *ip=0 ]]; then
		tests_on "$world" dgram keel_dgram 'calls|checksums|errors|peers'
	elif [[ $world == @(irdma|unknown*) ]]; then
		unfit=^shared/ tests_on "$world" dgram keel_dgram
	else
		tests_on "$world" dgram keel_dgram
	fi
	each_test_on "$world" dgram keel_dgram_faults "$suites|damage"
	check_on "$world" pingpong/dgram dgram_pingpong 127.0.0.1 0
	check_on "$world" pingpong/dgram-checksums dgram_pingpong 127.0.0.1 1
done
each_test_on mlx4+mlx5,link=1 dgram keel_dgram_faults mixed
each_test_on qedr dgram keel_dgram_faults no_ud
each_test_on cxgb4 dgram keel_dgram_faults no_ud
check_on mlx4 dgram/example example 'verified by the adapter'
check_on mlx5 dgram/example example 'verified in software'
! full || conda_tests_on mlx4 dgram keel_dgram
