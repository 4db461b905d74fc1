/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabric. It opens no device: it makes domains and EQs, and holds what listeners share. */
#ifndef KEEL_CORE_FABRIC_H
#define KEEL_CORE_FABRIC_H

#include <stdatomic.h>

#include "core/kind.h"
#include "nic/monitor/monitor.h"
#include "nic/reactor.h"

struct keel_cm_id;

/* A connection request that is not yet answered. It may outlive its passive endpoint. */
struct keel_request {
	struct fid fid;
	struct keel_list node;
	struct keel_cm_id *cm_id;
};

struct keel_fabric {
	struct fid_fabric fid;
	const struct keel_kind *const *kinds;
	atomic_int users;	      /* objects that are open on it */
	pthread_mutex_t reactor_lock; /* for opening `reactor` */
	bool reactor_is_open;
	/* For listeners, which have no domain. Its lock is taken before a domain's. */
	struct keel_reactor reactor;
	struct keel_observer observer;	      /* of all devices, while `reactor` is open */
	struct keel_list listeners, requests; /* msg/ keeps these, under the reactor's lock */
	/* Answered requests, for reuse. Not freed: fi_tostr() dereferences an info's handle. */
	struct keel_list spent_requests;
	size_t spent_count;
};

int keel_fabric_open(const struct keel_kind *const *kinds, struct fi_fabric_attr *attr,
		     struct fid_fabric **fid, void *context);

/* Opens `fabric->reactor`, if that was not done before. */
int keel_fabric_open_reactor(struct keel_fabric *fabric);

static inline struct keel_fabric *keel_fabric_of(struct fid_fabric *fid)
{
	return keel_container_of(fid, struct keel_fabric, fid);
}

#endif
