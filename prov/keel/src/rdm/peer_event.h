/* SPDX-License-Identifier: BSD-2-Clause */
/* Reports each change in a peer's state once: in the log, in the totals, and to a subscriber. */
#ifndef KEEL_RDM_PEER_EVENT_H
#define KEEL_RDM_PEER_EVENT_H

#include "rdm/path.h"

/* What has been reported so far. */
struct keel_peer_event {
	uint32_t state;	       /* FI_KEEL_PEER_SUSPENDED, _FAILED or 0 */
	int cause;	       /* of that state */
	uint64_t since;	       /* when the peer became unreachable */
	struct keel_path path; /* of the last connection */
};

void keel_peer_event_init(struct keel_peer *peer);

void keel_peer_event_closed(struct keel_peer *peer);
void keel_peer_event_suspended(struct keel_peer *peer, int cause);
void keel_peer_event_failed(struct keel_peer *peer, int cause);
/* For each new connection: it may have resumed, or moved, or both. */
void keel_peer_event_connected(struct keel_peer *peer);

bool keel_peer_event_is_wanted(const struct keel_rdm *rdm, uint32_t event);
void keel_peer_event_get_totals(const struct keel_rdm *rdm, struct fi_keel_peer_totals *totals);

#endif
