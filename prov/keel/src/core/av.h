/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. Maps and tables are alike. Inserting makes no connection. */
#ifndef KEEL_CORE_AV_H
#define KEEL_CORE_AV_H

#include "core/addr_table.h"
#include "core/domain.h"

/* An endpoint that must hear of insertions and removals. It is told inside the domain's gate. */
struct keel_av_observer {
	struct keel_list node;
	void (*changed)(struct keel_av_observer *observer, fi_addr_t index,
			const struct keel_name *name);
};

struct keel_av {
	struct fid_av fid;
	struct keel_domain *domain;
	struct keel_addr_table table; /* inside the domain's gate, as are the observers */
	struct keel_list observers;
	atomic_int users;
};

int keel_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
		 void *context);
/* NULL unless `fid` is an AV of keel's. */
struct keel_av *keel_av_of(struct fid *fid);

/* For a data call, inside the gate. False, with a log line, if the handle is not in use. */
bool keel_av_resolve(const struct keel_av *av, fi_addr_t handle, union keel_addr *addr);

#endif
