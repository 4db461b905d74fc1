/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting on an RC channel: in batches for the pending queue, and at once for the fast paths. */
#ifndef KEEL_TRANSPORT_RC_POST_H
#define KEEL_TRANSPORT_RC_POST_H

#include "transport/rc/completion.h"

/*
 * When a work request's completion is wanted. It is signalled unless completions for at least so
 * many slots are on their way. Those bring the channel back for it: see `owed_signal`.
 */
enum keel_signal {
	KEEL_SIGNAL_RARELY = 0,	    /* only to free its slot */
	KEEL_SIGNAL_EVENTUALLY = 1, /* nobody waits for it, but a fence or a fault would */
	/* Soon. The first two of a burst have one each, and only the last ones take a round trip
	 * longer. */
	KEEL_SIGNAL_SHARED = 2,
	KEEL_SIGNAL_ALONE = UINT8_MAX,
};

/* For struct keel_channel_ops. */
bool keel_rc_get_bounce(struct keel_channel *base, struct keel_wr *wr);
bool keel_rc_has_spare_bounce(const struct keel_channel *base);
bool keel_rc_post(struct keel_channel *base, struct keel_wr *wr);
/* After a refusal that may have been for any of several requests, each goes alone. */
bool keel_rc_post_alone(struct keel_channel *base, struct keel_wr *wr);
void keel_rc_flush(struct keel_channel *base);

/* Gives work a bounce buffer, with a copy of any data that it sends. False if it gets none. */
bool keel_rc_stage(struct keel_rc_channel *channel, struct keel_wr *wr);

/* A busy channel leaves as many bounce buffers as it may hold, in case its peer has stopped. */
static inline bool keel_rc_may_take_bounce(const struct keel_rc_channel *channel)
{
	const struct keel_rc_iface *iface = keel_rc_iface_of(channel);

	return channel->base.in_flight < iface->bounce.free_count + iface->bounce_to_make;
}

static inline bool keel_rc_has_free_bounce(const struct keel_rc_channel *channel)
{
	return keel_rc_iface_of(channel)->bounce.free && keel_rc_may_take_bounce(channel);
}

/* For a caller that has seen that one is free. */
static inline struct keel_buffer *keel_rc_pop_bounce(struct keel_rc_channel *channel)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);
	struct keel_buffer *buffer = keel_buffers_pop(&iface->bounce);

	buffer->owner = &iface->bounce;
	iface->bounce_dry_since = 0;
	return buffer;
}

static inline bool keel_rc_can_bind(const struct keel_rc_channel *channel)
{
	if (keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_RETRY_REPEATS_BINDS))
		return !channel->base.in_flight;
	return channel->base.in_flight + 1 < KEEL_RC_DEPTH;
}

/* Unsignalled work keeps its slots while a channel is idle, so it may fill only half an iface. */
static inline bool keel_rc_may_skip_signal(const struct keel_rc_channel *channel)
{
	return channel->base.iface->in_flight < KEEL_IFACE_DEPTH / 2;
}

/* Accounts for a work request that is about to be posted. Returns whether to signal it. */
KEEL_INLINE bool keel_rc_take_slot(struct keel_rc_channel *channel, struct keel_wr *wr, size_t len,
				   enum keel_signal signal)
{
	struct keel_channel *base = &channel->base;
	uint32_t in_flight = ++base->in_flight;
	uint32_t unsignaled = base->unsignaled + 1;

	base->iface->in_flight++;
	*base->port_bytes += len;
	wr->work.done = keel_rc_handle_completion;
	wr->slots = 0;
	base->unsignaled = unsignaled;
	if (signal != KEEL_SIGNAL_RARELY)
		base->owed_signal = signal;
	keel_list_append(&base->posted, &wr->node);
	if (!(__builtin_constant_p(signal) && signal == KEEL_SIGNAL_ALONE) &&
	    likely(unsignaled < KEEL_RC_SIGNAL_INTERVAL && in_flight - unsignaled >= signal))
		return false;
	keel_forget_loads();
	wr->slots = base->unsignaled;
	base->unsignaled = 0;
	base->owed_signal = KEEL_SIGNAL_RARELY;
	return true;
}

/* The same for work that holds a bounce buffer, which it may keep while the channel is idle. */
KEEL_INLINE bool keel_rc_take_slot_with_bounce(struct keel_rc_channel *channel, struct keel_wr *wr,
					       size_t len, enum keel_signal signal)
{
	struct keel_rc_iface *iface = keel_rc_iface_of(channel);

	if (signal == KEEL_SIGNAL_RARELY &&
	    (!iface->bounce.free || keel_rc_iface_lends_no_bounce(iface)))
		signal = KEEL_SIGNAL_ALONE;
	if (keel_rc_take_slot(channel, wr, len, signal)) {
		keel_rc_forget_unsignaled_bounce(channel);
		return true;
	}
	if (signal == KEEL_SIGNAL_RARELY) {
		channel->bounce_unsignaled++;
		iface->bounce_unsignaled++;
	}
	return false;
}

/* The rest is for a READY channel whose completions come in order, and for which this is true. */
static inline bool keel_rc_can_post_now(const struct keel_rc_channel *channel)
{
	return channel->base.in_flight < channel->base.fast_depth &&
	       keel_rc_may_skip_signal(channel);
}

/* For an inline send with KEEL_WR_BINDS and no KEEL_WR_SIGNALED, after keel_rc_can_bind(). */
void keel_rc_post_bound_now(struct keel_rc_channel *channel, struct keel_wr *wr);

/* What a work request is posted with. Callers pass it again, so that its constants fold. */
struct keel_rc_post {
	enum keel_wr_opcode opcode;
	enum keel_signal signal;
	unsigned int flags; /* KEEL_WR_SOLICITED and KEEL_WR_INVALIDATES */
	enum keel_wr_storage storage;
	const void *data; /* of KEEL_WR_UNREGISTERED, which goes inline */
	uint32_t len;	  /* not 0 */
	uint64_t remote_addr;
	uint32_t rkey;
};

KEEL_INLINE enum ibv_wr_opcode keel_rc_opcode(const struct keel_rc_post *post)
{
	if (post->opcode != KEEL_WR_SEND)
		return post->opcode == KEEL_WR_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
	return post->flags & KEEL_WR_INVALIDATES ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND;
}

/* `kind` is the QP's. A result other than 0 goes to keel_rc_handle_post_error(). */
KEEL_INLINE int keel_rc_post_now(enum keel_dp_kind kind, struct keel_rc_channel *channel,
				 struct keel_wr *wr, const struct keel_rc_post *post)
{
	struct keel_dp_request request = { .work = &wr->work,
					   .opcode = keel_rc_opcode(post),
					   .is_inline = post->storage == KEEL_WR_UNREGISTERED,
					   .solicited = post->flags & KEEL_WR_SOLICITED,
					   .data = post->data,
					   .len = post->len,
					   .remote_addr = post->remote_addr,
					   .rkey = post->rkey };

	if (post->storage == KEEL_WR_STAGED || post->storage == KEEL_WR_IN_BOUNCE) {
		request.signaled =
			keel_rc_take_slot_with_bounce(channel, wr, post->len, post->signal);
		request.data = keel_buffer_data(wr->bounce);
		request.lkey = wr->bounce->sge.lkey;
	} else {
		request.signaled = keel_rc_take_slot(channel, wr, post->len, post->signal);
		request.lkey = request.is_inline ? 0 : wr->reg->mr->lkey;
	}
	return keel_dp_post(kind, &channel->qp, &request);
}

#endif
