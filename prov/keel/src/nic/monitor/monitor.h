/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one watcher of ports and devices. It runs on the control thread while it has
 * observers, and looks when a driver, rtnetlink or a failed connection prompts it, and once a
 * second. Each change is logged once, and told to every observer of that device.
 *
 * Its lock comes after the control thread's, and before any gate. So all calls but the prompt are
 * made outside any gate, and an observer may borrow one.
 */
#ifndef KEEL_NIC_MONITOR_MONITOR_H
#define KEEL_NIC_MONITOR_MONITOR_H

#include "nic/monitor/change.h"
#include "util/list.h"

/* The owner fills in the first three fields. Either callback may be NULL. */
struct keel_observer {
	const char *device; /* NULL for all, present and future */
	void (*changed)(struct keel_observer *observer, const struct keel_change *change);
	/* A GID has left its place or come to one. It is told at once, even within a burst. */
	void (*gids_moved)(struct keel_observer *observer);
	struct keel_list node;
	unsigned int run; /* of the monitor; 0 while it is not observing */
};

/* Returns when the starting state is known. Only later changes are told. */
int keel_monitor_observe(struct keel_observer *observer);
/* No callback is running when it returns. Does nothing if it is not observing. */
void keel_monitor_forget(struct keel_observer *observer);

/* Calls `read` with the up-to-date list of struct keel_device, and tells nobody meanwhile. */
int keel_monitor_inspect(int (*read)(struct keel_list *devices, void *argument), void *argument);

/* Has the control thread look soon. Any thread may call it, anywhere, on an observer's behalf. */
void keel_monitor_prompt(enum fi_keel_source source);

#endif
