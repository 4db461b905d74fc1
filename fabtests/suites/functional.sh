# SPDX-License-Identifier: BSD-2-Clause
# What libfabric's API promises, on a healthy device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

use_libfabric system
# On RC, a QP that is stopped just after a receive need not acknowledge it.
unfit=/a_receiver_that_leaves tests functional keel_functional "$(unless_full '.*(windows|protection)|rdm_tagged')"
FI_KEEL_SHM=yes tests functional/local keel_functional "rdm_($(unless_full fence))"
