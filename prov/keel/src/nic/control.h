/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one control thread. It sleeps in epoll, and calls a watch when its descriptor is
 * readable. It runs while there are watches, and blocks all signals.
 */
#ifndef KEEL_NIC_CONTROL_H
#define KEEL_NIC_CONTROL_H

#include <stdbool.h>

struct keel_watch {
	int fd;
	void (*ready)(struct keel_watch *watch); /* NULL while the watch is not added */
};

/*
 * Adding and removing wait for the thread, so the caller must hold no reactor's lock. Removal
 * returns when the watch is not running and will not run again. It ignores a watch not added.
 */
int keel_watch_add(struct keel_watch *watch, int fd, void (*ready)(struct keel_watch *watch));
void keel_watch_remove(struct keel_watch *watch);

/* Mutes a watch, or restores it. A watch may call this. */
void keel_watch_mute(struct keel_watch *watch, bool muted);

/* Calls keel_thread_keep_runnable(), for an application that may have changed its policy. */
void keel_control_keep_runnable(void);

/* Ends the thread although watches remain: the process is exiting. */
void keel_control_shutdown(void);

#endif
