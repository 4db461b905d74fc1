# SPDX-License-Identifier: BSD-2-Clause
# The functional, fault and MPI tests, on each vendor's habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

# Without --full: the commonest adapter, and the one that lacks the most.
worlds=(mlx5 cxgb4)
! full || worlds=("${KNOWN_PROFILES[@]}" unknown 'unknown,max_inline=0')

for world in "${worlds[@]}"; do
	in_background criterion_on "$world" functional "$KEEL_BUILD/fabtests/keel_functional"
	in_background criterion_on "$world" faults "$KEEL_BUILD/fabtests/keel_faults"
	in_background check_each_mpi_on "$world" mpi
done
if full; then
	in_background conda_criterion_on mlx5 functional "$KEEL_BUILD/fabtests/keel_functional"
	in_background conda_criterion_on mlx5 faults "$KEEL_BUILD/fabtests/keel_faults"
fi
# The simulator pins no page, but only it has iWARP, whose receive buffers must not be cached.
unfit='^(pinned|heap|races|replaced)/' in_background criterion_on cxgb4 memory "$KEEL_BUILD/fabtests/keel_memory"
await_background
