# SPDX-License-Identifier: BSD-2-Clause
# Faults that only the simulator can cause: a verbs call that fails, and a lost acknowledgement.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"

without_datagrams() ( # WORLD
	use_world "$1"
	port_tests "sim/$1/keel-faults" '(msg|rdm)_.*' keel_sim_faults
)

# Like rxe before 2026, this device would bind a window across domains.
without_domain_checks() (
	use_world mlx5,no_window_pd_check=1
	port_tests sim/mlx5,no_window_pd_check=1/functional '.*windows' keel_functional
)

# With an SRQ, without one, and iWARP.
for world in mlx5 irdma; do
	in_background criterion_on "$world" keel-faults "$KEEL_BUILD/fabtests/keel_sim_faults"
done
in_background without_datagrams cxgb4
in_background without_domain_checks
await_background
