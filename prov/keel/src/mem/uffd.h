/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The userfaultfd calls that watching needs. Mappings are registered in write-protect mode and
 * nothing is ever protected, which gives the events and no faults. Ranges are of whole pages.
 */
#ifndef KEEL_MEM_UFFD_H
#define KEEL_MEM_UFFD_H

#include "mem/mappings.h"

enum keel_uffd_state {
	KEEL_UFFD_WATCHED,   /* within one anonymous mapping that has a userfaultfd */
	KEEL_UFFD_UNWATCHED, /* or of another kind, or in several mappings */
	KEEL_UFFD_CHANGING,  /* somewhere in the process, an event has not been read yet */
};

/* Pages have left the range; or, for a discard, are going to. */
struct keel_uffd_event {
	struct keel_range range;
	bool discard;
};

/* A descriptor that does not block, or a negative errno: -EOPNOTSUPP if the kernel is unfit. */
int keel_uffd_open(void);
/*
 * After opening: whether the kernel is one before Linux 5.19, without its mends. There the first of
 * two unread events ends KEEL_UFFD_CHANGING for both, and a fork may share a pinned page.
 */
bool keel_uffd_is_old(void);
/* Changes nothing if the range is this descriptor's already. Fails if it is another's. */
bool keel_uffd_register(int fd, struct keel_range range);
/* Older kernels do this even if the range is another descriptor's. */
bool keel_uffd_unregister(int fd, struct keel_range range);
enum keel_uffd_state keel_uffd_probe(int fd, struct keel_range range);
/* Releases the thread that caused the event. Returns 0 or a negative errno. */
int keel_uffd_read(int fd, struct keel_uffd_event *event);

#endif
