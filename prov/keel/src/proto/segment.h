/* SPDX-License-Identifier: BSD-2-Clause */
/* A receiver's hold on one segment of a sender's buffer, through one link. */
#ifndef KEEL_PROTO_SEGMENT_H
#define KEEL_PROTO_SEGMENT_H

#include "proto/xfer.h"

struct keel_segment {
	uint64_t send_id;
	size_t start, end; /* in the message; equal while there is no segment */
	uint32_t window;   /* its rkey, if the next packet is to invalidate it; or 0 */
};

/* Takes the segment at `start` from RTS or SEG_RSP, and has `xfer` read from it. */
static inline void keel_segment_open(struct keel_segment *segment, struct keel_xfer *xfer,
				     size_t start, const struct keel_rndv *body, bool is_window)
{
	segment->start = start;
	segment->end = start + body->len;
	segment->window = is_window ? body->rkey : 0;
	xfer->remote[0] = (struct fi_rma_iov){ body->addr - start, segment->end, body->rkey };
}

static inline bool keel_segment_covers(const struct keel_segment *segment, size_t offset)
{
	return offset >= segment->start && offset < segment->end;
}

/* For a connection that has ended. */
static inline void keel_segment_forget(struct keel_segment *segment)
{
	segment->end = segment->start;
	segment->window = 0;
}

/* Gives the segment up, and asks for the `len` bytes at `position`. The answer names `op`. */
void keel_segment_request(struct keel_segment *segment, struct keel_op *op, size_t position,
			  size_t len, bool copy);
/* `bytes_read` is for a lane, and otherwise NULL. */
void keel_segment_send_fin(const struct keel_segment *segment, struct keel_remote *remote,
			   uint8_t flags, const uint64_t *bytes_read, unsigned int tx_flags);

#endif
