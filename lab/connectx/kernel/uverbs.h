/* SPDX-License-Identifier: BSD-2-Clause */
/* /dev/infiniband/uverbs0. */
#ifndef KEEL_CONNECTX_KERNEL_UVERBS_H
#define KEEL_CONNECTX_KERNEL_UVERBS_H

/* Returns a descriptor, or a negative errno. */
int cx_uverbs_open(void);

#endif
