/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/rc/channel.h"

#include <string.h>

enum {
	/* A channel is busy if it has made one of so many latest posts. */
	BUSY_WITHIN = 32,
	/* What a channel can have in flight beyond its share: one send, and its bind. */
	RESERVE = 2,
	/* All that was in flight, and the packets that go before it on the next connection. */
	LONE_POSTS = 2 * KEEL_RC_DEPTH,
};

static struct keel_rc_channel *rc_of(const struct keel_channel *base)
{
	return keel_container_of(base, struct keel_rc_channel, base);
}

/* Work completes in order, so the completion of `last` stands for all that was posted before. */
static void complete_through(struct keel_channel *base, struct keel_wr *last)
{
	struct keel_wr *first = keel_wr_of(base->posted.next);

	base->in_flight -= last->slots;
	base->iface->in_flight -= last->slots;
	keel_list_remove_through(&base->posted, &last->node);
	base->upcalls->sent(base, first, last);
}

/* Unsignalled work that was not flushed has succeeded. Reads are always signalled. */
static void mark_arrived(struct keel_rc_channel *channel, const struct keel_list *end)
{
	for (struct keel_list *node = channel->base.posted.next; node != end; node = node->next) {
		if (keel_wr_of(node)->opcode != KEEL_WR_READ)
			keel_wr_of(node)->flags |= KEEL_WR_ARRIVED;
	}
}

static bool can_cause(const struct keel_wr *wr, enum ibv_wc_status status)
{
	if (status != IBV_WC_REM_ACCESS_ERR)
		return true;
	return wr->opcode != KEEL_WR_SEND && wr->len;
}

/* The only work from `oldest` on that can have been refused so, or NULL if there is a choice. */
static struct keel_wr *find_only_suspect(struct keel_wr *oldest, enum ibv_wc_status status)
{
	struct keel_list *end = &oldest->channel->posted;
	struct keel_wr *suspect = NULL;

	for (struct keel_list *node = &oldest->node; node != end; node = node->next) {
		if (!can_cause(keel_wr_of(node), status))
			continue;
		if (suspect)
			return NULL;
		suspect = keel_wr_of(node);
	}
	return suspect;
}

static KEEL_NOINLINE void handle_error(struct keel_wr *wr, enum ibv_wc_status status)
{
	struct keel_rc_channel *channel = rc_of(wr->channel);
	bool refused = status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
		       status == IBV_WC_LOC_PROT_ERR;

	if (refused && keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_BLAMES_OLDEST)) {
		struct keel_wr *suspect = find_only_suspect(wr, status);

		channel->lone_posts = suspect ? 0 : LONE_POSTS;
		refused = suspect;
		wr = suspect ? suspect : wr;
	}
	refused &= wr->opcode != KEEL_WR_SEND;
	/* Work that fails always has a completion, so what came before the first has succeeded. */
	if (!channel->failed)
		mark_arrived(channel, &wr->node);
	channel->failed = true;
	channel->base.upcalls->failed(&channel->base, (int)status, refused ? wr : NULL);
}

void keel_rc_handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_wr *wr = keel_container_of(work, struct keel_wr, work);

	if (unlikely(wc->status))
		handle_error(wr, wc->status);
	else
		complete_through(wr->channel, wr);
}

/* The newest work that has completed and has no read before it, or NULL. */
static struct keel_wr *find_overtaker(struct keel_channel *base, unsigned int *slots)
{
	struct keel_wr *wr, *newest = NULL;
	unsigned int sum = 0;

	keel_list_for_each(wr, &base->posted, node) {
		if (wr->opcode == KEEL_WR_READ && !(wr->flags & KEEL_WR_DONE))
			break;
		sum += wr->slots;
		if (wr->flags & KEEL_WR_DONE) {
			newest = wr;
			*slots = sum;
		}
	}
	return newest;
}

/* For a device on which sends and writes complete before earlier reads. Reads are signalled. */
static void handle_unordered_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_wr *wr = keel_container_of(work, struct keel_wr, work);
	struct keel_channel *base = wr->channel;
	unsigned int slots = 0;

	if (wc->status) {
		handle_error(wr, wc->status);
		return;
	}
	if (wr->opcode == KEEL_WR_READ && base->state == KEEL_CHANNEL_READY)
		base->depth = KEEL_RC_DEPTH;
	wr->flags |= KEEL_WR_DONE;
	wr = find_overtaker(base, &slots);
	if (wr) {
		wr->slots = slots;
		complete_through(base, wr);
	}
}

void keel_rc_handle_post_error(struct keel_rc_channel *channel, int error)
{
	channel->failed = true;
	channel->base.upcalls->failed(&channel->base, keel_qp_explain_refusal(&channel->qp, error),
				      NULL);
}

