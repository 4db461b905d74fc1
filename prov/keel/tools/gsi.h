/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a port's GSI QP, which carries all of rdma_cm's messages. It comes by netlink. */
#ifndef KEELCTL_GSI_H
#define KEELCTL_GSI_H

#include <stdbool.h>
#include <stdint.h>

/* False also if the kernel does not say, as outside the first PID namespace. */
bool gsi_has_failed(const char *device, uint32_t port);

#endif
