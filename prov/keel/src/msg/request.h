/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection requests that are not yet accepted or rejected: the handles of FI_CONNREQ. */
#ifndef KEEL_MSG_REQUEST_H
#define KEEL_MSG_REQUEST_H

#include "core/domain.h"
#include "core/fabric.h"
#include "nic/cm_id.h"

/* Callers of these two hold the fabric's lock. The first returns NULL if out of memory. */
struct keel_request *keel_request_open(struct keel_fabric *fabric, struct keel_cm_id *cm_id);
/* -FI_EINVAL if `handle` is not an open request of the fabric. */
int keel_request_reject(struct keel_fabric *fabric, struct fid *handle, const void *data,
			size_t len);

/*
 * Moves the request that `handle` stands for to a domain, and gives its local address. Returns
 * -FI_ENOENT if it is not an open request of the domain's fabric. The caller holds no lock.
 */
int keel_request_take(struct keel_domain *domain, struct fid *handle, enum keel_service service,
		      struct keel_cm_id **cm_id, union keel_addr *local);

#endif
