/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one monitor of ports and devices. It runs on the control thread while it has
 * observers. It checks a port when a driver, rtnetlink or a failed connection prompts it, and
 * polls only what those cannot report. Each change is logged once, and reported to every observer
 * of that device.
 *
 * Its lock is taken after the control thread's, and before any reactor's. So callers hold no
 * reactor's lock, except for keel_monitor_prompt(), and an observer's callback may take one.
 */
#ifndef KEEL_NIC_MONITOR_MONITOR_H
#define KEEL_NIC_MONITOR_MONITOR_H

#include <stdatomic.h>
#include <stdbool.h>

#include "nic/monitor/change.h"
#include "util/list.h"

/* The owner fills in the first three fields. Either callback may be NULL. */
struct keel_observer {
	const char *device; /* NULL for all, present and future */
	void (*changed)(struct keel_observer *observer, const struct keel_change *change);
	/* The GID table has changed. Called at once, even within a burst of changes. */
	void (*gids_moved)(struct keel_observer *observer);
	atomic_bool wants_pkeys; /* see keel_monitor_want_pkeys() */
	struct keel_list node;
	unsigned int run; /* which start of the monitor it belongs to; 0 if not observing */
};

/* Returns when the initial state is known. Only later changes are reported. */
int keel_monitor_observe(struct keel_observer *observer);
/* No callback is running when it returns. Does nothing if it is not observing. */
void keel_monitor_forget(struct keel_observer *observer);

/* Partition tables are read only for observers that ask, before or while they observe. */
void keel_monitor_want_pkeys(struct keel_observer *observer, bool wanted);

/* Calls `read` with the up-to-date list of struct keel_device. No change is reported meanwhile. */
int keel_monitor_inspect(int (*read)(struct keel_list *devices, void *argument), void *argument);

/* Asks for a check soon. Any thread may call it, under any lock, while there is an observer. */
void keel_monitor_prompt(enum fi_keel_source source);

#endif
