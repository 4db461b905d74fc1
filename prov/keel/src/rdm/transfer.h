/* SPDX-License-Identifier: BSD-2-Clause */
/* An RDM endpoint's transmit calls, in any case: they find the peer, and hand over to proto/. */
#ifndef KEEL_RDM_TRANSFER_H
#define KEEL_RDM_TRANSFER_H

#include "core/trigger.h"
#include "rdm/ep.h"

/* The general forms, for struct keel_ep_class. */
ssize_t keel_rdm_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_rdm_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags);
ssize_t keel_rdm_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags);

/* For a triggered operation, under the lock. */
ssize_t keel_rdm_start_transmit(struct keel_rdm *rdm, const struct keel_call *call);

/*
 * For one buffer, with an operation's flags. A fast path falls back on these, even with its lock.
 */
ssize_t keel_rdm_send_buffer(struct fid_ep *fid, const void *buf, size_t len, void **desc,
			     fi_addr_t dest, uint64_t tag, uint64_t data, void *context,
			     uint64_t flags);
ssize_t keel_rdm_rma_buffer(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t dest,
			    uint64_t addr, uint64_t key, void *context, uint64_t flags);

#endif
