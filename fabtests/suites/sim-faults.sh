# SPDX-License-Identifier: BSD-2-Clause
# Faults that only the simulator can cause: a verbs call that fails, and a lost acknowledgement.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

# With an SRQ, without one, and iWARP.
for world in mlx5 irdma; do
	in_background criterion_on "$world" keel-faults "$KEEL_BUILD/fabtests/keel_sim_faults"
done
in_background criterion_each_on cxgb4 keel-faults keel_sim_faults '(msg|rdm)_.*'
# Like rxe before 2026, this device would bind a window across domains.
in_background criterion_each_on mlx5,no_window_pd_check=1 functional keel_functional '.*windows'
await_background
