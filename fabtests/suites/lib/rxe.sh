# SPDX-License-Identifier: BSD-2-Clause
# rdma_cm on rxe dies for good with its GSI QP, which fails on any packet that cannot be sent.
# shellcheck shell=bash

rdma_cm_is_dead() {
	[[ $(rdma resource show qp link rxe0/1) == *'GSI state ERR'* ]]
}

recreate_rxe0() {
	echo "rdma_cm is dead on rxe0, so the device is made again"
	rdma link delete rxe0 && rdma link add rxe0 type rxe netdev r0
}
