/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint that passes its calls on to another, with default flags of its own: an alias, or a
 * context of a scalable endpoint.
 */
#ifndef KEEL_CORE_PROXY_H
#define KEEL_CORE_PROXY_H

#include "core/ep.h"

struct keel_proxy {
	struct keel_ep ep;
	struct keel_ep *target;
	struct keel_ep_class class;
	int tx_error, rx_error; /* what the calls of a direction give instead, or 0 */
	/* core/forward.c fills these. */
	struct fi_ops_msg msg_ops;
	struct fi_ops_tagged tagged_ops;
	struct fi_ops_rma rma_ops;
};

/* It starts with the target's defaults. keel_proxy_destroy() undoes it. */
void keel_proxy_init(struct keel_proxy *proxy, struct keel_ep *target, struct fi_ops *fid_ops,
		     void *context);
void keel_proxy_destroy(struct keel_proxy *proxy);

/* FI_ALIAS. */
int keel_alias_open(struct keel_ep *target, const struct fi_alias *request);

static inline struct keel_proxy *keel_proxy_of(struct fid *fid)
{
	return keel_container_of(fid, struct keel_proxy, ep.fid.fid);
}

#endif
