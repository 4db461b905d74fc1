/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters. Writers hold the domain's lock. */
#ifndef KEEL_CORE_CNTR_H
#define KEEL_CORE_CNTR_H

#include "core/wait.h"

struct keel_cntr {
	struct fid_cntr fid;
	struct keel_domain *domain;
	uint64_t successes;
	uint64_t errors;
	uint64_t successes_seen, errors_seen; /* the values that the application last read */
	struct keel_wait wait;
	atomic_int users; /* bindings to endpoints and regions */
};

int keel_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		   void *context);
int keel_cntr_trywait(struct fid *fid);
/* NULL unless `fid` is a counter of keel's. */
struct keel_cntr *keel_cntr_of(struct fid *fid);

/* Both take NULL, for no counter. */
static inline void keel_cntr_count(struct keel_cntr *cntr)
{
	if (cntr) {
		cntr->successes++;
		keel_wait_notify(&cntr->wait);
	}
}

static inline void keel_cntr_count_error(struct keel_cntr *cntr)
{
	if (cntr) {
		cntr->errors++;
		keel_wait_notify(&cntr->wait);
	}
}

#endif
