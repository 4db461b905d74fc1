/* SPDX-License-Identifier: BSD-2-Clause */
/* The variants of libfabric's atomic calls, as fronts on an endpoint class's general form. */
#ifndef KEEL_CORE_ATOMIC_CALLS_H
#define KEEL_CORE_ATOMIC_CALLS_H

#include <rdma/fi_atomic.h>

#include "core/atomic_math.h"
#include "util/iov.h"

struct keel_vector {
	struct iovec iov[KEEL_IOV_LIMIT];
	size_t count;
};

/* A call that has been checked. Each vector that its operation uses holds `len` bytes. */
struct keel_atomic_call {
	struct keel_atomic_op op;
	size_t size, len; /* of one element, and of all */
	struct keel_vector operands, compares, results;
	struct fi_rma_ioc remote[KEEL_IOV_LIMIT]; /* none is empty, and they add up exactly */
	size_t remote_count;
	fi_addr_t peer;
	void *context;
	uint64_t data;
};

extern struct fi_ops_atomic keel_atomic_ops;

/* Answers for the endpoint type of the info that the domain was opened with. */
int keel_query_atomic(struct fid_domain *fid, enum fi_datatype type, enum fi_op op,
		      struct fi_atomic_attr *attr, uint64_t flags);

#endif
