/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/rc/post.h"

#include <string.h>

enum {
	/* A channel is busy if it has made one of so many latest posts. */
	BUSY_WITHIN = 32,
};

void keel_rc_flush(struct keel_channel *base)
{
	struct keel_rc_channel *channel = keel_rc_channel_of(base);
	int ret = keel_dp_flush(&channel->qp.poller->dp, &channel->qp);

	if (unlikely(ret))
		keel_rc_handle_post_error(channel, ret);
}

static struct keel_buffer *take_bounce(struct keel_rc_channel *channel)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);

	if (!keel_rc_may_take_bounce(channel) && keel_channel_awaits_completion(&channel->base))
		return NULL;
	if (unlikely(!iface->bounce.free))
		keel_rc_iface_add_bounce(iface);
	return iface->bounce.free ? keel_rc_pop_bounce(channel) : NULL;
}

bool keel_rc_get_bounce(struct keel_channel *base, struct keel_wr *wr)
{
	wr->bounce = take_bounce(keel_rc_channel_of(base));
	if (!wr->bounce)
		return false;
	wr->data = keel_buffer_data(wr->bounce);
	wr->storage = KEEL_WR_IN_BOUNCE;
	return true;
}

bool keel_rc_has_spare_bounce(const struct keel_channel *base)
{
	return keel_rc_iface_of(keel_rc_channel_of(base))->bounce_to_make;
}

bool keel_rc_stage(struct keel_rc_channel *channel, struct keel_wr *wr)
{
	wr->bounce = take_bounce(channel);
	if (!wr->bounce)
		return false;
	if (wr->opcode != KEEL_WR_READ)
		memcpy(keel_buffer_data(wr->bounce), wr->data, wr->len);
	wr->storage = KEEL_WR_STAGED;
	return true;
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

/* Returns IBV_SEND_SIGNALED or 0. */
static unsigned int take_slot(struct keel_rc_channel *channel, struct keel_wr *wr, bool has_bounce)
{
	bool crowded = !keel_rc_may_skip_signal(channel);
	bool would_linger =
		has_bounce && keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_UNSIGNALED_LINGERS);
	enum keel_signal signal = (wr->flags & KEEL_WR_SIGNALED) || crowded || would_linger
					  ? KEEL_SIGNAL_ALONE
					  : KEEL_SIGNAL_RARELY;
	bool signaled = has_bounce ? keel_rc_take_slot_with_bounce(channel, wr, wr->len, signal)
				   : keel_rc_take_slot(channel, wr, wr->len, signal);

	if (unlikely(crowded))
		note_crowded_post(channel);
	if (unlikely(!channel->base.fast_depth)) {
		keel_list_append(&keel_rc_iface_of(channel)->used, &channel->used_node);
		channel->base.fast_depth = KEEL_RC_DEPTH;
	}
	if (!signaled)
		return 0;
	keel_rc_forget_unsignaled_bounce(channel);
	return IBV_SEND_SIGNALED;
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

/* The bind shares the send's completion. If it fails, that is reported as the send's failure. */
KEEL_INLINE void add_bind(struct keel_rc_channel *channel, struct keel_wr *wr)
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

bool keel_rc_post(struct keel_channel *base, struct keel_wr *wr)
{
	struct keel_rc_channel *channel = keel_rc_channel_of(base);
	struct keel_dp *dp = &channel->qp.poller->dp;
	/* Registered memory may be a device's. */
	bool is_inline = wr->len && wr->len <= base->max_inline && wr->opcode != KEEL_WR_READ &&
			 wr->storage != KEEL_WR_REGISTERED;
	struct ibv_sge sge = { (uintptr_t)wr->data, wr->len, 0 };
	struct ibv_send_wr *verbs_wr;
	bool has_bounce;

	if (unlikely(wr->flags & KEEL_WR_BINDS) && !keel_rc_can_bind(channel))
		return false;
	if (wr->storage == KEEL_WR_UNREGISTERED && wr->len && !is_inline &&
	    !keel_rc_stage(channel, wr))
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
		wr->work.done = keel_rc_handle_unordered_completion;
	if (unlikely(keel_dp_batch_is_full(dp)))
		keel_rc_flush(base);
	return true;
}

void keel_rc_post_bound_now(struct keel_rc_channel *channel, struct keel_wr *wr)
{
	unsigned int flags =
		IBV_SEND_INLINE | (wr->flags & KEEL_WR_SOLICITED ? IBV_SEND_SOLICITED : 0);

	add_bind(channel, wr);
	wr->flags &= KEEL_WR_SOLICITED;
	if (keel_rc_take_slot(channel, wr, wr->len, KEEL_SIGNAL_RARELY))
		flags |= IBV_SEND_SIGNALED;
	keel_dp_add(&channel->qp.poller->dp, &wr->work, IBV_WR_SEND,
		    (struct ibv_sge){ (uintptr_t)wr->data, wr->len, 0 }, flags);
	keel_rc_flush(&channel->base);
}

bool keel_rc_post_alone(struct keel_channel *base, struct keel_wr *wr)
{
	if (!keel_rc_channel_of(base)->lone_posts)
		return keel_rc_post(base, wr);
	wr->flags |= KEEL_WR_SIGNALED;
	if (!keel_rc_post(base, wr))
		return false;
	wr->work.done = keel_rc_handle_lone_completion;
	return true;
}
