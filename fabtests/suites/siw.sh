# SPDX-License-Identifier: BSD-2-Clause
# keel, and the rules that the simulator keeps, on the kernel's Soft-iWARP in one guest.
# shellcheck shell=bash disable=SC2154 # variables are shared with suite.sh
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

readonly FUNCTIONAL=$KEEL_BUILD/fabtests/keel_functional FAULTS=$KEEL_BUILD/fabtests/keel_faults
readonly RULES=$KEEL_BUILD/lab/sim/test/verbs_rules

# Criterion succeeds with a filter that matches nothing.
tests_pass() { # PROGRAM FILTER
	"${with_library[@]}" "$1" --filter "$2" --verbose --color=never --jobs 1 2>&1 |
		awk '{ print } /^\[PASS\]/ { passed++ } END { exit !passed }'
}

use_libfabric system
check siw/pingpong/msg pingpong 127.0.0.1 -e msg

if full; then
	check siw/pingpong/rdm pingpong 127.0.0.1 -e rdm
	check siw/pingpong/rdm-tagged pingpong 127.0.0.1 -e rdm -m tagged
	criterion siw/functional "$FUNCTIONAL"
	criterion siw/faults "$FAULTS"
	skip=$(unless_recent_kernel) unfit='^ib_' criterion siw/verbs-rules "$RULES"
	exit
fi

# Each way in which siw differs from an adapter.
check siw/functional/refused-connections tests_pass "$FUNCTIONAL" '*_cm/@(reject_carries|connecting_where)*'
check siw/functional/late-and-empty-reads tests_pass "$FUNCTIONAL" '@(msg|rdm)_rma/@(a_read_is_reported|an_empty_read)*'
check siw/functional/fenced-read tests_pass "$FUNCTIONAL" 'msg_fence/a_write_behind*'
check siw/functional/refused-access tests_pass "$FUNCTIONAL" 'rdm_rma/a_refused_access*'
check siw/faults/no-late-flush tests_pass "$FAULTS" '*_qp_error/@(replacing_a_qp|work_that_comes_too_late)*'
skip=$(unless_recent_kernel) check siw/verbs-rules/drivers tests_pass "$RULES" 'drivers/*'
