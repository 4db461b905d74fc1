/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Parking: ending an idle connection by agreement, so that neither side makes another until it has
 * work. The session goes on, and its few numbers can be kept without the link. docs/protocol.md has
 * the exchange.
 */
#ifndef KEEL_LINK_PARK_H
#define KEEL_LINK_PARK_H

#include "link/link.h"

struct keel_link_state {
	uint64_t tx_seq, rx_seq;
	uint32_t peer_ack, discarded;
	struct keel_rx_totals rx_totals;
};

/* Asks the peer, if the link is up and idle. If the peer agrees, the upcall `quiesced` follows. */
bool keel_link_park(struct keel_link *link);
/* False for an answer to no request. */
bool keel_link_handle_park(struct keel_link *link, const struct keel_header *header);
/* For a connection that has ended as agreed: frees the last packets, which need no replay. */
void keel_link_discard_tail(struct keel_link *link);

/* For a link with no connection. False if it has more than the state would hold. */
bool keel_link_save(const struct keel_link *link, struct keel_link_state *state);
/* For a link that has just been initialised. */
void keel_link_restore(struct keel_link *link, const struct keel_link_state *state);

#endif
