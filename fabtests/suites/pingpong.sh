# SPDX-License-Identifier: BSD-2-Clause
# fi_pingpong between two processes on one device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

packets_received() {
	awk '{ sum += $1 } END { print sum }' /sys/class/infiniband/*/ports/1/hw_counters/rcvd_pkts
}

# Each side has namespaces of its own, but for the network's. The kernel then refuses CMA.
between_containers() {
	local before

	before=$(packets_received)
	with_library=(unshare --map-root-user --pid --fork --kill-child --ipc --mount)
	export FI_KEEL_SHM=yes
	FI_LOG_LEVEL=info FI_LOG_PROV=keel pingpong_once 127.0.0.1 -e rdm -S 65536 -I 1 | grep 'copied twice'
	pingpong 127.0.0.1 -e rdm -m tagged
	# Each endpoint's self-test takes a few.
	(($(packets_received) - before < 200)) || fail "the adapter carried the messages"
}

use_libfabric system
skip=$([[ $listing || ${GUEST:-} ]] || echo "needs Soft-RoCE's counters") check pingpong/between-containers between_containers
if ! full; then
	check pingpong/rdm-tagged pingpong 127.0.0.1 -e rdm -m tagged
	exit
fi
check_each_endpoint pingpong 127.0.0.1
check pingpong/ofi_rxm-tagged-srx layered_pingpong 1 -m tagged
use_libfabric conda
check pingpong-2.6/loads-libfabric-2.6 loads_conda_libfabric "$(command -v fi_pingpong)"
check_each_endpoint pingpong-2.6 127.0.0.1
