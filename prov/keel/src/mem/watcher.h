/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one watcher of mappings: a thread that copies userfaultfd's events to the journal.
 * A thread that unmaps watched memory waits for it, perhaps inside free(), so it depends on
 * nothing: it allocates nothing, and its one lock is held only to touch the journal.
 */
#ifndef KEEL_MEM_WATCHER_H
#define KEEL_MEM_WATCHER_H

#include "mem/uffd.h"

/*
 * The caller serialises these three, and keeps them apart from the rest. Starting returns a
 * negative errno, or an eventfd that is raised whenever the thread records an event. If stopping
 * cannot unregister every mapping, it leaves the thread running for the next start.
 */
int keel_watcher_start(void);
void keel_watcher_stop(void);
void keel_watcher_forget_in_child(void);

/* For the parent, after a fork. Any thread may call it at any time. */
void keel_watcher_note_fork(void);

/* Stops while others may still call: the process is exiting. Does nothing in a child. */
void keel_watcher_halt(void);

/*
 * Watches the pages, and gives them as a span. Returns 0; -EAGAIN if it cannot tell at present;
 * or -EINVAL, with the range that is not worth another try in `uncacheable`. A mapping that was not
 * watched before counts as an event.
 */
int keel_watcher_add(struct keel_range pages, struct keel_span *span,
		     struct keel_range *uncacheable);

/* Whether the pages are watched now, which is enough for a registration that has yet to be made. */
bool keel_watcher_covers(const struct keel_span *span);
/* After KEEL_UFFD_WATCHED, the journal has every change that was made before the call. */
enum keel_uffd_state keel_watcher_check(const struct keel_span *span);

/* Whether every discard of these pages that is in the journal has been carried out. */
bool keel_watcher_is_settled(struct keel_range pages);

#endif
