/* SPDX-License-Identifier: BSD-2-Clause */
/* Passive endpoints, and their requests: the handles of FI_CONNREQ. Callers hold no lock. */
#ifndef KEEL_MSG_LISTENER_H
#define KEEL_MSG_LISTENER_H

#include "core/ep.h"

int keel_listener_open(struct keel_fabric *fabric, enum keel_service service,
		       const struct fi_info *info, struct fid_pep **pep, void *context);

/*
 * For an active endpoint that is opened with `info->handle`. An unanswered request is moved to the
 * domain, and sets `*cm_id`. A passive endpoint that does not listen frees its address, `*addr`.
 */
int keel_listener_take_handle(struct keel_domain *domain, struct fid *handle,
			      enum keel_service service, struct keel_cm_id **cm_id,
			      union keel_addr *addr);

#endif
