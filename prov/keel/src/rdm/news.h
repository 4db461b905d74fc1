/* SPDX-License-Identifier: BSD-2-Clause */
/* What becomes of a peer, told once: in the log, in the totals, and to a subscriber. */
#ifndef KEEL_RDM_NEWS_H
#define KEEL_RDM_NEWS_H

#include "rdm/path.h"

/* What has been told so far. */
struct keel_news {
	uint32_t trouble; /* FI_KEEL_PEER_SUSPENDED, _FAILED or 0 */
	int cause;	  /* of the trouble */
	uint64_t since;
	struct keel_path path; /* of the last connection */
};

void keel_news_suspended(struct keel_peer *peer, int cause);
void keel_news_failed(struct keel_peer *peer, int cause);
/* For each new connection: it may have resumed, or moved, or both. */
void keel_news_connected(struct keel_peer *peer);

bool keel_news_is_wanted(const struct keel_rdm *rdm, uint32_t event);
void keel_news_get_totals(const struct keel_rdm *rdm, struct fi_keel_peer_totals *totals);

#endif
