/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sender's side of a rendezvous. It announces the message, and opens its buffer to the
 * receiver's reads one window at a time, so that a message of any size fits any limit on pinning.
 */
#ifndef KEEL_PROTO_OFFER_H
#define KEEL_PROTO_OFFER_H

#include "proto/link.h"
#include "util/iov.h"

struct keel_offer {
	struct keel_hash_node by_id;
	struct keel_list node; /* in its link's list */
	struct keel_link *link;
	uint32_t generation;
	struct iovec iov[KEEL_IOV_LIMIT];
	size_t iov_count;
	size_t len;
	void *context;
	uint64_t flags;
	struct keel_reg window;
	/* The receiver's last request, and the task that answers it. */
	uint64_t fetch_id;
	size_t position;
	struct keel_task answer;
	int cause; /* why a window could not be opened */
};

/* Queues the announcement. `header` has the message's tag, data and flags. */
int keel_offer_start(struct keel_link *link, const struct keel_header *header,
		     const struct fi_msg_tagged *msg, size_t len, uint64_t flags);

/* These take a body in host order, and return false if it breaks the protocol. */
bool keel_offer_handle_request(struct keel_link *link, const struct keel_rendezvous *body);
bool keel_offer_handle_done(struct keel_link *link, const struct keel_rendezvous *body);

/* The receiver will ask for each again. */
void keel_offer_close_windows(struct keel_link *link);

/* Makes the offer of an unsent announcement belong to the link's new session. */
void keel_offer_carry_over(struct keel_link *link, const struct keel_header *message);
/* Fails the offers of sessions that have ended. */
void keel_offer_end_session(struct keel_link *link, int cause);

#endif
