/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiver's side of a rendezvous: it reads the sender's windows into the receive's buffer. */
#ifndef KEEL_PROTO_FETCH_H
#define KEEL_PROTO_FETCH_H

#include "proto/bulk.h"
#include "proto/recv.h"

struct keel_fetch {
	struct keel_bulk bulk; /* of the present window */
	struct keel_hash_node by_id;
	struct keel_list node; /* in its link's list */
	uint32_t generation;
	uint64_t offer_id;
	bool reading; /* else it waits for a window */
	struct keel_slot slot;
	struct keel_envelope envelope;
};

/* Fills the slot and finishes it, now or later. */
void keel_fetch_start(const struct keel_announcement *announcement, const struct keel_slot *slot,
		      const struct keel_envelope *envelope);
/* Tells the sender that its message is taken, but will not be read. */
void keel_fetch_discard(const struct keel_announcement *announcement);

/* Takes a body in host order, and returns false if it breaks the protocol. */
bool keel_fetch_handle_window(struct keel_link *link, const struct keel_rendezvous *body);

/* Fails the link's fetches. Their reads have been ended. */
void keel_fetch_end_session(struct keel_link *link, int cause);

#endif
