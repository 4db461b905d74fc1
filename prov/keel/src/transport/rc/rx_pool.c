/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/rc/rx_pool.h"

#include <stdlib.h>

#include "core/domain.h"
#include "nic/datapath.h"
#include "util/log.h"

enum {
	/* Until the first QP; they are what is left if the application takes all locked memory. */
	FIRST_BUFFERS = 16,
	FEWEST_BUFFERS = 8,
	/* What a peer can have in flight, and two batches. Each further peer adds one buffer. */
	BUFFERS_FOR_ONE_PEER = 96,
	PEERS_PER_SLAB = 16,
	/* An SRQ that runs low may grow by so many more. */
	BUFFERS_FOR_BURSTS = 384,
	/* Buffers are small unless so many large ones fit the allowance. */
	USUAL_BUFFERS = 128,
	/* 32 MiB of buffers, as in UCX. Drivers round up to a power of two, and keep one slot. */
	MOST_SLOTS = 2047,
	/* A repost is one doorbell for so many buffers, if that leaves five sixths posted. */
	LONGEST_BATCH = 16,
	BATCHES = 6,
	/* Room for buffers that replace lost ones, should those turn up after all. */
	SPARE_SLOTS = 32,
	SMALL_RING = KEEL_RING_MAX_BUFFERS / 2,
	/* Rings are small unless this many large ones fit the allowance. */
	RINGS_PLANNED = 256,
};

static void post_batch(struct keel_rx_pool *pool)
{
	struct ibv_recv_wr *bad_wr = NULL;

	*pool->to_repost_end = NULL;
	pool->post_at = pool->next_serial + pool->batch - 1;
	if (pool->to_repost && keel_dp_post_srq_recv(pool->srq, pool->to_repost, &bad_wr) &&
	    bad_wr) {
		/* They are tried again with the next buffer that is read. */
		pool->to_repost = bad_wr;
		pool->post_at = pool->next_serial;
		return;
	}
	pool->to_repost = NULL;
	pool->to_repost_end = &pool->to_repost;
}

void keel_rx_pool_recycle(struct keel_rx_pool *pool, struct keel_buffer *buffer)
{
	if (keel_rx_pool_try_recycle(pool, buffer))
		return;
	pool->last_filled = buffer->serial;
	keel_rx_pool_add(pool, buffer);
	post_batch(pool);
}

static struct keel_buffer *take_buffer(struct keel_rx_pool *pool, size_t wanted)
{
	struct keel_buffer *buffer;

	if (!pool->buffers.free)
		keel_buffers_grow(&pool->buffers, wanted);
	buffer = keel_buffers_get(&pool->buffers);
	if (buffer) {
		buffer->work = pool->work;
		buffer->owner = pool->owner;
	}
	return buffer;
}

/* Returns how many it could add. post_batch() must follow. */
static uint32_t add_buffers(struct keel_rx_pool *pool, uint32_t count)
{
	struct keel_buffer *buffer;
	uint32_t added = 0;

	while (added < count && (buffer = take_buffer(pool, count - added))) {
		keel_rx_pool_add(pool, buffer);
		added++;
	}
	return added;
}

/* How many of `count` further buffers the CQ has room for. */
static uint32_t reserve_cq_entries(struct keel_rx_pool *pool, uint32_t count)
{
	uint32_t room = KEEL_SRQ_CQ_ENTRIES + pool->cq_entries - SPARE_SLOTS - pool->target;

	if (count <= room)
		return count;
	if (!keel_poller_extend(pool->hw_cq, count - room))
		return room;
	pool->cq_entries += count - room;
	return count;
}

/* Returns whether it has added any. Others may have used the locked-memory limit up. */
static bool grow_towards(struct keel_rx_pool *pool, uint32_t target)
{
	uint32_t count = keel_min(keel_max(target, pool->target), pool->limit) - pool->target;
	uint32_t added;

	count = reserve_cq_entries(pool, count);
	while (!(added = add_buffers(pool, count)) && count >= 2 * FEWEST_BUFFERS)
		count /= 2;
	if (!added)
		return false;
	pool->target += added;
	pool->batch = keel_min(pool->target / BATCHES, LONGEST_BATCH);
	post_batch(pool);
	return true;
}

static uint32_t most_for_bursts(const struct keel_rx_pool *pool)
{
	return keel_min(pool->for_peers + BUFFERS_FOR_BURSTS, pool->limit);
}

/* On a device without the limit event, the SRQ grows only with its QPs. */
static void arm_srq_limit(struct keel_rx_pool *pool)
{
	struct ibv_srq_attr attr = { .srq_limit = pool->target / 8 };

	ibv_modify_srq(pool->srq->verbs, &attr, IBV_SRQ_LIMIT);
}

static void stop_rearming(struct keel_rx_pool *pool)
{
	keel_timer_stop(&pool->rearm);
	if (pool->urgent)
		keel_auto_progress_end_urgent(keel_auto_progress_of(pool->hw_cq->poller),
					      &pool->urgent);
}

static void rearm(struct keel_timer *timer)
{
	struct keel_rx_pool *pool = keel_container_of(timer, struct keel_rx_pool, rearm);

	arm_srq_limit(pool);
	stop_rearming(pool);
}

/*
 * An empty SRQ stops every peer, even one with a solicited packet. A flood would raise the event
 * again and again, so for the next second a full-grown pool counts as urgent work instead.
 */
