/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A channel on an RC QP. The connection manager opens it and connects its QP. The link does the
 * rest, through transport/transport.h and the fast paths of transport/rc/post.h.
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

/* The scratch byte that this side offers for KEEL_CHANNEL_READ_FLUSHES, and the peer's. */
struct keel_remote_scratch keel_rc_own_scratch(const struct keel_rc_channel *channel);
void keel_rc_set_peer_scratch(struct keel_rc_channel *channel, struct keel_remote_scratch scratch);

static inline struct keel_rc_iface *keel_rc_iface_of(const struct keel_rc_channel *channel)
{
	return keel_container_of(channel->base.iface, struct keel_rc_iface, base);
}

static inline struct keel_rc_channel *keel_rc_channel_of(const struct keel_channel *base)
{
	return keel_container_of(base, struct keel_rc_channel, base);
}

/* With no inline space the link's fast path, which knows no other depth, stays closed. */
static inline void keel_rc_set_depth(struct keel_rc_channel *channel)
{
	channel->base.depth = channel->lone_posts ? 1 : KEEL_RC_DEPTH;
	channel->base.max_inline = channel->lone_posts ? 0 : channel->qp.max_inline;
}

static inline void keel_rc_forget_unsignaled_bounce(struct keel_rc_channel *channel)
{
	keel_rc_iface_of(channel)->bounce_unsignaled -= channel->bounce_unsignaled;
	channel->bounce_unsignaled = 0;
}

#endif
