# SPDX-License-Identifier: BSD-2-Clause
# The functional, fault and MPI tests, on each vendor's habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

# Without --full, one device of each kind: no SRQ, iWARP, late reads, and little inline space.
# The software ConnectX and the sanitized builds stand for devices with an SRQ.
worlds=(irdma cxgb4 siw hns)
! full || worlds=("${KNOWN_PROFILES[@]}" unknown 'unknown,max_inline=0')

for world in "${worlds[@]}"; do
	tests_on "$world" functional keel_functional
	if full || [[ $world != hns ]]; then
		tests_on "$world" faults keel_faults
	fi
	if full || [[ $world == cxgb4 ]]; then
		check_each_mpi_on "$world" mpi
	fi
done
conda_tests_on mlx5 functional keel_functional
! full || conda_tests_on mlx5 faults keel_faults
# The simulator pins no page, but iWARP's receive buffers must not be cached.
unfit='^(pinned|heap|races|replaced)/' tests_on cxgb4 memory keel_memory
