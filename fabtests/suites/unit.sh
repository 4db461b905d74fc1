# SPDX-License-Identifier: BSD-2-Clause
# The provider's modules, one at a time and without a device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

use_libfabric system
criterion unit "$KEEL_BUILD/prov/keel/test/keel_unit"
