/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices that fail, go and come. These return 0, or a negative errno. */
#ifndef KEEL_SIM_CORE_HOTPLUG_H
#define KEEL_SIM_CORE_HOTPLUG_H

#include "core/world.h"

int sim_device_fail(struct sim_device *device);
/* Only the CQs, or the SRQs, that it has now, and with them their QPs. */
int sim_device_fail_cqs(struct sim_device *device);
int sim_device_fail_srqs(struct sim_device *device);
int sim_device_remove(struct sim_device *device);
int sim_device_restore(struct sim_device *device);

#endif
