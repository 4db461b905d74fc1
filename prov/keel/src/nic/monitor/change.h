/* SPDX-License-Identifier: BSD-2-Clause */
/* A change to a port or a device, and its line in the log. */
#ifndef KEEL_NIC_MONITOR_CHANGE_H
#define KEEL_NIC_MONITOR_CHANGE_H

#include <rdma/fi_ext_keel.h>

struct keel_change {
	uint32_t event;			 /* FI_KEEL_PORT_DOWN, say */
	struct fi_keel_port_entry entry; /* in `head`, only `source` and `time` are set */
};

typedef void keel_change_fn(const struct keel_change *change);

/* A change with the current time. The caller fills in the fields specific to the event. */
struct keel_change keel_change_make(uint32_t event, const char *device, uint32_t port,
				    enum fi_keel_source source);
void keel_change_log(const struct keel_change *change);

#endif
