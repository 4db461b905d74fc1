/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The monitor's registry of observers and of the devices that they want watched. It reports added,
 * failed and removed devices, and passes changes to observers. Callers hold the monitor's lock.
 */
#ifndef KEEL_NIC_MONITOR_REGISTRY_H
#define KEEL_NIC_MONITOR_REGISTRY_H

#include <string.h>

#include "nic/monitor/device.h"
#include "nic/monitor/monitor.h"

extern struct keel_registry {
	struct keel_list observers, devices;
	int epoll_fd; /* holds each device's descriptor for events */
} keel_registry;

#define keel_registry_for_each_port(device, port)                                                 \
	keel_list_for_each(device, &keel_registry.devices, node)                                  \
		for (size_t i_ = 0; i_ < (device)->port_count && ((port) = &(device)->ports[i_]); \
		     i_++)

/* For NULL, whether the observer wants all devices. */
static inline bool keel_observer_wants(const struct keel_observer *observer, const char *device)
{
	return !observer->device || (device && !strcmp(observer->device, device));
}

void keel_registry_init(int epoll_fd);
/* Adds the observer, even if it fails, and opens the observer's devices. */
int keel_registry_add(struct keel_observer *observer);
void keel_registry_remove(struct keel_observer *observer);
/* Whether an observer wants the device watched. For NULL, whether one wants all devices. */
bool keel_registry_is_wanted(const char *device);
/* Sets the `wants_` fields of a check of that device. */
void keel_registry_find_interest(const char *device, struct keel_check *check);

void keel_registry_report(const struct keel_change *change);
void keel_registry_report_gids_moved(const char *device);

/* Reports the devices that have failed; with `scan`, also those that have come or gone. */
void keel_registry_review(enum fi_keel_source source, bool scan);
/* For a descriptor that would stay readable for ever. */
void keel_registry_stop_listening(const struct keel_device *device);

#endif
