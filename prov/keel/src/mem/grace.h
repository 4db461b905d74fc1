/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A grace period, which ends when each other thread has been seen asleep, in user mode or gone.
 * Linux announces a discard before it drops the pages, and never says when it has. In between,
 * the discarding thread is in the kernel, and runs or waits uninterruptibly. Callers serialise.
 */
#ifndef KEEL_MEM_GRACE_H
#define KEEL_MEM_GRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct keel_grace_thread;

/* A zeroed struct is a grace period that has ended. */
struct keel_grace {
	struct keel_grace_thread *pending; /* threads that may still be in a discard */
	size_t count;
};

/* `exempt` is a thread that never discards. Returns false if the threads cannot be listed. */
bool keel_grace_begin(struct keel_grace *grace, pid_t exempt);
/* Checks once, and does not wait. */
bool keel_grace_is_over(struct keel_grace *grace);
void keel_grace_abandon(struct keel_grace *grace);

#endif
