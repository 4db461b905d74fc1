/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_EP_MSG: one RC QP, with no header and no protocol of keel's. The caller's registered buffers
 * go straight to the adapter. All of it is inside the domain's gate.
 */
#ifndef KEEL_MSG_EP_H
#define KEEL_MSG_EP_H

#include "core/kind.h"
#include "mem/buffers.h"
#include "msg/connection.h"
#include "nic/datapath.h"
#include "util/iov.h"

/* What does not go inline is copied to a bounce buffer, so this does not depend on the device. */
#define KEEL_MSG_INJECT_SIZE 256

#define KEEL_MSG_REMOTE_LEVELS (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

/* Beyond the depth: a remote vector's further work requests, and the read that closing awaits. */
#define KEEL_MSG_SPARE_SLOTS KEEL_IOV_LIMIT

struct keel_msg;

struct keel_msg_send {
	struct keel_work work;
	struct keel_msg *msg;
	void *context;
	uint64_t flags;
	struct keel_buffer *bounce;
	void *result;	 /* where an atomic's old value goes from the bounce buffer, or NULL */
	bool bad_key;	 /* it only holds the place of an operation that is to fail */
	uint8_t failure; /* in a paced queue: the status with which it has failed */
	struct ibv_send_wr wr;
	struct ibv_sge sge[KEEL_IOV_LIMIT];
};

struct keel_msg_recv {
	void *context;
	uint64_t flags;
};

/* Both queues finish in order, so each is a ring. The counts only grow, and wrap. */
struct keel_msg_tx {
	uint32_t accepted, posted, finished;
	uint32_t limit; /* `depth` while connected, else 0 */
	uint32_t mask;
	uint32_t signal_at, signal_interval;
	/* Up to here an inline inject is quiet: it has room, no signal and nobody waiting. */
	uint32_t fast_until;
	uint32_t cleanup_until; /* from here on, work that succeeds leaves nothing to be done */
	size_t fast_size;	/* the longest quiet inject */
	uint32_t depth;
	unsigned int
		fence; /* IBV_SEND_FENCE once there has been an atomic, which a write could pass */
	int earlier_cause; /* of a failed work request whose operation has more */
	/*
	 * The adapter keeps no order behind a read, or must not wait for one. So every read is
	 * signalled, completions are put back in order, and work that has to wait for reads is
	 * posted after them. A slot keeps IBV_SEND_SIGNALED until it has succeeded.
	 */
	bool paced;
	uint32_t reads_in_flight; /* these two in a paced queue */
	uint32_t completed_until; /* behind the newest work that has succeeded */
	struct keel_msg_send *ring;
	struct keel_buffers bounce;
	struct keel_task doorbell; /* for what FI_MORE has kept back */
};

struct keel_msg_rx {
	struct keel_work work;
	uint32_t posted, finished;
	uint32_t limit; /* `depth` while receives may be posted, else 0 */
	uint32_t mask;
	uint32_t depth;
	struct keel_msg_recv *ring;
	struct ibv_recv_wr wr;
	struct ibv_sge sge[KEEL_IOV_LIMIT];
};

struct keel_msg {
	struct keel_ep ep;
	struct keel_qp qp;
	struct keel_msg_tx tx;
	struct keel_msg_rx rx;
	size_t max_msg_size;
	size_t iov_limit, read_iov_limit;
	struct keel_hw_cq *hw_cq;

	struct keel_connection connection;
	struct keel_hash_node by_qp_num; /* in its shared receive context, if it has one */
};

extern const struct keel_kind keel_msg_kind;

static inline struct keel_msg *keel_msg_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct keel_msg, ep);
}

/* What a data call returns when its queue takes nothing: it is full, or the state is wrong. */
static inline int keel_msg_queue_error(const struct keel_msg *msg, uint32_t limit)
{
	return limit ? -FI_EAGAIN : keel_connection_error(&msg->connection);
}

static inline struct keel_dp *keel_msg_dp(const struct keel_msg *msg)
{
	return &msg->ep.domain->poller.dp;
}

#endif
