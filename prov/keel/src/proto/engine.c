/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/engine.h"

#include <stdlib.h>
#include <string.h>

#include "proto/atomic.h"
#include "proto/fetch.h"
#include "proto/offer.h"
#include "proto/offering.h"
#include "proto/rma.h"
#include "proto/srx.h"
#include "util/clock.h"

/*
 * What one transfer has in flight. That is 20 us of a 400 Gb/s link, several round trips, and it is
 * all that a small message has to wait behind.
 */
#define CHUNK_SIZE KEEL_MIB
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

static int add_lane(struct keel_engine *engine, struct keel_reg_ctx *reg_ctx,
		    struct keel_lane **added)
{
	struct keel_lane *lane = malloc(sizeof(*lane));
	int ret = lane ? keel_lane_open(lane, engine, reg_ctx) : -FI_ENOMEM;

	if (ret) {
		free(lane);
		return ret;
	}
	lane->next = engine->home.next;
	engine->home.next = lane;
	*added = lane;
	return 0;
}

int keel_engine_get_lane(struct keel_engine *engine, struct keel_reg_ctx *reg_ctx,
			 struct keel_lane **lane)
{
	struct keel_lane *spare = engine->home.next;
	int ret = keel_nic_open(reg_ctx->nic);

	if (ret)
		return ret;
	while (spare && spare->reg_ctx != reg_ctx)
		spare = spare->next;
	*lane = reg_ctx == engine->reg_ctx ? &engine->home : spare;
	return reg_ctx == engine->reg_ctx || spare ? 0 : add_lane(engine, reg_ctx, lane);
}

void keel_engine_close_idle_lanes(struct keel_engine *engine)
{
	for (struct keel_lane **slot = &engine->home.next, *lane; (lane = *slot);) {
		if (lane->users) {
			slot = &lane->next;
			continue;
		}
		*slot = lane->next;
		keel_lane_close(lane);
		free(lane);
	}
}

/*
 * Up to the default, copying is quicker than a rendezvous (docs/performance.md). That is not worth
 * larger buffers for each peer, nor fewer shared ones.
 */
static size_t choose_eager_size(const struct keel_domain *domain)
{
	const struct keel_settings *settings = &domain->settings;

	if (keel_setting_is_given(settings, &settings->eager_size) ||
	    keel_inbox_can_afford(&domain->reg_ctx, settings->eager_size))
		return settings->eager_size;
	return KEEL_INJECT_SIZE;
}

int keel_engine_init(struct keel_engine *engine, struct keel_ep *ep, const struct fi_info *info)
{
	struct keel_domain *domain = ep->domain;

	memset(engine, 0, sizeof(*engine));
	engine->ep = ep;
	engine->poller = &domain->poller;
	engine->reg_ctx = &domain->reg_ctx;
	engine->queue = &engine->recv_queue;
	engine->queue_limit =
		info->tx_attr && info->tx_attr->size ? info->tx_attr->size : KEEL_DEFAULT_TX_SIZE;
	engine->eager_size = choose_eager_size(domain);
	engine->buffer_size = keel_max(engine->eager_size, KEEL_INJECT_SIZE);
	engine->express_wr.opcode = IBV_WR_SEND;
	engine->express_wr.sg_list = &engine->express_sge;
	engine->express_wr.num_sge = 1;
	keel_pool_init(&engine->txs, sizeof(struct keel_tx));
	keel_pool_init(&engine->rmas, sizeof(struct keel_rma));
	keel_pool_init(&engine->atomics, sizeof(struct keel_atomic));
	keel_pool_init(&engine->offers, sizeof(struct keel_offer));
	keel_pool_init(&engine->fetches, sizeof(struct keel_fetch));
	keel_list_init(&engine->starved);
	keel_timer_init(&engine->starved_timer, retry_starved);
	if (keel_recv_queue_init(&engine->recv_queue, ep) ||
	    keel_hash_init(&engine->offers_by_id) || keel_hash_init(&engine->fetches_by_id))
		return -FI_ENOMEM;
	return 0;
}

void keel_engine_disable(struct keel_engine *engine)
{
	if (engine->queue != &engine->recv_queue)
		keel_recv_queue_withdraw(engine);
	keel_engine_close_idle_lanes(engine);
	keel_lane_close(&engine->home);
}

int keel_engine_enable(struct keel_engine *engine, uint8_t port)
{
	struct ibv_port_attr attr;
	int ret = -abs(ibv_query_port(engine->poller->nic->context, port, &attr));

	if (ret)
		return ret;
	engine->chunk_size = keel_min(CHUNK_SIZE, attr.max_msg_sz);
	if (engine->ep->shared_rx)
		keel_recv_queue_share(keel_srx_queue_for(engine), engine);
	return keel_lane_open(&engine->home, engine, engine->reg_ctx);
}

void keel_engine_destroy(struct keel_engine *engine)
{
	keel_timer_stop(&engine->starved_timer);
	keel_engine_disable(engine);
	keel_recv_queue_destroy(&engine->recv_queue);
	keel_hash_destroy(&engine->offers_by_id);
	keel_hash_destroy(&engine->fetches_by_id);
	keel_pool_destroy(&engine->txs);
	keel_pool_destroy(&engine->rmas);
	keel_pool_destroy(&engine->atomics);
	keel_pool_destroy(&engine->offers);
	keel_pool_destroy(&engine->fetches);
}
