/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads from a peer's memory, by cross-memory attach. keel uses what right to trace the peer it
 * has, and never widens that. Half of a long read is offered to the peer, which writes it if it is
 * polling, so that two CPUs copy.
 */
#ifndef KEEL_TRANSPORT_SHM_CMA_H
#define KEEL_TRANSPORT_SHM_CMA_H

#include "transport/shm/state.h"

/* Bytes that the peer has been told that it may read. No others are written to it. */
struct keel_shm_segment {
	struct keel_list node; /* detaching it ends that */
	const char *addr;
	size_t len;
};

static inline void keel_shm_expose(struct keel_shm_channel *channel,
				   struct keel_shm_segment *segment)
{
	keel_list_move(&channel->cma.segments, &segment->node);
}

void keel_shm_cma_init(struct keel_shm_cma *cma);
/* Once the peer's ring is mapped: finds out whether the channel can read. */
void keel_shm_cma_probe(struct keel_shm_channel *channel);
void keel_shm_post_read(struct keel_shm_channel *channel, struct keel_wr *wr);
/* Goes on with one read of one channel. They take turns. */
void keel_shm_cma_progress(struct keel_shm_iface *iface);
/* Whether any read could go on without its peer. */
bool keel_shm_cma_can_progress(const struct keel_shm_iface *iface);
/* For a private copy of an offer. It may be declined. */
void keel_shm_cma_take_offer(struct keel_shm_channel *channel,
			     const struct keel_shm_record *record);

/* For a channel that closes: no further read is carried out. */
void keel_shm_cma_stop(struct keel_shm_channel *channel);
/* Whether the peer may yet write to the buffer of a read. */
bool keel_shm_cma_is_lent(const struct keel_shm_channel *channel);
/* Moves the reads to `unfinished`, and forgets the segments. */
void keel_shm_cma_destroy(struct keel_shm_channel *channel, struct keel_list *unfinished);

#endif
