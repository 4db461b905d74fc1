/* SPDX-License-Identifier: BSD-2-Clause */
/* Telling of a checksummed datagram: in the endpoint's totals, and on its EQ. */
#ifndef KEEL_DGRAM_VERDICT_H
#define KEEL_DGRAM_VERDICT_H

#include "dgram/ep.h"

struct keel_dgram_sender {
	union keel_addr addr; /* of no family if it is unknown */
	fi_addr_t handle;
};

/* Returns the enum keel_cause with which the receive fails, if it does. */
int keel_verdict_count(struct keel_dgram *dgram, const struct keel_frame *frame);
void keel_verdict_announce(struct keel_dgram *dgram, const struct keel_frame *frame,
			   const struct keel_dgram_sender *sender, void *context, int cause);

static inline uint32_t keel_verdict_event(int cause)
{
	return cause ? FI_KEEL_CSUM_FAILED : FI_KEEL_CSUM_PASSED;
}

static inline bool keel_verdict_is_wanted(const struct keel_dgram *dgram, int cause)
{
	return dgram->subscription &&
	       keel_subscription_has(dgram->subscription, keel_verdict_event(cause));
}

#endif
