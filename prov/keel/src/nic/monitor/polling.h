/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the monitor looks at once a second, for a port whose changes may raise no event. Every rank
 * on a host does so, and a port's query is several commands for the firmware, so that comes last.
 */
#ifndef KEEL_NIC_MONITOR_POLLING_H
#define KEEL_NIC_MONITOR_POLLING_H

#include "nic/monitor/port.h"

bool keel_polling_is_needed(const struct keel_port *port);
bool keel_polling_needs_gids(const struct keel_port *port);
/* Prompts the port if its state may have changed. */
void keel_polling_look(struct keel_port *port, struct keel_check *check);

#endif
