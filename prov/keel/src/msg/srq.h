/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A shared receive context for bare MSG endpoints: the adapter's SRQ, into which the caller's own
 * buffers are posted. Callers hold the worker's lock, except for keel_srq_open().
 */
#ifndef KEEL_MSG_SRQ_H
#define KEEL_MSG_SRQ_H

#include "msg/ep.h"

extern const struct keel_ep_class keel_srq_class;

int keel_srq_open(struct keel_domain *domain, const struct fi_rx_attr *attr, uint32_t depth,
		  struct fid_ep **fid, void *context);

/* Creates the endpoint's QP on the context that it is bound to. */
int keel_srq_create_qp(struct keel_msg *msg, struct keel_qp_attr *attr,
		       const struct keel_qp_ops *ops);
/* Removes an endpoint whose QP is gone from its context, if it is in one. */
void keel_srq_leave(struct keel_msg *msg);

#endif
