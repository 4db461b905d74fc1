# SPDX-License-Identifier: BSD-2-Clause
# keel, and the rules that the simulator keeps, on the kernel's Soft-iWARP in one guest.
# shellcheck shell=bash disable=SC2154 # variables are shared with suite.sh
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

readonly RULES=$KEEL_BUILD/lab/sim/test/verbs_rules

use_libfabric system
check siw/pingpong/msg pingpong 127.0.0.1 -e msg
# The faults are aimed by a QP's state, which the siw of Linux 6.1 does not report.
old_kernel=$(unless_recent_kernel)

if full; then
	check siw/pingpong/rdm pingpong 127.0.0.1 -e rdm
	check siw/pingpong/rdm-tagged pingpong 127.0.0.1 -e rdm -m tagged
	tests siw/functional keel_functional
	skip=$old_kernel tests siw/faults keel_faults
	only=/work_that_meets each_test siw/scale keel_scale parking
	skip=$old_kernel unfit='^ib_' criterion siw/verbs-rules "$RULES"
	exit
fi

# Each way in which siw differs from an adapter.
only='/(reject_carries|connecting_where|a_receiver_that_leaves)' tests siw/functional keel_functional '.*_cm'
tests siw/functional keel_functional '(msg|rdm)_(rma|fence)'
skip=$old_kernel only='/(replacing_a_qp|work_that_comes_too_late)' tests siw/faults keel_faults '.*_qp_error'
skip=$old_kernel criterion siw/verbs-rules "$RULES" drivers
