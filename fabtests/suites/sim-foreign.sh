# SPDX-License-Identifier: BSD-2-Clause
# Peers that are not keel, or that break its protocol.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

# With an SRQ, without one, and iWARP, which does not pad private data.
for world in mlx5 irdma cxgb4; do
	in_background criterion_on "$world" foreign "$KEEL_BUILD/fabtests/keel_foreign"
done
await_background
