# SPDX-License-Identifier: BSD-2-Clause
# The installed plug-in, as libfabric and other libraries in the process see it.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"

exports_only() { # SYMBOL
	local symbols

	symbols=$(nm --dynamic --defined-only --format=posix "$KEEL_PREFIX/lib/libfabric/libkeel-fi.so" |
		awk '$2 != "A" { sub(/@.*/, "", $1); print $1 }')
	[[ $symbols == "$1" ]] || fail "the exported symbols are: $symbols"
}

check exports/only-fi_prov_ini exports_only fi_prov_ini
