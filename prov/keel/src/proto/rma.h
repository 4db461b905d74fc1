/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's RMA writes and reads, over a link. */
#ifndef KEEL_PROTO_RMA_H
#define KEEL_PROTO_RMA_H

#include "proto/bulk.h"

struct keel_rma {
	struct keel_bulk bulk;
	struct keel_list node; /* in its link's list */
	uint64_t id;
	struct iovec local[KEEL_IOV_LIMIT];
	size_t remote_count;
	void *context;
	uint64_t flags;
};

/* Queues the operation. `flags` has FI_READ or FI_WRITE. */
ssize_t keel_rma_start(struct keel_link *link, const struct fi_msg_rma *msg, uint64_t flags);

#endif
