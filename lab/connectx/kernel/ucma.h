/* SPDX-License-Identifier: BSD-2-Clause */
/* /dev/infiniband/rdma_cm: each command is a front on a call of the simulator's rdma_cm. */
#ifndef KEEL_CONNECTX_KERNEL_UCMA_H
#define KEEL_CONNECTX_KERNEL_UCMA_H

/* Returns a descriptor, or a negative errno. */
int cx_ucma_open(void);

#endif
