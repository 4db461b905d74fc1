# SPDX-License-Identifier: BSD-2-Clause
# Peers in shared memory: their own tests, and those of the other programs that need no adapter fault.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/together.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/local.sh"

export FI_KEEL_SHM=yes
each_test_on mlx5 local keel_local 'transfers|long_transfers|waiting|faults|fallback|bad_peers|crowd'
FABTESTS_KILLS=$(full && echo 500 || echo 100) each_test_on mlx5 local keel_local kills
for world in mlx5,late_writes=1 cxgb4; do
	each_test_on "$world" local keel_local order
done
tests_on mlx5 local-functional keel_functional 'rdm_.*'
unfit=$ABOUT_THE_ADAPTER each_test_on mlx5 local-load keel_load 'rdm_.*'
unfit=$ABOUT_THE_ADAPTER together_on mlx5 local-loss keel_loss \
	"rdm_($(unless_full 'kept|closing|exiting|manual'))"
check_each_mpi_on mlx5 local-mpi
