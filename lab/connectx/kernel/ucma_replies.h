/* SPDX-License-Identifier: BSD-2-Clause */
/* What rdma_cm tells the library of an id: its events, addresses, path and QP attributes. */
#ifndef KEEL_CONNECTX_KERNEL_UCMA_REPLIES_H
#define KEEL_CONNECTX_KERNEL_UCMA_REPLIES_H

#include "kernel/ucma_abi.h"

union cx_ucma_reply {
	uint32_t number; /* an id, or a count of events */
	struct rdma_ucm_event_resp event;
	struct rdma_ucm_query_addr_resp addresses;
	struct {
		uint32_t count, reserved;
		uint32_t flags, padding;
		struct ibv_path_record record;
	} path;
	struct ib_uverbs_qp_attr qp;
};

uint32_t cx_ucma_number(struct rdma_cm_id *id);

/* These fill in a zeroed reply, and return a positive errno. */
int cx_ucma_take_event(struct rdma_event_channel *channel, union cx_ucma_reply *reply);
int cx_ucma_query(struct rdma_cm_id *id, uint32_t option, union cx_ucma_reply *reply);
int cx_ucma_init_qp_attr(struct rdma_cm_id *id, uint32_t state, union cx_ucma_reply *reply);

#endif
