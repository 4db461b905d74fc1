/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/rc/channel.h"

#include "transport/rc/completion.h"
#include "transport/rc/post.h"

enum {
	/* What a channel can have in flight beyond its share: one send, and its bind. */
	RESERVE = 2,
};

static void start(struct keel_channel *base, bool read_goes_alone)
{
	struct keel_rc_channel *channel = keel_rc_channel_of(base);

	base->state = KEEL_CHANNEL_READY;
	keel_rc_set_depth(channel);
	base->mtu = channel->qp.mtu;
	channel->read_goes_alone =
		read_goes_alone && keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_NO_READ_ORDER);
}

static void close_channel(struct keel_channel *base)
{
	base->state = KEEL_CHANNEL_DRAINING;
	base->depth = 0;
	keel_qp_retire(&keel_rc_channel_of(base)->qp);
}

static void stop_rx(struct keel_channel *base)
{
	keel_rc_stop_rx(keel_rc_channel_of(base));
}

static void destroy(struct keel_channel *base);

static const struct keel_channel_ops lone_ops = { start,
						  keel_rc_get_bounce,
						  keel_rc_has_spare_bounce,
						  keel_rc_post_alone,
						  keel_rc_flush,
						  stop_rx,
						  close_channel,
						  destroy };

static void join_iface(struct keel_rc_channel *channel, struct keel_rc_iface *iface)
{
	const struct keel_nic *nic = iface->base.reg_ctx->nic;

	channel->base.iface = &iface->base;
	channel->base.caps =
		(keel_nic_has_quirk(nic, KEEL_QUIRK_NO_REMOTE_ACK) ? KEEL_CHANNEL_NEEDS_SW_ACK
								   : 0) |
		(nic->caps.iwarp ? KEEL_CHANNEL_ACTIVE_SENDS_FIRST : 0) |
		(keel_nic_has_quirk(nic, KEEL_QUIRK_NO_LOCAL_READ_SINK)
			 ? KEEL_CHANNEL_READS_NEED_REG
			 : 0);
}

static void leave_iface(struct keel_rc_channel *channel)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);

	keel_rc_stop_rx(channel);
	keel_rx_pool_detach(&iface->rx_pool, &channel->ring);
	if (channel->hw_cq)
		keel_poller_release(channel->hw_cq, channel->cq_entries);
	keel_rc_forget_unsignaled_bounce(channel);
	keel_list_detach(&channel->used_node);
	iface->base.in_flight -= channel->base.in_flight;
	iface->users -= iface != &channel->rc->home;
}

static void handle_qp_broken(struct keel_qp *qp, int cause)
{
	struct keel_channel *base = &keel_container_of(qp, struct keel_rc_channel, qp)->base;

	base->upcalls->failed(base, cause, NULL);
}

static void finish_closing(struct keel_rc_channel *channel)
{
	const struct keel_channel_tally tally = { channel->qp.packets_taken,
						  channel->qp.flushed || !channel->qp.live };
	uint8_t lone_posts = channel->lone_posts;
	struct keel_list unfinished;

	if (channel->qp.flushed && !channel->failed)
		keel_rc_mark_arrived(channel, &channel->base.posted);
	keel_list_init(&unfinished);
	keel_list_splice(&unfinished, &channel->base.posted);
	leave_iface(channel);
	keel_rc_channel_init(channel, channel->rc, channel->base.upcalls);
	if (lone_posts) {
		channel->lone_posts = lone_posts;
		channel->base.ops = &lone_ops;
	}
	channel->base.upcalls->closed(&channel->base, &unfinished, tally);
}

static void handle_qp_retired(struct keel_qp *qp)
{
	struct keel_poller *poller = qp->poller;

	finish_closing(keel_container_of(qp, struct keel_rc_channel, qp));
	keel_poller_run_tasks(poller);
}

/* A QP with a bound window cannot be destroyed on every device: rxe waits for the window. */
static void close_windows(struct keel_qp *qp)
{
	struct keel_list *windows = &keel_container_of(qp, struct keel_rc_channel, qp)->windows;

	while (!keel_list_empty(windows))
		keel_reg_unbind(keel_container_of(windows->next, struct keel_reg, bound));
}

static const struct keel_qp_ops qp_ops = { handle_qp_broken, handle_qp_retired, close_windows,
					   .allows_gap = true };