static void flush(struct keel_channel *base)
{
	struct keel_rc_channel *channel = rc_of(base);
	int ret = keel_dp_flush(&channel->qp.poller->dp, &channel->qp);

	if (unlikely(ret))
		keel_rc_handle_post_error(channel, ret);
}

/* A busy channel leaves as many buffers as it may hold, in case its peer has stopped. */
static struct keel_buffer *take_bounce(struct keel_rc_channel *channel)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);

	if (unlikely(channel->base.in_flight >= iface->bounce.free_count) &&
	    keel_channel_awaits_completion(&channel->base) &&
	    channel->base.in_flight >= keel_rc_iface_bounce_left(iface))
		return NULL;
	return keel_rc_iface_get_bounce(iface);
}

static bool get_bounce(struct keel_channel *base, struct keel_wr *wr)
{
	wr->bounce = take_bounce(rc_of(base));
	if (!wr->bounce)
		return false;
	wr->data = keel_buffer_data(wr->bounce);
	wr->storage = KEEL_WR_IN_BOUNCE;
	return true;
}

static bool has_spare_bounce(const struct keel_channel *base)
{
	return keel_rc_iface_can_add_bounce(keel_rc_iface_of(rc_of(base)));
}

static bool stage(struct keel_rc_channel *channel, struct keel_wr *wr)
{
	wr->bounce = take_bounce(channel);
	if (!wr->bounce)
		return false;
	if (wr->opcode != KEEL_WR_READ)
		memcpy(keel_buffer_data(wr->bounce), wr->data, wr->len);
	wr->storage = KEEL_WR_STAGED;
	return true;
}

static void forget_unsignaled_bounce(struct keel_rc_channel *channel)
{
	keel_rc_iface_of(channel)->bounce_unsignaled -= channel->bounce_unsignaled;
	channel->bounce_unsignaled = 0;
}

/* Unsignalled work keeps its bounce buffer while the channel is idle. The pool may not grow. */
static bool can_spare_bounce(const struct keel_rc_iface *iface)
{
	return iface->bounce.free && !keel_rc_iface_lends_no_bounce(iface);
}

/*
 * Each post that a busy channel makes off the fast path frees the slots of one idle channel. Posts
 * that go round many peers free none, because the next channel would only take the slots again.
 */
static KEEL_NOINLINE void note_crowded_post(struct keel_rc_channel *channel)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);
	uint32_t last = channel->last_crowded_post;

	channel->last_crowded_post = ++iface->crowded_posts;
	if (last && iface->crowded_posts - last <= BUSY_WITHIN)
		keel_rc_iface_signal_oldest(iface);
}

static unsigned int take_slot(struct keel_rc_channel *channel, struct keel_wr *wr, bool has_bounce)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);
	bool crowded = !keel_rc_may_skip_signal(channel);
	unsigned int signal = keel_rc_take_slot(channel, wr,
						(wr->flags & KEEL_WR_SIGNALED) || crowded ||
							(has_bounce && !can_spare_bounce(iface)));

	if (unlikely(crowded))
		note_crowded_post(channel);
	if (unlikely(!channel->fast_depth)) {
		keel_list_append(&iface->used, &channel->used_node);
		channel->fast_depth = KEEL_RC_DEPTH;
	}
	if (signal) {
		forget_unsignaled_bounce(channel);
		return signal;
	}
	channel->bounce_unsignaled += has_bounce;
	iface->bounce_unsignaled += has_bounce;
	return 0;
}

static void prepare_rdma(struct keel_rc_channel *channel, const struct keel_wr *wr,
			 struct ibv_send_wr *verbs_wr)
{
	verbs_wr->opcode = wr->opcode == KEEL_WR_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
	verbs_wr->wr.rdma.remote_addr = wr->remote_addr;
	verbs_wr->wr.rdma.rkey = wr->rkey;
	if (wr->opcode != KEEL_WR_READ)
		return;
	if (!wr->len)
		keel_qp_prepare_empty_read(&channel->qp, verbs_wr);
	if (channel->read_goes_alone)
		channel->base.depth = 0;
	channel->read_goes_alone = false;
}

static void prepare_special_send(const struct keel_wr *wr, struct ibv_send_wr *verbs_wr)
{
	if (wr->flags & KEEL_WR_SOLICITED)
		verbs_wr->send_flags |= IBV_SEND_SOLICITED;
	if (wr->flags & KEEL_WR_INVALIDATES) {
		verbs_wr->opcode = IBV_WR_SEND_WITH_INV;
		verbs_wr->invalidate_rkey = wr->rkey;
	}
}

static bool can_bind(const struct keel_rc_channel *channel)
{
	if (keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_RETRY_REPEATS_BINDS))
		return !channel->base.in_flight;
	return channel->base.in_flight + 1 < KEEL_RC_DEPTH;
}

