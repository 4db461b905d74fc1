/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/rc/iface.h"

#include <stdlib.h>

#include "nic/cause.h"
#include "nic/dp_choice.h"
#include "transport/rc/channel.h"
#include "util/clock.h"

/* A peer that is running frees a bounce buffer within a round trip. */
#define LONGEST_DRY_SPELL (20 * KEEL_MILLISECOND)
/* rxe sets the kernel's bit for an invalidation, which in verbs means something else on UD. */
#define INVALIDATED (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)

enum {
	BOUNCE_SLAB = 8,
	MAX_BOUNCE_UNSIGNALED = 2 * KEEL_RC_SIGNAL_INTERVAL,
	/* Each QP that is draining has one more entry in the CQ, for a moment. */
	DRAIN_ENTRIES = 256,
	SHARED_CQ_ENTRIES = KEEL_IFACE_DEPTH + KEEL_SRQ_CQ_ENTRIES + DRAIN_ENTRIES,
};

bool keel_rc_iface_lends_no_bounce(const struct keel_rc_iface *iface)
{
	return iface->bounce_unsignaled >= keel_min(MAX_BOUNCE_UNSIGNALED, iface->bounce_limit / 4);
}

/* Peers that have stopped can hold a buffer each, so then the pool may pass its limit. */
static bool has_run_dry(struct keel_rc_iface *iface)
{
	uint64_t now = keel_now();

	if (!iface->bounce_dry_since)
		iface->bounce_dry_since = now;
	return now - iface->bounce_dry_since >= LONGEST_DRY_SPELL;
}

static int grow_bounce(struct keel_rc_iface *iface)
{
	int ret = keel_buffers_grow(&iface->bounce, BOUNCE_SLAB);

	/* A registration that failed is too slow to try again for every packet. */
	if (ret)
		iface->bounce_limit = iface->bounce.count;
	iface->bounce_to_make = iface->bounce.count + BOUNCE_SLAB <= iface->bounce_limit
					? iface->bounce_limit - iface->bounce.count
					: 0;
	iface->bounce_dry_since = 0;
	return ret;
}

void keel_rc_iface_add_bounce(struct keel_rc_iface *iface)
{
	if (iface->bounce_to_make || has_run_dry(iface))
		grow_bounce(iface);
}

bool keel_rc_iface_signal_oldest(struct keel_rc_iface *iface)
{
	while (!keel_list_empty(&iface->used)) {
		struct keel_rc_channel *channel = keel_container_of(
			keel_list_pop(&iface->used), struct keel_rc_channel, used_node);

		channel->base.fast_depth = 0;
		if (channel->base.unsignaled && channel->base.state == KEEL_CHANNEL_READY) {
			channel->base.upcalls->needs_signal(&channel->base);
			return true;
		}
	}
	return false;
}

void keel_rc_signal_idle_channels(struct keel_rc *rc)
{
	for (struct keel_rc_iface *iface = &rc->home; iface; iface = iface->next) {
		if (iface->base.in_flight < KEEL_IFACE_DEPTH / 4 &&
		    !(iface->bounce_unsignaled && keel_rc_iface_lends_no_bounce(iface)))
			continue;
		while (keel_rc_iface_signal_oldest(iface))
			;
	}
}

static KEEL_NOINLINE void pass_up_and_repost(struct keel_channel *channel, const void *data,
					     size_t len, struct keel_buffer *buffer)
{
	channel->upcalls->recv(channel, data, len);
	keel_rx_pool_recycle(&((struct keel_rc_iface *)buffer->owner)->rx_pool, buffer);
}

/* A short packet is passed up from where it lies in its CQE. */
static void handle_direct_recv(struct keel_mlx5_qp *qp, struct keel_work *work, const void *data,
			       size_t len)
{
	struct keel_rc_channel *channel = keel_container_of(qp, struct keel_rc_channel, qp.mlx5);
	struct keel_buffer *buffer = keel_container_of(work, struct keel_buffer, work);

	if (!data)
		data = keel_buffer_data(buffer);
	if (likely(keel_rx_pool_try_recycle(&keel_rc_iface_of(channel)->rx_pool, buffer)))
		channel->base.upcalls->recv(&channel->base, data, len);
	else
		pass_up_and_repost(&channel->base, data, len, buffer);
}

