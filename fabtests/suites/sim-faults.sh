# SPDX-License-Identifier: BSD-2-Clause
# Faults that only the simulator can cause: a verbs call that fails, and a lost acknowledgement.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

# With an SRQ, without one, and under --full iWARP.
for world in mlx5 irdma; do
	tests_on "$world" keel-faults keel_sim_faults
done
! full || each_test_on cxgb4 keel-faults keel_sim_faults '(msg|rdm)_.*'
# Like rxe before 2026, this device would bind a window across domains.
tests_on mlx5,no_window_pd_check=1 functional keel_functional '.*windows'
