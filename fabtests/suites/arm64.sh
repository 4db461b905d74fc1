# SPDX-License-Identifier: BSD-2-Clause
# The cross build, in an arm64 guest with Soft-RoCE. Emulated on x86-64, it shows no weak ordering.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

full || exit 0
use_libfabric system
[[ $listing ]] || KEEL_BUILD+=/arm64
export FI_PROVIDER_PATH=$KEEL_BUILD/prefix/lib/libfabric

check arm64/is-that-architecture test "$(uname -m)" = aarch64
check arm64/keelctl/doctor "$KEEL_BUILD/prefix/bin/keelctl" doctor
check arm64/pingpong/msg pingpong 192.0.2.1 -e msg
check arm64/pingpong/rdm-tagged pingpong 192.0.2.1 -e rdm -m tagged
# On RC, a QP that is stopped just after a receive need not acknowledge it.
unfit=/a_receiver_that_leaves tests arm64/functional keel_functional
FI_KEEL_SHM=yes tests arm64/functional/local keel_functional 'rdm_(send_recv|tagged|fence)'