static void handle_direct_invalidation(struct keel_mlx5_qp *qp, struct keel_work *work,
				       const void *data, size_t len, uint32_t rkey)
{
	struct keel_channel *channel =
		&keel_container_of(qp, struct keel_rc_channel, qp.mlx5)->base;

	channel->invalidated_rkey = rkey;
	handle_direct_recv(qp, work, data, len);
	channel->invalidated_rkey = 0;
}

void keel_rc_start_rx(struct keel_rc_channel *channel)
{
	keel_hash_insert(&keel_rc_iface_of(channel)->channels, &channel->by_qpn,
			 channel->qp.verbs->qp_num);
	if (!channel->qp.mlx5.srq)
		return;
	channel->qp.mlx5.recv = handle_direct_recv;
	channel->qp.mlx5.recv_invalidating = handle_direct_invalidation;
}

void keel_rc_stop_rx(struct keel_rc_channel *channel)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);
	uint32_t qpn = channel->by_qpn.key;

	if (!qpn)
		return;
	keel_hash_remove(&iface->channels, &channel->by_qpn);
	channel->by_qpn.key = 0;
	channel->qp.mlx5.recv = NULL;
	channel->qp.mlx5.recv_invalidating = NULL;
	if (iface->cached_qpn[qpn % KEEL_QPN_CACHE_SIZE] == qpn)
		iface->cached_qpn[qpn % KEEL_QPN_CACHE_SIZE] = 0;
}

KEEL_INLINE struct keel_rc_channel *find_channel(const struct keel_rc_iface *iface, uint32_t qpn)
{
	struct keel_hash_node *node = keel_hash_find(&iface->channels, qpn);

	return node ? keel_container_of(node, struct keel_rc_channel, by_qpn) : NULL;
}

static KEEL_NOINLINE void handle_recv_slow(struct keel_buffer *buffer, const struct ibv_wc *wc)
{
	struct keel_rc_iface *iface = buffer->owner;
	struct keel_rc_channel *channel = find_channel(iface, wc->qp_num);
	int cause = (int)wc->status;

	if (channel && !cause) {
		channel->base.invalidated_rkey =
			wc->wc_flags & INVALIDATED ? wc->invalidated_rkey : 0;
		channel->base.upcalls->recv(&channel->base, keel_buffer_data(buffer), wc->byte_len);
		channel->base.invalidated_rkey = 0;
		if (channel->ring && !channel->qp.retiring &&
		    keel_rx_ring_repost(&channel->qp, buffer))
			cause = keel_qp_refuses_late_work(&channel->qp) ? KEEL_CAUSE_FLUSHED
									: KEEL_CAUSE_DEVICE;
	}
	if (channel && cause)
		channel->base.upcalls->failed(&channel->base, cause, NULL);
	if (iface->rx_pool.srq)
		keel_rx_pool_recycle(&iface->rx_pool, buffer);
}

static inline bool is_plain(const struct ibv_wc *wc)
{
	return !wc->status && !(wc->wc_flags & INVALIDATED);
}

/* All processes on an adapter draw from one series of QP numbers, so busy peers' may collide. */
static KEEL_NOINLINE void handle_recv_uncached(struct keel_buffer *buffer, const struct ibv_wc *wc)
{
	struct keel_rc_iface *iface = buffer->owner;
	struct keel_rc_channel *channel =
		iface->rx_pool.srq && is_plain(wc) ? find_channel(iface, wc->qp_num) : NULL;

	if (unlikely(!channel || !keel_rx_pool_try_recycle(&iface->rx_pool, buffer))) {
		handle_recv_slow(buffer, wc);
		return;
	}
	iface->cached_qpn[wc->qp_num % KEEL_QPN_CACHE_SIZE] = wc->qp_num;
	iface->cached_channel[wc->qp_num % KEEL_QPN_CACHE_SIZE] = channel;
	channel->base.upcalls->recv(&channel->base, keel_buffer_data(buffer), wc->byte_len);
}

