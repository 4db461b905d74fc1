/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where the devices that have a PCI address are: a folder for each that stands in for sysfs, and a
 * topology for hwloc. These are the only files of a world. Without such a device there are none.
 */
#ifndef KEEL_SIM_LAUNCHER_MACHINE_H
#define KEEL_SIM_LAUNCHER_MACHINE_H

/* Exits if it cannot. The files are removed when this process exits. */
void sim_machine_describe(void);

#endif
