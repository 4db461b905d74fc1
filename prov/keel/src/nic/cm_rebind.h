/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping rdma_cm ids in step with the GID table. An id or a QP keeps its GID index in use even
 * after the address has gone, and the kernel cannot refill an index that is in use. So keel
 * releases such ids at once. Callers hold the reactor's lock.
 */
#ifndef KEEL_NIC_CM_REBIND_H
#define KEEL_NIC_CM_REBIND_H

#include "nic/cm_id.h"

/* Releases every id whose GID has left its index, and binds the ids that wait for an address. */
void keel_cm_rebind_all(struct keel_reactor *reactor);

#endif
