/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading a peer's ring. A record's first slot is copied, so what is checked is what is used. */
#ifndef KEEL_TRANSPORT_SHM_RECV_H
#define KEEL_TRANSPORT_SHM_RECV_H

#include "transport/shm/state.h"

/* Starts and stops passing the channel's packets up. Stopping comes first, and may be repeated. */
void keel_shm_start_rx(struct keel_shm_channel *channel);
void keel_shm_stop_rx(struct keel_shm_channel *channel);
bool keel_shm_is_receiving(const struct keel_shm_channel *channel);

/* Passes up to `most` records up. Returns how many. */
int keel_shm_receive(struct keel_shm_channel *channel, int most);
/* Passes up at least all that the ring holds at the call. */
int keel_shm_receive_all(struct keel_shm_channel *channel);
/*
 * The same, once for each lap of this side's own ring. A sender has no completions to poll for, and
 * would otherwise never see a PAUSE.
 */
static inline void keel_shm_receive_each_lap(struct keel_shm_channel *channel)
{
	if (channel->rx.tx_lap == channel->tx.position / KEEL_SHM_RING_SIZE)
		return;
	channel->rx.tx_lap = channel->tx.position / KEEL_SHM_RING_SIZE;
	keel_shm_receive_all(channel);
}

/* Tells a peer that waits for room how far its ring has been read. */
void keel_shm_answer_room_request(struct keel_shm_channel *channel);

static inline bool keel_shm_has_record(const struct keel_shm_channel *channel)
{
	return atomic_load_explicit(&channel->rx.next->stamp, memory_order_acquire) ==
	       channel->rx.position + 1;
}

#endif
