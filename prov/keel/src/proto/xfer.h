/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An RDMA write or read of any size, between two vectors. It makes fragments as they can be posted,
 * so only a few are registered at a time. After a fault it makes the unfinished ones again.
 */
#ifndef KEEL_PROTO_XFER_H
#define KEEL_PROTO_XFER_H

#include <rdma/fi_rma.h>

#include "proto/op.h"
#include "util/iov.h"

struct keel_xfer {
	struct keel_op op;
	/* The owner fills these in. */
	void (*done)(struct keel_xfer *xfer); /* nothing of it is queued or posted any more */
	const struct iovec *local;
	void *const *desc; /* one for each element of `local` */
	size_t local_count;
	struct keel_pins pins; /* zeroed; the owner releases them before it reports the transfer */
	struct fi_rma_iov remote[KEEL_IOV_LIMIT]; /* none is empty, unless the transfer is */
	/* RMA only: the regions that translation first found, or 0. The rest must go there too. */
	uint32_t serial[KEEL_IOV_LIMIT];
	bool read;
	bool is_rndv;	  /* so its keys are the present connection's rkeys, and end with it */
	bool needs_flush; /* a write is done only when the target's CPU can see it */

	bool use_bounce;  /* in place of registering the local buffer */
	bool has_stalled; /* so a device has yet to be flushed; the owner starts it as false */
	bool is_part;	  /* it is in a struct keel_xfer_part */
	bool all_posted;  /* even an empty transfer has one fragment, so that it reaches the peer */
	size_t offset, end;  /* the bytes that are yet to be posted, in both vectors */
	unsigned int posted; /* fragments and packets that the link has */
	int cause;	     /* the first failure, after which no more is posted */
};

/*
 * Moves some ranges of another transfer, on a lane. Its owner sets `offset` and `end` before each
 * post, and `done` is not called. What cannot be registered fails it.
 */
struct keel_xfer_part {
	struct keel_xfer xfer;
	struct keel_pins *pins; /* of the whole transfer; NULL once that has ended */
	/* For each fragment. The bytes from `start` to `end` are the ones that it has not moved. */
	void (*frag_ended)(struct keel_xfer_part *part, size_t start, size_t end, int cause);
};

/*
 * Sets the bytes to move. An RMA transfer that fits a bounce buffer, or cannot be registered, is
 * copied. A rendezvous fails instead, with KEEL_CAUSE_PIN_LIMIT or KEEL_CAUSE_BAD_BUFFER.
 */
void keel_xfer_init(struct keel_xfer *xfer, size_t offset, size_t end);

/* For a `progress` callback: posts the next fragment, or fails the transfer. False to wait. */
bool keel_xfer_post(struct keel_xfer *xfer);
/* For a read that is not queued: posts a fragment at once, if it can. False if more is left. */
bool keel_xfer_try_now(struct keel_xfer *xfer);
/* Posts a packet that the transfer then waits for, like a fragment. It has keel_xfer_packet_ops. */
bool keel_xfer_post_packet(struct keel_xfer *xfer, struct keel_packet *packet);
extern const struct keel_tx_ops keel_xfer_packet_ops;
/* Leaves the pending queue, and calls `done` if nothing is posted. That may free it. */
void keel_xfer_dequeue_and_finish(struct keel_xfer *xfer);

/* For one that has stalled: flushes its vector. Returns as keel_stall(), which takes the rest. */
int keel_xfer_flush(struct keel_xfer *xfer, struct keel_task *task, uint64_t *since);

/* The bytes of fragments that the adapter has yet to complete: of one transfer, or of all. */
size_t keel_xfer_in_flight(const struct keel_link *link, const struct keel_xfer *xfer);

/* Whether it has to wait for one of its own fragments. One is on the wire, and one behind it. */
static inline bool keel_xfer_is_busy(const struct keel_xfer *xfer)
{
	return xfer->posted >= 2 && xfer->end > KEEL_INJECT_SIZE;
}

static inline bool keel_xfer_has_more(const struct keel_xfer *xfer)
{
	return !xfer->all_posted && !xfer->cause;
}

static inline struct keel_xfer *keel_xfer_of(struct keel_op *op)
{
	return keel_container_of(op, struct keel_xfer, op);
}

#endif
