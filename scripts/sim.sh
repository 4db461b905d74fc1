# SPDX-License-Identifier: BSD-2-Clause
# ./dev sim: runs one command on the simulator, with a fresh build of keel selected.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

(($#)) || die "usage: ./dev sim [OPTION]... -- COMMAND...; ./dev sim --help lists the options"
need_packages build run </dev/null
build_provider </dev/null
build_simulator </dev/null
select_provider
exec "$KEEL_SIM" "$@"
