/* SPDX-License-Identifier: BSD-2-Clause */
/* The present state of the machine's devices, ports and addresses, for fi_get_val(). */
#ifndef KEEL_CORE_INVENTORY_H
#define KEEL_CORE_INVENTORY_H

#include <rdma/fabric.h>
#include <stdatomic.h>

/* The caller holds no worker's lock. `sequence` is that of an EQ's last entry, or NULL. */
int keel_inventory_get(const struct fi_fid_var *var, const atomic_uint_least64_t *sequence);

#endif
