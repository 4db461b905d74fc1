# SPDX-License-Identifier: BSD-2-Clause
# The functional, fault and MPI tests, on each vendor's habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

# The simulator pins no page, but iWARP's receive buffers must not be cached.
unfit='^(pinned|heap|races|replaced|misses)/' tests_on cxgb4 memory keel_memory
# Little inline space, under the other libfabric.
conda_tests_on hns functional keel_functional

# One device of each other kind: no SRQ, iWARP, and reads that complete late. The software ConnectX
# and the sanitized builds stand for devices with an SRQ.
if ! full; then
	tests_on irdma functional keel_functional
	tests_on irdma faults keel_faults
	unfit='^(misuse|settings)/' tests_on cxgb4 functional keel_functional
	tests_on cxgb4 faults keel_faults
	check_each_mpi_on cxgb4 mpi
	tests_on siw functional keel_functional '.*_(cm|fence|rma|send)'
	unfit=^rdm_peer_loss/ tests_on siw faults keel_faults
	exit
fi

for world in "${KNOWN_PROFILES[@]}" unknown 'unknown,max_inline=0'; do
	tests_on "$world" functional keel_functional
	tests_on "$world" faults keel_faults
	check_each_mpi_on "$world" mpi
done
conda_tests_on mlx5 functional keel_functional
conda_tests_on mlx5 faults keel_faults
