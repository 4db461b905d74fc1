/* SPDX-License-Identifier: BSD-2-Clause */
/* An RDM endpoint's receive calls: they find the source, and hand over to proto/. */
#ifndef KEEL_RDM_RECV_H
#define KEEL_RDM_RECV_H

#include "rdm/ep.h"

/* The general form, for struct keel_ep_class. */
ssize_t keel_rdm_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_rdm_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
		       uint64_t tag, uint64_t ignore, void *context);

/* The same under the lock. The caller runs the poller's tasks. */
ssize_t keel_rdm_start_recv(struct keel_rdm *rdm, const struct fi_msg_tagged *msg, uint64_t flags);

#endif
