/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint keeps on one adapter: buffers to receive into and to send from, and room in a
 * CQ. A link is on one lane at a time. Callers are inside the domain's gate.
 */
#ifndef KEEL_PROTO_LANE_H
#define KEEL_PROTO_LANE_H

#include "proto/inbox.h"
#include "proto/shortcuts.h"
#include "util/hash.h"

/* Work requests that all of an endpoint's links may have posted. It bounds the CQ's size. */
#define KEEL_ENGINE_DEPTH 1024

struct keel_engine;

struct keel_lane {
	struct keel_engine *engine;
	struct keel_hash links; /* by QP number */
	struct keel_inbox inbox;

	struct keel_reg_ctx *reg_ctx;
	struct keel_hw_cq *hw_cq; /* NULL with rings: then each link reserves its own entries */
	struct keel_buffers bounce;
	size_t bounce_limit;
	/* Posted with no signalled work behind them, at most: express sends do not reset it. */
	size_t bounce_lingering;
	size_t users; /* links that are on it, if it is a spare */
	struct keel_lane *next;
	struct keel_shortcuts shortcuts; /* to links that have been heard from, with an SRQ */
};

/* On the reg_ctx's adapter, which is open. Closing one that is zeroed or closed does nothing. */
int keel_lane_open(struct keel_lane *lane, struct keel_engine *engine,
		   struct keel_reg_ctx *reg_ctx);
void keel_lane_close(struct keel_lane *lane);

/* A free bounce buffer, or NULL. */
struct keel_buffer *keel_lane_get_bounce(struct keel_lane *lane);
bool keel_lane_bounce_can_grow(const struct keel_lane *lane);

static inline void keel_lane_put_bounce(struct keel_buffer *buffer)
{
	struct keel_lane *lane = buffer->owner;

	keel_buffers_put(&lane->bounce, buffer);
}

#endif
