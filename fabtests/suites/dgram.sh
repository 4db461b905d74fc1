# SPDX-License-Identifier: BSD-2-Clause
# Datagrams on UD, on a healthy device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

use_libfabric system
criterion dgram "$KEEL_BUILD/fabtests/keel_dgram"
