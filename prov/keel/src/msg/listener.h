/* SPDX-License-Identifier: BSD-2-Clause */
/* Passive endpoints. Callers hold no lock. */
#ifndef KEEL_MSG_LISTENER_H
#define KEEL_MSG_LISTENER_H

#include "core/ep.h"

int keel_listener_open(struct keel_fabric *fabric, enum keel_service service,
		       const struct fi_info *info, struct fid_pep **pep, void *context);

/* If `handle` is a passive endpoint that does not listen, frees its address for an active one. */
int keel_listener_give_up_address(struct keel_fabric *fabric, struct fid *handle,
				  union keel_addr *addr);

#endif
