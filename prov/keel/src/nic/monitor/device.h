/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the monitor knows of one device. It has a verbs context of its own, so that it gets port
 * events with no domain open. Callers hold the monitor's lock.
 */
#ifndef KEEL_NIC_MONITOR_DEVICE_H
#define KEEL_NIC_MONITOR_DEVICE_H

#include "nic/identity.h"
#include "nic/monitor/port.h"
#include "util/list.h"

struct keel_device {
	struct keel_list node;
	struct keel_nic_caps caps; /* only its name, while there is no context */
	struct keel_identity identity;
	struct ibv_context *context; /* NULL if it could not be opened */
	int error;		     /* from opening it, or from the last check */
	bool got_fatal_event;
	bool muted;	      /* no more events can come */
	bool context_is_dead; /* as after a reset or a removal */
	bool failed;	      /* FI_KEEL_DEVICE_FAILED was reported; the registry sets this */
	size_t port_count;
	struct keel_port *ports;
};

/* NULL without memory. A device that cannot be opened is still made. */
struct keel_device *keel_device_open(struct ibv_device *verbs);
void keel_device_close(struct keel_device *device);

/* Passes the driver's events to the ports. False if no more can ever come. */
bool keel_device_read_events(struct keel_device *device);
void keel_device_check(struct keel_device *device, struct keel_check *check);
/* Whether something can change with no event. */
bool keel_device_needs_routine(const struct keel_device *device);

#endif
