/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. Maps and tables are alike. Inserting makes no connection. */
#ifndef KEEL_CORE_AV_H
#define KEEL_CORE_AV_H

#include "core/addr_table.h"
#include "core/domain.h"
#include "util/hash.h"

/* Notifies an endpoint of insertions and removals, with the worker's lock held. */
struct keel_av_observer {
	struct keel_list node; /* empty, except while a notification is due */
	void (*changed)(struct keel_av_observer *observer, fi_addr_t index,
			const struct keel_name *name);
};

/* An observer is told only of the names in which it has an interest, and of a few by chance. */
struct keel_av_interest {
	struct keel_hash_node by_name;
	struct keel_av_observer *observer;
};

/* It is changed under all of the domain's locks, and so read under any. */
struct keel_av {
	struct fid_av fid;
	struct keel_domain *domain;
	struct keel_addr_table table;
	/* A handle has its index in these bits, and the receive context in the rest. */
	fi_addr_t index_mask;
	unsigned int context_shift;
	bool has_user_ids; /* it was opened with FI_AV_USER_ID */

	/* Any worker adds to these. */
	alignas(KEEL_CACHE_LINE) pthread_mutex_t interests_lock;
	struct keel_hash interests;
	atomic_int users; /* bound endpoints */
};

int keel_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
		 void *context);
/* NULL unless `fid` is an AV of keel's. */
struct keel_av *keel_av_of(struct fid *fid);

/* For a data call, under the worker's lock. Logs and returns false if the handle is not in use. */
bool keel_av_resolve(const struct keel_av *av, fi_addr_t handle, union keel_addr *addr);

/* The receive context that fi_rx_addr() has put in a handle. */
static inline unsigned int keel_av_context_of(const struct keel_av *av, fi_addr_t handle)
{
	return (handle & ~av->index_mask) >> av->context_shift;
}

/* The rest need a worker's lock. False if the name is not in the AV; `*source` is set anyway. */
bool keel_av_find_source(const struct keel_av *av, const struct keel_name *name, fi_addr_t *source);

void keel_av_add_interest(struct keel_av *av, struct keel_av_interest *interest,
			  struct keel_av_observer *observer, const struct keel_name *name);
void keel_av_remove_interest(struct keel_av *av, struct keel_av_interest *interest);

#endif
