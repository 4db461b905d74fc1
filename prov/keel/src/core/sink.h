/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a CQ and a counter have in common. The application's object belongs to the default worker.
 * For a context on another worker it gets a part: an object of the same kind, under that worker's
 * lock. core/cq_parts.c and core/cntr_parts.c then make the parts look like one.
 */
#ifndef KEEL_CORE_SINK_H
#define KEEL_CORE_SINK_H

#include "core/wait_set.h"
#include <stdatomic.h>

struct keel_sink {
	atomic_int users; /* bindings, and anything else that keeps it from closing */
	/* These change under the domain's `workers_lock`, and only ever in one way. */
	struct keel_sink *_Atomic next_part;
	atomic_bool is_written; /* something has been bound to this very object */
	struct keel_wait_member member;
};

/* The first of the objects that are written to, which the others follow. */
static inline struct keel_sink *keel_sink_first(struct keel_sink *whole)
{
	return whole->is_written || !whole->next_part ? whole : whole->next_part;
}

#define keel_sink_for_each(each, whole) \
	for (struct keel_sink * (each) = keel_sink_first(whole); (each); (each) = (each)->next_part)

static inline void keel_sink_append(struct keel_sink *whole, struct keel_sink *part)
{
	while (whole->next_part)
		whole = whole->next_part;
	whole->next_part = part;
}

/* Destroys the whole and each part, or returns -FI_EBUSY. */
static inline int keel_sink_close(struct keel_sink *whole, void (*destroy)(struct keel_sink *sink))
{
	for (const struct keel_sink *sink = whole; sink; sink = sink->next_part) {
		if (sink->users)
			return -FI_EBUSY;
	}
	keel_wait_set_leave(&whole->member);
	for (struct keel_sink *sink = whole, *next; sink; sink = next) {
		next = sink->next_part;
		destroy(sink);
	}
	return 0;
}

#endif
