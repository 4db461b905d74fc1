/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Getting attention: a peer's, by its doorbell and its socket, and that of this side's own polls.
 */
#ifndef KEEL_TRANSPORT_SHM_NOTIFY_H
#define KEEL_TRANSPORT_SHM_NOTIFY_H

#include "transport/shm/state.h"

enum keel_shm_urgency {
	KEEL_SHM_WAKE_NOBODY,
	KEEL_SHM_WAKE_SLEEPER, /* a peer that waits for any completion */
	KEEL_SHM_SOLICITED,    /* or the control thread of one that is not polling */
};

/* Has the peer's next poll visit the channel. */
void keel_shm_ring_peer(struct keel_shm_channel *channel, enum keel_shm_urgency urgency);
/* For a record that has been published. It does not ring a peer that is polling. */
void keel_shm_announce(struct keel_shm_channel *channel, enum keel_shm_urgency urgency);
/* Has this side's next poll visit the channel. */
void keel_shm_ring_self(struct keel_shm_channel *channel);

/* As keel_poller_request_events(), for what peers write. */
void keel_shm_request_wakeup(struct keel_shm_iface *iface, bool solicited_only);
/* Keeps the application from sleeping, while there is work that no peer will announce. */
void keel_shm_keep_awake(struct keel_shm_iface *iface);
/* After a change in the channels that are polled, or that have reads. */
void keel_shm_update_attention(struct keel_shm_iface *iface);

#endif
