/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The receiver's side of a rendezvous: it reads the sender's segments into a receive's buffer.
 * Where either side cannot register its buffer, the sender sends the bytes in packets.
 */
#ifndef KEEL_PROTO_RNDV_RECV_H
#define KEEL_PROTO_RNDV_RECV_H

#include "proto/slot.h"

/* Fills the slot and finishes it, now or later. */
void keel_rndv_recv_start(const struct keel_rts *rts, const struct keel_slot *slot,
			  const struct keel_envelope *envelope);
/* Tells the sender that its message will not be read. With no cause, the send still succeeds. */
void keel_rndv_discard(const struct keel_rts *rts, int cause);

keel_packet_handler_fn keel_rndv_handle_seg_rsp;
keel_packet_handler_fn keel_rndv_handle_seg_data;
/* The same for a body that lies elsewhere. */
bool keel_rndv_take_seg_data(struct keel_remote *remote, const struct keel_header *header,
			     const void *body, size_t len);

/* A buffer of keel's that holds a whole message, in place of a receive. */
struct keel_rndv_sink {
	void *bytes;
	void (*done)(struct keel_rndv_sink *sink, int cause);
};

/* For an RTS that has just come. False, with nothing done, without memory. */
bool keel_rndv_recv_into(const struct keel_rts *rts, struct keel_rndv_sink *sink);

#endif
