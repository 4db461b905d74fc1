# SPDX-License-Identifier: BSD-2-Clause
# What the suites that use shared memory share.
# shellcheck shell=bash disable=SC2034 # for the suites

# Tests of keel_load and keel_loss that need a QP, a path, a pinned buffer, or the adapter's counts or pace.
ABOUT_THE_ADAPTER='^rdm_(footprint|many_peers|huge|multitude|overtaking)/|qp_that_breaks|reconnection|outage|los(es|t)_power'
ABOUT_THE_ADAPTER+='|stays_unreachable|were_lost_before|not_report_again|has_to_be_copied|a_copied_message'
