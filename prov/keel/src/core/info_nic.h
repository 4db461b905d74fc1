/* SPDX-License-Identifier: BSD-2-Clause */
/* The `nic` of a struct fi_info. libfabric copies, prints and frees it through its operations. */
#ifndef KEEL_CORE_INFO_NIC_H
#define KEEL_CORE_INFO_NIC_H

#include <rdma/fabric.h>

#include "nic/port_addr.h"

/* NULL without memory. */
struct fid_nic *keel_info_nic_create(const struct keel_port_addr *port_addr);

#endif
