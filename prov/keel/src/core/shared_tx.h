/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shared transmit contexts. A QP cannot serve two endpoints, so each keeps its own queues, and the
 * context holds nothing. What can be shared, the domain's endpoints share anyway.
 */
#ifndef KEEL_CORE_SHARED_TX_H
#define KEEL_CORE_SHARED_TX_H

#include <rdma/fi_endpoint.h>

#include "core/domain.h"

struct keel_shared_tx {
	struct fid_stx fid;
	struct keel_domain *domain;
};

int keel_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **fid,
			void *context);

/* NULL unless `fid` is one of keel's. */
struct keel_shared_tx *keel_shared_tx_of(struct fid *fid);

#endif
