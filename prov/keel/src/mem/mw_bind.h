/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Binding type 1 memory windows. A bind is a work request, and a failed one breaks its QP, so binds
 * go through a private loopback QP. This has its own lock; callers hold no worker's lock.
 */
#ifndef KEEL_MEM_MW_BIND_H
#define KEEL_MEM_MW_BIND_H

#include <pthread.h>

#include "nic/nic.h"
#include "util/addr.h"

struct keel_mw_bind {
	struct keel_nic *nic;
	union keel_addr addr; /* for the QP's path */
	pthread_mutex_t lock;
	bool probed, works; /* windows have been tried; and the device has them */
	struct ibv_cq *cq;
	struct ibv_qp *qp; /* made when first needed */
};

void keel_mw_bind_init(struct keel_mw_bind *mw_bind, struct keel_nic *nic,
		       const union keel_addr *addr);
void keel_mw_bind_destroy(struct keel_mw_bind *mw_bind);
/* Destroys the QP, which keeps a GID index in use. Windows stay bound. */
void keel_mw_bind_release_qp(struct keel_mw_bind *mw_bind);

/* Whether the device really has windows, so that regions should allow them. */
bool keel_mw_bind_is_supported(struct keel_mw_bind *mw_bind);

/* Returns 0; -FI_EDOMAIN; or -FI_EOPNOTSUPP if this window has to be made in another way. */
int keel_mw_bind_window(struct keel_mw_bind *mw_bind, struct ibv_mr *region, void *addr, size_t len,
			int access, struct ibv_mw **window);

#endif