static void handle_recv(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_buffer *buffer = keel_container_of(work, struct keel_buffer, work);
	struct keel_rc_iface *iface = buffer->owner;
	size_t index = wc->qp_num % KEEL_QPN_CACHE_SIZE;
	struct keel_channel *channel;

	if (unlikely(iface->cached_qpn[index] != wc->qp_num)) {
		handle_recv_uncached(buffer, wc);
		return;
	}
	if (unlikely(!is_plain(wc) || !keel_rx_pool_try_recycle(&iface->rx_pool, buffer))) {
		handle_recv_slow(buffer, wc);
		return;
	}
	channel = &iface->cached_channel[index]->base;
	channel->upcalls->recv(channel, keel_buffer_data(buffer), wc->byte_len);
}

static void close_iface(struct keel_rc_iface *iface)
{
	if (iface->hw_cq)
		keel_poller_release(iface->hw_cq, SHARED_CQ_ENTRIES);
	keel_rx_pool_close(&iface->rx_pool);
	keel_buffers_destroy(&iface->bounce);
	keel_hash_destroy(&iface->channels);
	*iface = (struct keel_rc_iface){ .base.reg_ctx = iface->base.reg_ctx };
}

/* The iface is zeroed but for its `reg_ctx`, whose adapter is open. */
static int open_iface(const struct keel_rc *rc, struct keel_rc_iface *iface)
{
	struct keel_reg_ctx *reg_ctx = iface->base.reg_ctx;
	int ret = keel_hash_init(&iface->channels);

	iface->bounce_limit = keel_min(reg_ctx->allowance / rc->packet_size, KEEL_IFACE_DEPTH);
	keel_list_init(&iface->used);
	keel_buffers_init(&iface->bounce, reg_ctx->nic, rc->packet_size);
	/* Some exist from the start, so that sends can always make progress. */
	if (!ret)
		ret = grow_bounce(iface);
	if (!ret)
		ret = keel_rx_pool_open(&iface->rx_pool, reg_ctx, rc->packet_size, rc->use_rings,
					(struct keel_work){ handle_recv }, iface);
	if (!ret && iface->rx_pool.srq)
		ret = keel_poller_reserve(rc->poller, reg_ctx->nic, SHARED_CQ_ENTRIES,
					  &iface->hw_cq);
	iface->rx_pool.hw_cq = iface->hw_cq;
	if (ret)
		close_iface(iface);
	return ret;
}

int keel_rc_get_iface(struct keel_rc *rc, struct keel_reg_ctx *reg_ctx,
		      struct keel_rc_iface **iface)
{
	struct keel_rc_iface *spare;
	int ret = keel_nic_open(reg_ctx->nic);

	*iface = &rc->home;
	while ((*iface)->base.reg_ctx != reg_ctx && (*iface)->next)
		*iface = (*iface)->next;
	if (ret || (*iface)->base.reg_ctx == reg_ctx)
		return ret;
	spare = calloc(1, sizeof(*spare));
	if (!spare)
		return -FI_ENOMEM;
	spare->base.reg_ctx = reg_ctx;
	ret = open_iface(rc, spare);
	if (ret) {
		free(spare);
		return ret;
	}
	spare->next = rc->home.next;
	rc->home.next = spare;
	*iface = spare;
	return 0;
}

void keel_rc_close_idle_ifaces(struct keel_rc *rc)
{
	for (struct keel_rc_iface **slot = &rc->home.next, *iface; (iface = *slot);) {
		if (iface->users) {
			slot = &iface->next;
			continue;
		}
		*slot = iface->next;
		close_iface(iface);
		free(iface);
	}
}

void keel_rc_init(struct keel_rc *rc, struct keel_poller *poller, struct keel_reg_ctx *reg_ctx,
		  size_t packet_size, bool use_rings)
{
	*rc = (struct keel_rc){ poller, keel_round_up(packet_size, KEEL_CACHE_LINE), use_rings,
				.home.base.reg_ctx = reg_ctx };
}

int keel_rc_enable(struct keel_rc *rc)
{
	rc->dp_kind = keel_dp_choose(rc->home.base.reg_ctx->nic);
	return open_iface(rc, &rc->home);
}

void keel_rc_disable(struct keel_rc *rc)
{
	keel_rc_close_idle_ifaces(rc);
	close_iface(&rc->home);
}
