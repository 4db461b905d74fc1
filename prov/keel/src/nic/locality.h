/* SPDX-License-Identifier: BSD-2-Clause */
/* How near a device is to the CPUs on which the process may run, from hwloc. */
#ifndef KEEL_NIC_LOCALITY_H
#define KEEL_NIC_LOCALITY_H

struct keel_locality;

/* NULL without memory, which only costs the ordering. So does a topology that cannot be loaded. */
struct keel_locality *keel_locality_open(void);
void keel_locality_close(struct keel_locality *locality);

/*
 * 0 if one of the process's CPUs is next to the device. Otherwise the size, in CPUs, of the
 * smallest part of the machine that holds both. A device that is on no bus is furthest of all.
 * Answers are remembered for as long as the process keeps its CPUs.
 */
int keel_locality_distance(struct keel_locality *locality, const char *device_name);

#endif
