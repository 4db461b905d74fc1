/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The monitor's observers, and the devices that they want watched: which are there, which have
 * failed, and who is told. Callers hold the monitor's lock.
 */
#ifndef KEEL_NIC_ROSTER_H
#define KEEL_NIC_ROSTER_H

#include "nic/device.h"
#include "nic/monitor.h"

extern struct keel_roster {
	struct keel_list observers, devices;
	int epoll_fd; /* holds each device's descriptor for events */
} keel_roster;

#define keel_roster_for_each_port(device, port)                                                   \
	keel_list_for_each(device, &keel_roster.devices, node)                                    \
		for (size_t i_ = 0; i_ < (device)->port_count && ((port) = &(device)->ports[i_]); \
		     i_++)

/* Adds the observer, success or not, and its devices. */
int keel_roster_admit(struct keel_observer *observer);
void keel_roster_dismiss(struct keel_observer *observer);
bool keel_roster_wants_all(void);

void keel_roster_report(const struct keel_change *change);
void keel_roster_report_gids_moved(const char *device);

/* Reports the devices that have failed; with `scan`, also those that have come or gone. */
void keel_roster_review(enum fi_keel_source source, bool scan);
/* For a descriptor that would stay readable for ever. */
void keel_roster_stop_listening(const struct keel_device *device);

#endif