void keel_rc_channel_init(struct keel_rc_channel *channel, struct keel_rc *rc,
			  const struct keel_channel_upcalls *upcalls)
{
	static const struct keel_channel_ops ops = { start,
						     keel_rc_get_bounce,
						     keel_rc_has_spare_bounce,
						     keel_rc_post,
						     keel_rc_flush,
						     stop_rx,
						     close_channel,
						     destroy };

	*channel =
		(struct keel_rc_channel){ .base = { .upcalls = upcalls, .ops = &ops }, .rc = rc };
	keel_list_init(&channel->base.posted);
	keel_list_init(&channel->windows);
	keel_list_init(&channel->used_node);
	keel_qp_init(&channel->qp, rc->poller, &qp_ops);
	join_iface(channel, &rc->home);
}

/* Beside an iface's own entries it needs only its reserve. Anywhere else it needs its depth. */
static int reserve_cq_entries(struct keel_rc_channel *channel, struct keel_rc_iface *iface)
{
	channel->cq_entries = RESERVE;
	if (iface->hw_cq && keel_poller_extend(iface->hw_cq, RESERVE)) {
		channel->hw_cq = iface->hw_cq;
		return 0;
	}
	channel->cq_entries = KEEL_RC_DEPTH + 1 + iface->rx_pool.ring_size;
	return keel_poller_reserve(channel->rc->poller, iface->base.reg_ctx->nic,
				   channel->cq_entries, &channel->hw_cq);
}

static int create_qp(struct keel_rc_channel *channel, struct keel_rc_iface *iface, uint8_t port)
{
	struct keel_nic *nic = iface->base.reg_ctx->nic;
	struct keel_qp_attr attr = {
		.type = IBV_QPT_RC,
		.recv_cq = iface->hw_cq,
		.srq = iface->rx_pool.srq,
		.send_depth = KEEL_RC_DEPTH,
		.recv_depth = iface->rx_pool.ring_size,
		.max_sge = 1,
		.inline_size = nic->settings->inline_size,
		.port = port,
	};
	int ret = reserve_cq_entries(channel, iface);

	attr.cq = channel->hw_cq;
	return ret ? ret : keel_qp_create(&channel->qp, &attr, &qp_ops);
}

int keel_rc_channel_open(struct keel_rc_channel *channel, struct keel_reg_ctx *reg_ctx,
			 uint8_t port)
{
	struct keel_rc_iface *iface;
	int ret = keel_rc_get_iface(channel->rc, reg_ctx, &iface);

	if (ret)
		return ret;
	iface->users += iface != &channel->rc->home;
	join_iface(channel, iface);
	channel->base.port_bytes = &reg_ctx->nic->port_bytes[port];
	channel->base.state = KEEL_CHANNEL_CONNECTING;
	ret = create_qp(channel, iface, port);
	if (ret)
		return ret;
	channel->base.max_inline = channel->qp.max_inline;
	channel->base.rx_depth = iface->rx_pool.ring_size;
	keel_rc_start_rx(channel);
	return keel_rx_pool_attach(&iface->rx_pool, &channel->qp, iface->channels.count,
				   &channel->ring);
}

static void destroy(struct keel_channel *base)
{
	struct keel_rc_channel *channel = keel_rc_channel_of(base);

	close_channel(&channel->base);
	keel_rc_stop_rx(channel);
	keel_qp_destroy(&channel->qp);
	finish_closing(channel);
}

/* On iWARP every write waits for the peer's CPU anyway. */
struct keel_remote_scratch keel_rc_own_scratch(const struct keel_rc_channel *channel)
{
	const struct ibv_mr *scratch = channel->qp.nic->scratch;

	if (!scratch || (channel->base.caps & KEEL_CHANNEL_NEEDS_SW_ACK))
		return (struct keel_remote_scratch){ 0 };
	return (struct keel_remote_scratch){ (uintptr_t)scratch->addr, scratch->rkey };
}

void keel_rc_set_peer_scratch(struct keel_rc_channel *channel, struct keel_remote_scratch scratch)
{
	if (!scratch.rkey || !keel_rc_own_scratch(channel).rkey)
		return;
	channel->qp.peer_scratch = scratch;
	channel->base.caps |= KEEL_CHANNEL_READ_FLUSHES;
}
