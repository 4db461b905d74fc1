/* SPDX-License-Identifier: BSD-2-Clause */
/* An RDM endpoint's data calls: they find the peer, and hand over to proto/. */
#ifndef KEEL_RDM_TRANSFER_H
#define KEEL_RDM_TRANSFER_H

#include "rdm/ep.h"

extern struct fi_ops_msg keel_rdm_msg_ops;
extern struct fi_ops_tagged keel_rdm_tagged_ops;

/* The general forms, for struct keel_ep_class. */
ssize_t keel_rdm_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_rdm_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_rdm_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags);
ssize_t keel_rdm_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags);

#endif
