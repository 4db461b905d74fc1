/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Binding the adapter's memory windows, of type 1. A bind is a work request, and one that fails
 * takes its QP down, so they go through a private QP that is connected to itself. The binder has a
 * lock of its own, and is called outside any gate.
 */
#ifndef KEEL_MEM_BINDER_H
#define KEEL_MEM_BINDER_H

#include <pthread.h>

#include "nic/nic.h"
#include "util/addr.h"

struct keel_binder {
	struct keel_nic *nic;
	union keel_addr addr; /* for the QP's path */
	pthread_mutex_t lock;
	bool probed, works;
	struct ibv_cq *cq;
	struct ibv_qp *qp; /* made when first needed */
};

void keel_binder_init(struct keel_binder *binder, struct keel_nic *nic,
		      const union keel_addr *addr);
void keel_binder_destroy(struct keel_binder *binder);
/* Destroys the QP, which holds a GID's place. Windows stay as they are. */
void keel_binder_let_go(struct keel_binder *binder);

/* Whether the device really has windows, so that regions should allow them. */
bool keel_binder_works(struct keel_binder *binder);

/* Returns 0; -FI_EDOMAIN; or -FI_EOPNOTSUPP if this window has to be made in another way. */
int keel_binder_bind(struct keel_binder *binder, struct ibv_mr *region, void *addr, size_t len,
		     int access, struct ibv_mw **window);

#endif
