/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's RC resources. An iface has those on one adapter: buffers to receive into and to
 * send from, and room in a CQ. A channel is on one iface at a time.
 */
#ifndef KEEL_TRANSPORT_RC_IFACE_H
#define KEEL_TRANSPORT_RC_IFACE_H

#include "transport/rc/rx_pool.h"
#include "transport/transport.h"
#include "util/hash.h"

#define KEEL_QPN_CACHE_SIZE 256

struct keel_rc_channel;

struct keel_rc_iface {
	struct keel_iface base;
	struct keel_rx_pool rx_pool;
	struct keel_hash channels; /* those that receive, by QP number */
	struct keel_hw_cq *hw_cq;  /* NULL with rings: then each channel reserves its own entries */
	struct keel_buffers bounce;
	size_t bounce_limit;
	size_t bounce_to_make;	   /* that the limit still allows; 0 if that is less than a slab */
	size_t bounce_unsignaled;  /* an upper bound of those that unsignalled work holds */
	uint64_t bounce_dry_since; /* when a channel first found none; 0 once one has */
	/* Channels that have posted since they were last seen to have no unsignalled work. */
	struct keel_list used;
	uint32_t crowded_posts; /* counts the posts that found half of the slots in use */
	size_t users;		/* open channels; not counted on the home iface */
	struct keel_rc_iface *next;
	/*
	 * With an SRQ: a cache of `channels`, by the low bits of the QP number. No RC QP has the
	 * number 0, so that marks an empty entry.
	 */
	uint32_t cached_qpn[KEEL_QPN_CACHE_SIZE];
	struct keel_rc_channel *cached_channel[KEEL_QPN_CACHE_SIZE];
};

struct keel_rc {
	struct keel_poller *poller;
	size_t packet_size;	   /* of each buffer */
	bool use_rings;		   /* even if the device has an SRQ */
	enum keel_dp_kind dp_kind; /* of the home iface, once it is open */
	struct keel_rc_iface home; /* on the domain's own adapter; spare ifaces follow by `next` */
};

/* Allocates nothing. */
void keel_rc_init(struct keel_rc *rc, struct keel_poller *poller, struct keel_reg_ctx *reg_ctx,
		  size_t packet_size, bool use_rings);
/* Opens the home iface. After a failure it may be tried again. */
int keel_rc_enable(struct keel_rc *rc);
/* No channel may be open. */
void keel_rc_disable(struct keel_rc *rc);
/* For a periodic timer: gets back what idle channels hold, if that is much. Tasks must follow. */
void keel_rc_signal_idle_channels(struct keel_rc *rc);
/* Frees the spare ifaces that have no channel, so that their CQs are no longer polled. */
void keel_rc_close_idle_ifaces(struct keel_rc *rc);

/* The rest is for channels. This finds or opens the iface on the adapter of `reg_ctx`. */
int keel_rc_get_iface(struct keel_rc *rc, struct keel_reg_ctx *reg_ctx,
		      struct keel_rc_iface **iface);
/* For an iface with no free bounce buffer: makes some, if it may. */
void keel_rc_iface_add_bounce(struct keel_rc_iface *iface);
/* Whether unsignalled work has all the bounce buffers that it may keep. */
bool keel_rc_iface_lends_no_bounce(const struct keel_rc_iface *iface);
/* Has the channel that first left work unsignalled post a signal. False if none has any. */
bool keel_rc_iface_signal_oldest(struct keel_rc_iface *iface);
/* Starts and stops passing the channel's packets up. Stopping twice does nothing. */
void keel_rc_start_rx(struct keel_rc_channel *channel);
void keel_rc_stop_rx(struct keel_rc_channel *channel);

#endif
