# SPDX-License-Identifier: BSD-2-Clause
# ./dev guest: runs one command in a Soft-RoCE guest, with a fresh build of keel selected.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

[[ ${1:-} != -- ]] || shift
(($#)) || die "usage: ./dev guest -- COMMAND..."
need_packages build run
need_lab
build_provider
select_provider
mkdir -p "$KEEL_BUILD/share"
run_at guest "${KEEL_LIMIT:-600}" "$KEEL_BUILD/share" "$@"
