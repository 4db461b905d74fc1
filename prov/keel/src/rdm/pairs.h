/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A scalable endpoint's contexts. The transmit and the receive context with one index are a pair,
 * which is an RDM endpoint on the worker with that index. It is opened when first needed.
 */
#ifndef KEEL_RDM_PAIRS_H
#define KEEL_RDM_PAIRS_H

#include "rdm/ep.h"

struct keel_pairs {
	struct keel_ep ep; /* the scalable endpoint: it has the AV and the EQ */
	struct keel_rdm_group group;
	struct fi_info *info; /* of one pair */
	size_t tx_count;
	pthread_mutex_t lock; /* for the rest; taken before a worker's */
	struct keel_rdm *pair[KEEL_MAX_CONTEXTS];
	uint64_t open_tx, open_rx; /* a bit for each context that the application has */
};

/* Callers of both hold `lock`. */
int keel_pairs_get(struct keel_pairs *pairs, size_t index, struct keel_rdm **rdm);
/* Enables pair 0 too, which listens for all. Repeating does nothing. */
int keel_pairs_enable(struct keel_pairs *pairs, struct keel_rdm *rdm);

#endif
