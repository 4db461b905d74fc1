/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's record of the ranges whose pages have gone. The watcher writes it. Any thread may
 * read it, from a position of its own.
 */
#ifndef KEEL_MEM_JOURNAL_H
#define KEEL_MEM_JOURNAL_H

#include <sys/types.h>

#include "mem/uffd.h"

/* Records the next event of a userfaultfd. Returns as keel_uffd_read(). */
int keel_journal_read_event(int uffd);
/* Records a range for which the kernel sends no event. */
void keel_journal_add(struct keel_range range);
/* How many events have come from the kernel. */
uint64_t keel_journal_events_read(void);

/* The position after the last entry. */
uint64_t keel_journal_position(void);
/* Takes no lock. False only if no event has been read since `position`. */
bool keel_journal_has_news(uint64_t position);
/* Gives the range of the entry at `*position`, if any, and moves on. Lost entries cover all. */
bool keel_journal_next(uint64_t *position, struct keel_range *range);
/* Whether some of `pages` may have been discarded, and left mapped, since `position`. */
bool keel_journal_has_discard(uint64_t position, struct keel_range pages);

/* Lets a child process write it. Nobody may be using it. Returns 0 or a negative errno. */
int keel_journal_share(void);
/* Kills that child, at a moment when it does not hold the journal's lock. */
void keel_journal_kill_writer(pid_t child);
/* After a fork: the child's journal is its own, and is not locked. */
void keel_journal_reset_in_child(void);

#endif
