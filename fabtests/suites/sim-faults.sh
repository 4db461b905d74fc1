# SPDX-License-Identifier: BSD-2-Clause
# Faults that only the simulator can cause: a verbs call that fails, and a lost acknowledgement.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

# With an SRQ, without one, and iWARP.
for world in mlx5 irdma cxgb4; do
	in_background criterion_on "$world" keel-faults "$KEEL_BUILD/fabtests/keel_sim_faults"
done
await_background