/* The bind shares the send's completion. If it fails, that is reported as the send's failure. */
static KEEL_NOINLINE void add_bind(struct keel_rc_channel *channel, struct keel_wr *wr)
{
	struct keel_dp *dp = &channel->qp.poller->dp;
	struct keel_reg *segment = wr->segment;

	keel_dp_describe_bind(keel_dp_add(dp, &wr->work, IBV_WR_BIND_MW, (struct ibv_sge){ 0 }, 0),
			      segment->window, segment->mr, segment->addr, segment->len);
	keel_list_append(&channel->windows, &segment->bound);
	channel->base.in_flight++;
	channel->base.iface->in_flight++;
	channel->base.unsignaled++;
}

static bool post(struct keel_channel *base, struct keel_wr *wr)
{
	struct keel_rc_channel *channel = rc_of(base);
	struct keel_dp *dp = &channel->qp.poller->dp;
	bool is_inline = wr->len && wr->len <= base->max_inline && wr->opcode != KEEL_WR_READ;
	struct ibv_sge sge = { (uintptr_t)wr->data, wr->len, 0 };
	struct ibv_send_wr *verbs_wr;
	bool has_bounce;

	if (unlikely(wr->flags & KEEL_WR_BINDS) && !can_bind(channel))
		return false;
	if (wr->storage == KEEL_WR_UNREGISTERED && wr->len && !is_inline && !stage(channel, wr))
		return false;
	if (unlikely(wr->flags & KEEL_WR_BINDS))
		add_bind(channel, wr);
	has_bounce = wr->storage == KEEL_WR_STAGED || wr->storage == KEEL_WR_IN_BOUNCE;
	if (has_bounce)
		sge = (struct ibv_sge){ wr->bounce->sge.addr, wr->len, wr->bounce->sge.lkey };
	else if (wr->storage == KEEL_WR_REGISTERED)
		sge.lkey = wr->reg->mr->lkey;
	verbs_wr =
		keel_dp_add(dp, &wr->work, IBV_WR_SEND, sge,
			    take_slot(channel, wr, has_bounce) | (is_inline ? IBV_SEND_INLINE : 0));
	if (wr->opcode != KEEL_WR_SEND)
		prepare_rdma(channel, wr, verbs_wr);
	else if (wr->flags & (KEEL_WR_INVALIDATES | KEEL_WR_SOLICITED))
		prepare_special_send(wr, verbs_wr);
	wr->flags &= KEEL_WR_SIGNALED | KEEL_WR_SOLICITED;
	if (unlikely(keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_NO_READ_ORDER)))
		wr->work.done = handle_unordered_completion;
	if (unlikely(keel_dp_batch_is_full(dp)))
		flush(base);
	return true;
}

/* With no inline space the link's fast path, which knows no other depth, stays closed. */
static void set_depth(struct keel_rc_channel *channel)
{
	channel->base.depth = channel->lone_posts ? 1 : KEEL_RC_DEPTH;
	channel->base.max_inline = channel->lone_posts ? 0 : channel->qp.max_inline;
}

static void handle_lone_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_rc_channel *channel =
		rc_of(keel_container_of(work, struct keel_wr, work)->channel);

	if (!wc->status && channel->base.state == KEEL_CHANNEL_READY) {
		channel->lone_posts--;
		set_depth(channel);
	}
	keel_rc_handle_completion(work, wc);
}

/* After a refusal that may have been for any of several requests, each goes alone. */
static bool post_alone(struct keel_channel *base, struct keel_wr *wr)
{
	if (!rc_of(base)->lone_posts)
		return post(base, wr);
	wr->flags |= KEEL_WR_SIGNALED;
	if (!post(base, wr))
		return false;
	wr->work.done = handle_lone_completion;
	return true;
}

static void start(struct keel_channel *base, bool read_goes_alone)
{
	struct keel_rc_channel *channel = rc_of(base);

	base->state = KEEL_CHANNEL_READY;
	set_depth(channel);
	base->mtu = channel->qp.mtu;
	channel->read_goes_alone =
		read_goes_alone && keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_NO_READ_ORDER);
}

static void close_channel(struct keel_channel *base)
{
	base->state = KEEL_CHANNEL_DRAINING;
	base->depth = 0;
	keel_qp_retire(&rc_of(base)->qp);
}

static const struct keel_channel_ops lone_ops = { start,      get_bounce, has_spare_bounce,
						  post_alone, flush,	  close_channel };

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
	forget_unsignaled_bounce(channel);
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
		mark_arrived(channel, &channel->base.posted);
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

static const struct keel_qp_ops qp_ops = { handle_qp_broken, handle_qp_retired, close_windows };

void keel_rc_channel_init(struct keel_rc_channel *channel, struct keel_rc *rc,
			  const struct keel_channel_upcalls *upcalls)
{
	static const struct keel_channel_ops ops = { start, get_bounce, has_spare_bounce,
						     post,  flush,	close_channel };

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

void keel_rc_channel_destroy(struct keel_rc_channel *channel)
{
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
