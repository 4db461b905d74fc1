/* SPDX-License-Identifier: BSD-2-Clause */
/* How near a device is to the CPUs on which the process may run, from hwloc. */
#ifndef KEEL_NIC_LOCALITY_H
#define KEEL_NIC_LOCALITY_H

#include "nic/port_addr.h"

/*
 * Fills in each `distance`: 0 if one of the process's CPUs is next to the device, if all are on one
 * device, or if hwloc cannot load the topology. Otherwise the size, in CPUs, of the smallest part
 * of the machine that holds both. A device on no bus is furthest. Results are cached until the CPU
 * affinity changes.
 */
void keel_locality_measure(struct keel_port_addr *const *port_addr, size_t count);

#endif
