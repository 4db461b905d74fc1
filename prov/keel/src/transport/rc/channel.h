/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A channel on an RC QP. The connection manager opens it and connects its QP. The link does the
 * rest, through transport/transport.h and the fast path here.
 */
#ifndef KEEL_TRANSPORT_RC_CHANNEL_H
#define KEEL_TRANSPORT_RC_CHANNEL_H

#include "nic/datapath.h"
#include "transport/rc/iface.h"

/* With the drain's work request and a driver's spare slot, 64. A QP is most of a peer's cost. */
#define KEEL_RC_DEPTH 62
static_assert(KEEL_RC_DEPTH <= KEEL_DEEP_READS, "a channel's reads must not wait in the adapter");
/* So many sends share a completion, and three quarters of the queue stay free. */
#define KEEL_RC_SIGNAL_INTERVAL 16
static_assert(KEEL_IFACE_SHARES * KEEL_RC_DEPTH <= KEEL_IFACE_DEPTH / 2,
	      "a channel has its whole depth for as long as it may skip signals");

struct keel_rc_channel {
	struct keel_channel base;
	uint8_t bounce_unsignaled; /* its share of the iface's */
	bool read_goes_alone;
	uint8_t lone_posts; /* work requests that are yet to go one at a time; it outlasts the QP */
	bool failed;	    /* from then on, a flush proves nothing about older work */
	uint32_t last_crowded_post; /* by the iface's count */
	/* The fast path is closed, by a depth of 0, while the channel is not in the iface's `used`.
	 */
	uint32_t fast_depth;
	struct keel_list used_node;
	struct keel_qp qp;
	struct keel_rc *rc;
	struct keel_list windows;     /* of struct keel_reg, whose windows are bound to the QP */
	struct keel_hash_node by_qpn; /* its key is 0 unless packets are passed up */
	struct keel_rx_ring *ring;    /* NULL with an SRQ */
	struct keel_hw_cq *hw_cq;     /* for its sends, and with a ring its receives */
	size_t cq_entries;	      /* that it has reserved there */
};

void keel_rc_channel_init(struct keel_rc_channel *channel, struct keel_rc *rc,
			  const struct keel_channel_upcalls *upcalls);
/* Creates the QP, and makes the channel CONNECTING. After a failure too, it may be closed. */
int keel_rc_channel_open(struct keel_rc_channel *channel, struct keel_reg_ctx *reg_ctx,
			 uint8_t port);
/* Destroys any QP at once, and makes the upcall `closed`. It polls, so it is not for handlers. */
void keel_rc_channel_destroy(struct keel_rc_channel *channel);

/* The scratch byte that this side offers for KEEL_CHANNEL_READ_FLUSHES, and the peer's. */
struct keel_remote_scratch keel_rc_own_scratch(const struct keel_rc_channel *channel);
void keel_rc_set_peer_scratch(struct keel_rc_channel *channel, struct keel_remote_scratch scratch);

void keel_rc_handle_completion(struct keel_work *work, const struct ibv_wc *wc);
void keel_rc_handle_post_error(struct keel_rc_channel *channel, int error);

static inline struct keel_rc_iface *keel_rc_iface_of(const struct keel_rc_channel *channel)
{
	return keel_container_of(channel->base.iface, struct keel_rc_iface, base);
}

/* Unsignalled work keeps its slots while a channel is idle, so it may fill only half an iface. */
static inline bool keel_rc_may_skip_signal(const struct keel_rc_channel *channel)
{
	return channel->base.iface->in_flight < KEEL_IFACE_DEPTH / 2;
}

/* Accounts for a work request that is about to be posted. Returns IBV_SEND_SIGNALED or 0. */
KEEL_INLINE unsigned int keel_rc_take_slot(struct keel_rc_channel *channel, struct keel_wr *wr,
					   bool signaled)
{
	channel->base.in_flight++;
	channel->base.iface->in_flight++;
	*channel->base.port_bytes += wr->len;
	wr->work.done = keel_rc_handle_completion;
	wr->slots = 0;
	keel_list_append(&channel->base.posted, &wr->node);
	if (++channel->base.unsignaled < KEEL_RC_SIGNAL_INTERVAL && !signaled)
		return 0;
	wr->slots = channel->base.unsignaled;
	channel->base.unsignaled = 0;
	return IBV_SEND_SIGNALED;
}

/* The fast path, for an inline send on a READY channel whose completions come in order. */
static inline bool keel_rc_can_send_inline(const struct keel_rc_channel *channel)
{
	return channel->base.in_flight < channel->fast_depth && keel_rc_may_skip_signal(channel);
}

/* The caller may still write the data, and then calls keel_rc_post_inline(). */
KEEL_INLINE void keel_rc_prepare_inline(struct keel_dp *dp, struct keel_rc_channel *channel,
					struct keel_wr *wr, bool signaled, bool solicited)
{
	keel_dp_prepare_inline(dp, &wr->work, wr->data, wr->len,
			       keel_rc_take_slot(channel, wr, signaled) |
				       (solicited ? IBV_SEND_SOLICITED : 0));
}

/* A result other than 0 goes to keel_rc_handle_post_error(). */
KEEL_INLINE int keel_rc_post_inline(struct keel_dp *dp, struct keel_rc_channel *channel)
{
	return keel_dp_post_inline(dp, &channel->qp);
}

#endif
