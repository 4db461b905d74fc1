# SPDX-License-Identifier: BSD-2-Clause
# Peers that are not keel: those that break its protocol, and one that replays version 1.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

# With an SRQ, without one, and iWARP, which does not pad private data.
for world in mlx5 irdma cxgb4; do
	in_background criterion_on "$world" foreign "$KEEL_BUILD/fabtests/keel_foreign"
done
# The recordings hold a spare port, and neither a window nor iWARP's requests for the count.
in_background criterion_on mlx5,ports=2 recorded "$KEEL_BUILD/fabtests/keel_recorded"
await_background
