# SPDX-License-Identifier: BSD-2-Clause
# Datagrams on UD, on a healthy device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

full || exit 0
use_libfabric system
tests dgram keel_dgram
