/* SPDX-License-Identifier: BSD-2-Clause */
/* A shared receive context for UD endpoints: an SRQ that holds the caller's buffers. */
#ifndef KEEL_DGRAM_SRQ_H
#define KEEL_DGRAM_SRQ_H

#include "dgram/ep.h"

extern const struct keel_ep_class keel_dgram_srq_class;

int keel_dgram_srq_open(struct keel_domain *domain, const struct fi_rx_attr *attr,
			struct fid_ep **fid, void *context);

/* Sets `shared_rx`, as an endpoint is enabled. */
int keel_dgram_srq_join(struct keel_dgram *dgram);

static inline bool keel_dgram_srq_is_possible(const struct keel_nic_caps *caps)
{
	return !(caps->quirks & (KEEL_QUIRK_NO_SRQ | KEEL_QUIRK_NO_UD)) &&
	       caps->attr.max_srq_sge >= 2;
}

#endif
