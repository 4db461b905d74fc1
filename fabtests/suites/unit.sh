# SPDX-License-Identifier: BSD-2-Clause
# The provider's modules, one at a time and without a device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/header.sh"

use_libfabric system
criterion unit "$KEEL_BUILD/prov/keel/test/keel_unit"

every_name_is_pinned() {
	local names name pins=$KEEL_SOURCE/prov/keel/test/header/pins.c

	names=$(header_names)
	for name in $names; do
		grep -qE "(CONSTANT|cr_expect_str_eq)\(${name}[,(]|STRUCT\(${name#fi_keel_}," "$pins" ||
			fail "$name has no pin in $pins"
	done
}

check unit/header/every_name_has_a_pin every_name_is_pinned
