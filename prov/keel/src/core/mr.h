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

/* A key holds the adapter's rkey in its lower half. The upper half is reserved, and 0. */
static inline bool keel_key_is_valid(uint64_t key)
{
	return key <= UINT32_MAX;
}

#endif
