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

# With an SRQ, without one, and iWARP.
for world in mlx5 irdma; do
	in_background criterion_on "$world" keel-faults "$KEEL_BUILD/fabtests/keel_sim_faults"
done
in_background without_datagrams cxgb4
await_background
