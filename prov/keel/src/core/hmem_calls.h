/* SPDX-License-Identifier: BSD-2-Clause */
/* The call tables of an endpoint with FI_HMEM. Other endpoints make none of these tests. */
#ifndef KEEL_CORE_HMEM_CALLS_H
#define KEEL_CORE_HMEM_CALLS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

struct keel_hmem_guard {
	struct fi_ops_msg msg;
	struct fi_ops_tagged tagged;
	struct fi_ops_rma rma;
	struct fi_ops_atomic atomic;
	const struct fi_ops_msg *host_msg;
	const struct fi_ops_tagged *host_tagged;
	const struct fi_ops_rma *host_rma;
};

/* Keeps device memory off the fast paths that the endpoint has now, and refuses atomics on it. */
void keel_hmem_guard_calls(struct keel_hmem_guard *guard, struct fid_ep *fid);

#endif
