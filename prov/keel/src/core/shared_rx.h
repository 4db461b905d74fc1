/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every shared receive context has. It is an endpoint that only takes receives. Each completes
 * on the CQ and counter of the endpoint that its message came to.
 */
#ifndef KEEL_CORE_SHARED_RX_H
#define KEEL_CORE_SHARED_RX_H

#include "core/ep.h"
#include "core/unsupported.h"

ssize_t keel_shared_rx_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_shared_rx_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags);

#define KEEL_SHARED_RX_CLASS(recv_call)                                                     \
	{                                                                                   \
		.send = keel_shared_rx_send, .recv = (recv_call), .rma = keel_shared_rx_rma \
	}

/* As keel_ep_init(). It takes receives at once, with no fi_enable(). */
int keel_shared_rx_init(struct keel_ep *ep, struct keel_domain *domain,
			const struct fi_rx_attr *attr, const struct keel_ep_class *class,
			struct fi_ops *fid_ops, void *context);

/* A CQ may be bound, for completions that have no endpoint: a canceled receive, a failed peek. */
int keel_shared_rx_bind(struct fid *fid, struct fid *other, uint64_t flags);
int keel_shared_rx_control(struct fid *fid, int command, void *arg);

#endif
