/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/lane.h"

#include "proto/arrival.h"
#include "proto/engine.h"
#include "proto/wire.h"

enum {
	BOUNCE_SLAB = 8,
	/* Each QP that is retiring has a marker in the CQ, for a moment. */
	MARKER_ENTRIES = 256,
	SHARED_CQ_ENTRIES = KEEL_ENGINE_DEPTH + KEEL_SRQ_MAX_BUFFERS + MARKER_ENTRIES,
};

bool keel_lane_bounce_can_grow(const struct keel_lane *lane)
{
	return lane->bounce.count + BOUNCE_SLAB <= lane->bounce_limit;
}

struct keel_buffer *keel_lane_get_bounce(struct keel_lane *lane)
{
	struct keel_buffers *bounce = &lane->bounce;
	struct keel_buffer *buffer;

	/* A registration that failed is too slow to try again for every message. */
	if (unlikely(!bounce->free) && keel_lane_bounce_can_grow(lane) &&
	    keel_buffers_grow(bounce, BOUNCE_SLAB))
		lane->bounce_limit = bounce->count;
	buffer = keel_buffers_get(bounce);
	if (buffer)
		buffer->owner = lane;
	return buffer;
}

int keel_lane_open(struct keel_lane *lane, struct keel_engine *engine, struct keel_reg_ctx *reg_ctx)
{
	size_t wire_size =
		keel_round_up(sizeof(struct keel_header) + engine->buffer_size, KEEL_CACHE_LINE);
	int ret;

	*lane = (struct keel_lane){
		.engine = engine,
		.reg_ctx = reg_ctx,
		.bounce_limit = keel_min(reg_ctx->allowance / wire_size, KEEL_ENGINE_DEPTH),
	};
	keel_buffers_init(&lane->bounce, reg_ctx->nic, wire_size);
	ret = keel_hash_init(&lane->links);
	/* Some from the start, so that sends can always make headway. */
	if (!ret)
		ret = keel_buffers_grow(&lane->bounce, BOUNCE_SLAB);
	if (!ret)
		ret = keel_inbox_open(&lane->inbox, reg_ctx, wire_size, engine->wants_rings,
				      keel_arrival_handle, lane);
	if (!ret && lane->inbox.srq)
		ret = keel_poller_reserve(engine->poller, reg_ctx->nic, SHARED_CQ_ENTRIES,
					  &lane->hw_cq);
	if (ret)
		keel_lane_close(lane);
	return ret;
}

void keel_lane_close(struct keel_lane *lane)
{
	if (lane->hw_cq)
		keel_poller_release(lane->hw_cq, SHARED_CQ_ENTRIES);
	keel_inbox_close(&lane->inbox);
	keel_buffers_destroy(&lane->bounce);
	keel_hash_destroy(&lane->links);
	*lane = (struct keel_lane){ 0 };
}
