# SPDX-License-Identifier: BSD-2-Clause
# What keel promises when a connection breaks.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

use_libfabric system
tests faults keel_faults
only=/work_that_meets each_test faults/scale keel_scale parking

# The simulator runs this with 500 clients, but pins no page.
! full || FABTESTS_KILLS=10 each_test faults/recovery keel_recovery killed_clients
