/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping rdma_cm ids in step with the GID table. An id or a QP holds its GID's place even after
 * the address has gone, and a table whose places are held cannot be filled again. So keel lets go
 * at once. Callers are inside the reactor's gate.
 */
#ifndef KEEL_NIC_CM_REBIND_H
#define KEEL_NIC_CM_REBIND_H

#include "nic/cm_id.h"

/* Lets go of every id whose GID has left its place, and binds those that wait for theirs. */
void keel_cm_rebind_all(struct keel_reactor *reactor);

#endif
