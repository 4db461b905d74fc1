/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's memory regions. Each is one registration, with just the rights asked for. */
#ifndef KEEL_CORE_MR_H
#define KEEL_CORE_MR_H

#include "core/domain.h"

struct keel_mr {
	struct fid_mr fid; /* its descriptor is the keel_mr itself */
	uint32_t lkey;
	struct keel_domain *domain;
	struct ibv_mr *verbs; /* NULL for an empty region */
};

extern struct fi_ops_mr keel_mr_ops;

/* The domain's fi_control() commands, which all concern keys. */
int keel_mr_domain_control(struct fid *fid, int command, void *arg);

static inline uint32_t keel_desc_lkey(const void *desc)
{
	return ((const struct keel_mr *)desc)->lkey;
}

/* Whether every segment that holds a byte has a descriptor. */
static inline bool keel_has_descriptors(const struct iovec *iov, void *const *desc, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len && (!desc || !desc[i]))
			return false;
	}
	return true;
}

/* Logs that a descriptor is missing, and returns the error. */
int keel_refuse_unregistered(void);

/*
 * Describes the first `room` bytes of registered buffers to the adapter, and returns the number of
 * segments. Empty ones are left out, because a length of 0 means 2 GiB to some adapters.
 */
static inline int keel_point_at(struct ibv_sge *sge, const struct iovec *iov, void *const *desc,
				size_t count, size_t room)
{
	int used = 0;

	for (size_t i = 0; i < count; i++) {
		size_t len = keel_min(iov[i].iov_len, room);

		if (len)
			sge[used++] = (struct ibv_sge){ (uintptr_t)iov[i].iov_base, len,
							desc ? keel_desc_lkey(desc[i]) : 0 };
		room -= len;
	}
	return used;
}

/* A key holds the adapter's rkey in its lower half. The upper half is reserved, and 0. */
static inline bool keel_key_is_valid(uint64_t key)
{
	return key <= UINT32_MAX;
}

#endif
