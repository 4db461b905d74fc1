# SPDX-License-Identifier: BSD-2-Clause
# The verbs rules that the simulator keeps, held against the kernel's Soft-RoCE.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

full || exit 0
use_libfabric system
skip=$(unless_recent_kernel) criterion verbs-rules "$KEEL_BUILD/lab/sim/test/verbs_rules"
