/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. Maps and tables are alike. Inserting makes no connection. */
#ifndef KEEL_CORE_AV_H
#define KEEL_CORE_AV_H

#include "core/addr_table.h"
#include "core/domain.h"
#include "util/hash.h"

/* Notifies an endpoint of insertions and removals, with the domain's lock held. */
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

struct keel_av {
	struct fid_av fid;
	struct keel_domain *domain;
	struct keel_addr_table table; /* under the domain's lock, as are the interests */
	struct keel_hash interests;
	atomic_int users; /* bound endpoints */
};

int keel_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
		 void *context);
/* NULL unless `fid` is an AV of keel's. */
struct keel_av *keel_av_of(struct fid *fid);

/* For a data call, under the domain's lock. Logs and returns false if the handle is not in use. */
bool keel_av_resolve(const struct keel_av *av, fi_addr_t handle, union keel_addr *addr);

/* These two need the domain's lock. */
static inline void keel_av_add_interest(struct keel_av *av, struct keel_av_interest *interest,
					struct keel_av_observer *observer,
					const struct keel_name *name)
{
	interest->observer = observer;
	keel_hash_insert(&av->interests, &interest->by_name, keel_name_hash(name));
}

static inline void keel_av_remove_interest(struct keel_av *av, struct keel_av_interest *interest)
{
	keel_hash_remove(&av->interests, &interest->by_name);
}

#endif
