/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bare FI_EP_MSG: one RC QP, with no header and no protocol of keel's. The caller's registered
 * buffers go straight to the adapter. The worker's lock protects all of this state.
 */
#ifndef KEEL_MSG_EP_H
#define KEEL_MSG_EP_H

#include "core/kind.h"
#include "mem/buffers.h"
#include "msg/connection.h"
#include "nic/datapath.h"
#include "util/iov.h"

/* An inject that is not inline is copied to a bounce buffer, so this holds for every device. */
#define KEEL_MSG_INJECT_SIZE 256
#define KEEL_MSG_LARGEST_INJECT 4096 /* on request */

#define KEEL_MSG_REMOTE_LEVELS (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

/* Beyond the depth: a remote vector's further segments, a read behind it, and a read at close. */
#define KEEL_MSG_SPARE_SLOTS (KEEL_IOV_LIMIT + 1)

/* One slot of the send ring. The alignment makes it 256 bytes, so that indexing is one shift. */
struct keel_msg_send {
	_Alignas(max_align_t) struct keel_work work;
	struct keel_msg *msg;
	void *context;
	uint64_t flags;			    /* the operation's, or KEEL_MSG_UNREPORTED */
	struct keel_buffer *bounce;	    /* or NULL */
	void *result;			    /* where an atomic's old value is copied, or NULL */
	bool bad_key;			    /* a placeholder for an operation that is to fail */
	uint8_t failure;		    /* paced queue: the status with which it has failed */
	struct ibv_send_wr wr;		    /* `sg_list` is the slot's own for good */
	struct ibv_sge sge[KEEL_IOV_LIMIT]; /* unless the endpoint takes more */
};

struct keel_msg_recv {
	void *context;
	uint64_t flags;
};

/* send_queue.[ch] owns it. Work completes in order, so positions only grow, and wrap. */
struct keel_msg_tx {
	uint32_t accepted, posted, finished; /* the next position to reach each state */
	uint32_t limit;			     /* `window` while connected, else 0 */
	uint32_t mask;			     /* the ring's size less 1 */
	uint32_t signal_at;		     /* signal when `accepted` reaches this */
	uint32_t signal_interval;	     /* the most slots between two completions */
	uint32_t fast_until;	   /* injects before this position may take the fast path */
	uint32_t cleanup_until;	   /* later slots need no action on success */
	size_t fast_size;	   /* the longest inject on the fast path */
	uint32_t depth, window;	   /* the most that is accepted; that is with the adapter */
	unsigned int buffer_flags; /* send flags for a request that is not inline */
	int earlier_cause;	   /* of a failed slot whose operation has further slots */
	bool refusal_is_due;	   /* a message has been blamed for the next one-sided operation */
	/*
	 * The adapter completes later work before a read, or cannot fence. So every read is
	 * signalled, completions are put back in order, and fenced work is not posted until the
	 * reads have completed. A slot keeps IBV_SEND_SIGNALED until it has succeeded.
	 */
	bool paced;
	uint32_t reads_in_flight; /* paced queue only */
	uint32_t completed_until; /* paced queue: the position after the newest success */
	struct keel_msg_send *ring;
	struct ibv_sge *more_sges;  /* for all slots, or NULL */
	struct keel_buffers bounce; /* for injects that are not inline, and atomics' results */
	struct keel_task doorbell;  /* posts what FI_MORE or pacing has deferred */
};

/* recv.c owns it, but for `limit`, which ep.c sets. */
struct keel_msg_rx {
	struct keel_work work;	   /* one for all: receives complete in order */
	uint32_t posted, finished; /* the next position to reach each state */
	uint32_t limit;		   /* `depth` while receives may be posted, else 0 */
	uint32_t mask;		   /* the ring's size less 1 */
	uint32_t depth;
	struct keel_msg_recv *ring;
	struct ibv_recv_wr wr; /* reused for every post */
	struct ibv_sge sge[KEEL_MOST_SGES];
};

struct keel_msg {
	struct keel_ep ep;
	struct keel_qp qp;
	struct keel_msg_tx tx;
	struct keel_msg_rx rx;
	unsigned int fence;  /* send.c: IBV_SEND_FENCE after any atomic, which a write could pass */
	size_t max_msg_size; /* the port's; set by fi_enable() */
	struct keel_call_limits limits;
	struct keel_hw_cq *hw_cq;
	struct keel_connection connection;
	struct keel_hash_node by_qp_num; /* srq.c: in the shared receive context, if any */
};

extern const struct keel_kind keel_msg_kind;

static inline struct keel_msg *keel_msg_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct keel_msg, ep);
}

/* What a data call returns when its queue is full, or is not accepting work. */
static inline int keel_msg_queue_error(const struct keel_msg *msg, uint32_t limit)
{
	return limit ? -FI_EAGAIN : keel_connection_error(&msg->connection);
}

#endif
