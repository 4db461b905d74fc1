/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection requests that await their answer: the handles that FI_CONNREQ gives out. */
#ifndef KEEL_MSG_REQUEST_H
#define KEEL_MSG_REQUEST_H

#include "core/domain.h"
#include "core/fabric.h"
#include "nic/cm_id.h"

/* These two are called inside the fabric's gate. The first gives NULL without memory. */
struct keel_request *keel_request_open(struct keel_fabric *fabric, struct keel_cm_id *cm_id);
/* -FI_EINVAL if `handle` is not an open request of the fabric. */
int keel_request_reject(struct keel_fabric *fabric, struct fid *handle, const void *data,
			size_t len);

/*
 * Outside any gate: moves the request that `handle` stands for to a domain, and gives its local
 * address. -FI_ENOENT if it is not an open request of the domain's fabric.
 */
int keel_request_take(struct keel_domain *domain, struct fid *handle, enum keel_service service,
		      struct keel_cm_id **cm_id, union keel_addr *local);

#endif
