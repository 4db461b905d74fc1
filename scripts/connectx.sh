# SPDX-License-Identifier: BSD-2-Clause
# ./dev connectx: runs one command on the software ConnectX, with a fresh build of keel selected.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

(($#)) || die "usage: ./dev connectx [OPTION]... -- COMMAND...; ./dev connectx --help lists the options"
need_packages build run </dev/null
build_provider </dev/null
make_in "$KEEL_BUILD" connectx </dev/null
select_provider
exec "$KEEL_CONNECTX" "$@"
