/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The protocol's state for one endpoint: what its links share. Everything in proto/ runs inside
 * the domain's gate.
 */
#ifndef KEEL_PROTO_ENGINE_H
#define KEEL_PROTO_ENGINE_H

#include "core/ep.h"
#include "proto/lane.h"
#include "proto/recv_queue.h"

struct keel_engine {
	struct keel_ep *ep;
	struct keel_poller *poller;
	struct keel_reg_ctx *reg_ctx; /* the domain's own, which keeps the totals */
	uint32_t in_flight;
	struct keel_pool txs;
	/* Filled in but for a few fields, for a lone inline message. */
	struct ibv_send_wr express_wr;
	struct ibv_sge express_sge;
	struct ibv_send_wr *refused_wr; /* for the driver; on the stack it would cost a frame */
	/* Its own stays empty while it uses a shared one, which keeps the express ways out. */
	struct keel_recv_queue recv_queue;
	struct keel_recv_queue *queue;
	struct keel_list sharing;
	bool stranded;	       /* all of its adapters have failed */
	bool wants_rings;      /* in place of an SRQ, because it has one link */
	struct keel_lane home; /* it leads the list of lanes */

	size_t eager_size;  /* the longest payload that this endpoint would send eagerly */
	size_t buffer_size; /* the longest that it takes */
	size_t chunk_size;  /* bytes that one transfer has in flight */
	size_t queue_limit; /* unposted work for one link, before callers are told to try again */
	uint64_t replayed;  /* work requests */

	struct keel_pool rmas, offers, fetches, atomics;
	struct keel_hash offers_by_id, fetches_by_id;
	uint64_t next_id;

	struct keel_list starved; /* tasks that lack a buffer, a queue slot or pinned memory */
	struct keel_timer starved_timer;
};

/* Allocates no device resource. After it, even after a failure, keel_engine_destroy() is due. */
int keel_engine_init(struct keel_engine *engine, struct keel_ep *ep, const struct fi_info *info);
/* Takes the device's resources. After a failure, keel_engine_disable() lets it be tried again. */
int keel_engine_enable(struct keel_engine *engine, uint8_t port);
void keel_engine_disable(struct keel_engine *engine);
/* Its links must be destroyed. */
void keel_engine_destroy(struct keel_engine *engine);

/* The lane on the reg_ctx's adapter, which is opened if need be. */
int keel_engine_get_lane(struct keel_engine *engine, struct keel_reg_ctx *reg_ctx,
			 struct keel_lane **lane);
/* Gives back the memory of spare lanes that no link is on, and spares the poll their CQs. */
void keel_engine_close_idle_lanes(struct keel_engine *engine);

/* Runs the task when something has been released, here or elsewhere in the process. */
void keel_engine_starve(struct keel_engine *engine, struct keel_task *task);

/* Says that something has been released. */
static inline void keel_engine_relieve(struct keel_engine *engine)
{
	if (unlikely(!keel_list_empty(&engine->starved)))
		keel_poller_schedule_all(engine->poller, &engine->starved);
}

static inline void keel_engine_count_copy(struct keel_engine *engine, size_t len)
{
	engine->reg_ctx->totals.bytes_copied += len;
}

static inline void keel_engine_count_zero_copy(struct keel_engine *engine, size_t len)
{
	engine->reg_ctx->totals.bytes_zero_copy += len;
}

#endif
