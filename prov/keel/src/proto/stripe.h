/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Striping: a large transfer's bytes are shared among the lanes to its peer. Each lane takes the
 * next fragment when it has room, and gives back what it cannot move. The transfer itself takes
 * ranges on the primary channel for as long as no lane is at work, so no lane has to succeed.
 */
#ifndef KEEL_PROTO_STRIPE_H
#define KEEL_PROTO_STRIPE_H

#include "proto/xfer.h"

/* Below this, a second rail gains less than the round trip for its key costs. */
#define KEEL_STRIPE_MIN (512 * KEEL_KIB)

struct keel_stripe;

struct keel_stripe_attr {
	struct keel_xfer *xfer; /* the whole transfer, whose vectors and pins the lanes use */
	size_t start, end;
	uint64_t send_id; /* of a rendezvous */
	/* Lanes wait for a first range on the primary channel, which follows all earlier work. */
	bool barrier;
	/* Ends KEEL_STRIPE_WAIT. It may only schedule the next call of keel_stripe_next(). */
	void (*wake)(struct keel_xfer *xfer);
};

enum keel_stripe_step {
	KEEL_STRIPE_MOVE, /* the range on the primary channel, and then ask again */
	KEEL_STRIPE_WAIT,
	KEEL_STRIPE_DONE, /* no lane touches the buffer any more */
};

/* NULL if the transfer is to stay on the primary channel. */
struct keel_stripe *keel_stripe_start(const struct keel_stripe_attr *attr);
/*
 * For a transfer that has nothing under way on the primary channel. `cause` fails it. The range is
 * set only for KEEL_STRIPE_MOVE.
 */
enum keel_stripe_step keel_stripe_next(struct keel_stripe *stripe, int cause, size_t *start,
				       size_t *end);
/* Whether no lane has a fragment of it. */
bool keel_stripe_is_idle(const struct keel_stripe *stripe);
/* Frees it, and returns its first failure. Before it is done, that ends the lanes that it is on. */
int keel_stripe_end(struct keel_stripe *stripe);

keel_packet_handler_fn keel_stripe_handle_seg_rsp;

#endif
