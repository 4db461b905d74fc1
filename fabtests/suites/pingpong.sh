# SPDX-License-Identifier: BSD-2-Clause
# fi_pingpong between two processes on one device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

use_libfabric system
if ! full; then
	check pingpong/rdm-tagged pingpong 127.0.0.1 -e rdm -m tagged
	exit
fi
check_each_endpoint pingpong 127.0.0.1
check pingpong/ofi_rxm-tagged-srx layered_pingpong 1 -m tagged
use_libfabric conda
check pingpong-2.6/loads-libfabric-2.6 loads_conda_libfabric "$(command -v fi_pingpong)"
check_each_endpoint pingpong-2.6 127.0.0.1
