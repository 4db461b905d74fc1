# SPDX-License-Identifier: BSD-2-Clause
# ./dev build: builds the provider and installs it under the build directory.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"

(($# == 0)) || die "usage: ./dev build"
need_packages build
build_provider
say "to use it: export FI_PROVIDER_PATH=$KEEL_PREFIX/lib/libfabric FI_PROVIDER=keel"
