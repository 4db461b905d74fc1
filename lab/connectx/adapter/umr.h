/* SPDX-License-Identifier: BSD-2-Clause */
/* UMR WQEs, in the forms with which libmlx5 binds and invalidates memory windows. */
#ifndef KEEL_CONNECTX_ADAPTER_UMR_H
#define KEEL_CONNECTX_ADAPTER_UMR_H

#include "core/world.h"

/* Returns what is malformed, or NULL. */
const char *cx_umr_decode(const void *wqe, size_t size, struct sim_send *send);

#endif
