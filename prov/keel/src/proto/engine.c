/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/engine.h"

#include <stdlib.h>
#include <string.h>

#include "proto/arrival.h"
#include "proto/atomic.h"
#include "proto/fetch.h"
#include "proto/offer.h"
#include "proto/rma.h"
#include "util/clock.h"
#include "util/log.h"

enum {
	BOUNCE_SLAB = 8,
	/* Each QP that is retiring has a marker in the CQ, for a moment. */
	MARKER_ENTRIES = 256,
	SHARED_CQ_ENTRIES = KEEL_ENGINE_DEPTH + KEEL_SRQ_MAX_BUFFERS + MARKER_ENTRIES,
};

/* Large enough to keep the wire full, and small enough that a message does not wait long. */
#define PART_SIZE KEEL_MIB
/* What another endpoint or domain releases is not announced. */
#define STARVED_RETRY (10 * KEEL_MILLISECOND)

static void retry_starved(struct keel_timer *timer)
{
	struct keel_engine *engine = keel_container_of(timer, struct keel_engine, starved_timer);

	keel_engine_relieve(engine);
	keel_poller_run_tasks(engine->poller);
}

void keel_engine_starve(struct keel_engine *engine, struct keel_task *task)
{
	if (keel_list_empty(&task->node))
		keel_list_append(&engine->starved, &task->node);
	if (!keel_timer_running(&engine->starved_timer))
		keel_timer_start(&engine->starved_timer, &engine->ep->domain->reactor,
				 STARVED_RETRY);
}

bool keel_engine_bounce_can_grow(const struct keel_engine *engine)
{
	return engine->bounce.count + BOUNCE_SLAB <= engine->bounce_limit;
}

struct keel_buffer *keel_engine_get_bounce(struct keel_engine *engine)
{
	struct keel_buffers *bounce = &engine->bounce;

	/* A registration that failed is too slow to try again for every message. */
	if (unlikely(!bounce->free) && keel_engine_bounce_can_grow(engine) &&
	    keel_buffers_grow(bounce, BOUNCE_SLAB))
		engine->bounce_limit = bounce->count;
	return keel_buffers_get(bounce);
}

int keel_engine_init(struct keel_engine *engine, struct keel_ep *ep, size_t queue_limit)
{
	struct keel_domain *domain = ep->domain;

	memset(engine, 0, sizeof(*engine));
	engine->ep = ep;
	engine->poller = &domain->poller;
	engine->pinner = &domain->pinner;
	engine->queue_limit = queue_limit;
	engine->eager_size = domain->settings.eager_size;
	engine->buffer_size = keel_max(engine->eager_size, KEEL_INJECT_SIZE);
	engine->express_wr.opcode = IBV_WR_SEND;
	engine->express_wr.sg_list = &engine->express_sge;
	engine->express_wr.num_sge = 1;
	keel_pool_init(&engine->txs, sizeof(struct keel_tx));
	keel_pool_init(&engine->rmas, sizeof(struct keel_rma));
	keel_pool_init(&engine->atomics, sizeof(struct keel_atomic));
	keel_pool_init(&engine->offers, sizeof(struct keel_offer));
	keel_pool_init(&engine->fetches, sizeof(struct keel_fetch));
	keel_buffers_init(&engine->bounce, &domain->nic,
			  sizeof(struct keel_header) + engine->buffer_size);
	keel_list_init(&engine->starved);
	keel_timer_init(&engine->starved_timer, retry_starved);
	if (keel_recv_queue_init(&engine->recv_queue) || keel_hash_init(&engine->links) ||
	    keel_hash_init(&engine->offers_by_id) || keel_hash_init(&engine->fetches_by_id))
		return -FI_ENOMEM;
	return 0;
}

void keel_engine_disable(struct keel_engine *engine)
{
	if (engine->hw_cq)
		keel_poller_release(engine->hw_cq, SHARED_CQ_ENTRIES);
	engine->hw_cq = NULL;
	keel_inbox_close(&engine->inbox);
	keel_buffers_destroy(&engine->bounce);
}

int keel_engine_enable(struct keel_engine *engine, uint8_t port)
{
	size_t wire_size = engine->bounce.buffer_size;
	struct ibv_port_attr attr;
	int ret = -abs(ibv_query_port(engine->poller->nic->context, port, &attr));

	if (ret)
		return ret;
	engine->port = port;
	engine->max_part = keel_min(PART_SIZE, attr.max_msg_sz);
	engine->bounce_limit = keel_min(engine->pinner->allowance / wire_size, KEEL_ENGINE_DEPTH);
	/* Some from the start, so that sends can always make headway. */
	ret = keel_buffers_grow(&engine->bounce, BOUNCE_SLAB);
	if (!ret)
		ret = keel_inbox_open(&engine->inbox, engine->pinner, wire_size,
				      keel_arrival_handle, engine);
	if (!ret && engine->inbox.srq)
		ret = keel_poller_reserve(engine->poller, SHARED_CQ_ENTRIES, &engine->hw_cq);
	return ret;
}

void keel_engine_destroy(struct keel_engine *engine)
{
	keel_timer_stop(&engine->starved_timer);
	keel_engine_disable(engine);
	keel_recv_queue_destroy(&engine->recv_queue);
	keel_hash_destroy(&engine->links);
	keel_hash_destroy(&engine->offers_by_id);
	keel_hash_destroy(&engine->fetches_by_id);
	keel_pool_destroy(&engine->txs);
	keel_pool_destroy(&engine->rmas);
	keel_pool_destroy(&engine->atomics);
	keel_pool_destroy(&engine->offers);
	keel_pool_destroy(&engine->fetches);
}