static void handle_srq_limit(struct keel_async_sink *sink, enum ibv_event_type type)
{
	struct keel_rx_pool *pool = keel_container_of(sink, struct keel_rx_pool, sink);
	struct keel_poller *poller = pool->hw_cq->poller;

	if (grow_towards(pool, keel_min(2 * pool->target, most_for_bursts(pool)))) {
		arm_srq_limit(pool);
		return;
	}
	keel_auto_progress_begin_urgent(keel_auto_progress_of(poller), &pool->urgent);
	keel_timer_start_aligned(&pool->rearm, poller->nic->reactor, KEEL_SECOND);
}

static void grow_for_peers(struct keel_rx_pool *pool, size_t qps)
{
	size_t wanted = BUFFERS_FOR_ONE_PEER + (qps - 1) / PEERS_PER_SLAB * PEERS_PER_SLAB;

	if (wanted <= pool->for_peers)
		return;
	pool->for_peers = wanted;
	grow_towards(pool, wanted);
	arm_srq_limit(pool);
}

static bool can_use_srq(const struct keel_nic *nic)
{
	return !keel_nic_has_quirk(nic, KEEL_QUIRK_NO_SRQ | KEEL_QUIRK_NO_RNR);
}

bool keel_rx_pool_can_afford(const struct keel_reg_ctx *reg_ctx, size_t buffer_size)
{
	return can_use_srq(reg_ctx->nic) && reg_ctx->allowance / buffer_size >= USUAL_BUFFERS;
}

static void create_srq(struct keel_rx_pool *pool, struct keel_nic *nic, size_t affordable)
{
	size_t slots =
		keel_min(keel_min(keel_max(affordable, FEWEST_BUFFERS) + SPARE_SLOTS, MOST_SLOTS),
			 nic->caps.attr.max_srq_wr);
	struct ibv_srq_init_attr attr = {
		.srq_context = &pool->sink,
		.attr = { .max_wr = slots, .max_sge = 1 },
	};

	if (!can_use_srq(nic) || slots < FEWEST_BUFFERS + SPARE_SLOTS)
		return;
	pool->limit = slots - SPARE_SLOTS;
	pool->srq = keel_hw_srq_create(nic, &attr);
	if (!pool->srq)
		keel_info(EP_CTRL, "%s: no shared receive queue (%s), so each peer gets a ring",
			  nic->caps.name, fi_strerror(-keel_errno()));
}

int keel_rx_pool_open(struct keel_rx_pool *pool, const struct keel_reg_ctx *reg_ctx,
		      size_t buffer_size, bool rings, struct keel_work work, void *owner)
{
	size_t affordable = reg_ctx->allowance / buffer_size;

	*pool = (struct keel_rx_pool){
		.sink.event = handle_srq_limit, .work = work, .owner = owner, .last_filled = -1
	};
	pool->to_repost_end = &pool->to_repost;
	keel_timer_init(&pool->rearm, rearm);
	keel_buffers_init(&pool->buffers, reg_ctx->nic, buffer_size);
	if (!rings)
		create_srq(pool, reg_ctx->nic, affordable);
	if (!pool->srq) {
		pool->ring_size = affordable / RINGS_PLANNED < KEEL_RING_MAX_BUFFERS
					  ? SMALL_RING
					  : KEEL_RING_MAX_BUFFERS;
		return 0;
	}
	if (!grow_towards(pool, FIRST_BUFFERS))
		return -FI_ENOMEM;
	return pool->to_repost ? -FI_EIO : 0;
}

void keel_rx_pool_close(struct keel_rx_pool *pool)
{
	stop_rearming(pool);
	keel_hw_srq_destroy(pool->srq);
	if (pool->cq_entries)
		keel_poller_release(pool->hw_cq, pool->cq_entries);
	keel_buffers_destroy(&pool->buffers);
}

int keel_rx_ring_repost(struct keel_qp *qp, struct keel_buffer *buffer)
{
	buffer->wr.next = NULL;
	return -abs(keel_dp_post_recv(qp, &buffer->wr));
}

int keel_rx_pool_attach(struct keel_rx_pool *pool, struct keel_qp *qp, size_t qps,
			struct keel_rx_ring **ring)
{
	int ret = 0;

	if (pool->srq) {
		grow_for_peers(pool, qps);
		return 0;
	}
	*ring = calloc(1, sizeof(**ring));
	if (!*ring)
		return -FI_ENOMEM;
	for (uint32_t i = 0; i < pool->ring_size && !ret; i++) {
		struct keel_buffer *buffer = take_buffer(pool, pool->ring_size);

		(*ring)->buffer[i] = buffer;
		ret = buffer ? keel_rx_ring_repost(qp, buffer) : -FI_ENOMEM;
	}
	return ret;
}

/*
 * rxe never completes a buffer that a QP was filling when it failed. Buffers are taken in order,
 * so the serials tell how many are really left, once a later one has been filled.
 */
static void replace_lost_buffers(struct keel_rx_pool *pool)
{
	uint32_t left = pool->next_serial - pool->last_filled - 1;

	if (left >= pool->target)
		return;
	add_buffers(pool, pool->target - left);
	post_batch(pool);
}

void keel_rx_pool_detach(struct keel_rx_pool *pool, struct keel_rx_ring **ring)
{
	if (pool->srq)
		replace_lost_buffers(pool);
	if (!*ring)
		return;
	for (uint32_t i = 0; i < pool->ring_size && (*ring)->buffer[i]; i++)
		keel_buffers_put(&pool->buffers, (*ring)->buffer[i]);
	free(*ring);
	*ring = NULL;
}
