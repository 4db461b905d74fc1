# SPDX-License-Identifier: BSD-2-Clause
# What libfabric's API promises, on a healthy device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

use_libfabric system
criterion functional "$KEEL_BUILD/fabtests/keel_functional"
