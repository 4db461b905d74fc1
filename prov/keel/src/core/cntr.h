/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters. Writers hold the worker's lock. */
#ifndef KEEL_CORE_CNTR_H
#define KEEL_CORE_CNTR_H

#include "core/sink.h"
#include "core/wait.h"

/* What waits for a counter to reach a threshold. */
struct keel_threshold {
	struct keel_heap_node node;
	void (*reached)(struct keel_threshold *threshold);
};

struct keel_cntr {
	struct fid_cntr fid;
	struct keel_worker *worker;
	uint64_t successes;
	uint64_t errors;
	uint64_t successes_seen, errors_seen; /* the values that the application last read */
	uint64_t changes; /* by keel_cntr_change(), after which a value may be an old one again */
	struct keel_wait wait;
	struct keel_heap thresholds[2]; /* of the successes; and of those with the errors */
	unsigned int layout;		/* changes when waiters have to look at other parts */
	atomic_bool is_trigger; /* triggered operations have used it, so it can have no parts */
	struct keel_sink sink;
};

/* The calls of a counter that has no parts, and of each part. */
extern struct fi_ops_cntr keel_cntr_ops;

int keel_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		   void *context);
int keel_cntr_trywait(struct fid *fid);

/* NULL unless `fid` is a counter of keel's. */
struct keel_cntr *keel_cntr_of(struct fid *fid);

/* Callers of these three hold no lock. The first appends a part for that worker. */
int keel_cntr_add_part(struct keel_cntr *whole, struct keel_worker *worker,
		       struct keel_cntr **part);

/* fi_cntr_wait() on one part. -FI_EAGAIN means that `layout` has changed. */
int keel_cntr_wait(struct keel_cntr *cntr, uint64_t threshold, int timeout, uint64_t deadline);
/* fi_cntr_wait() with FI_WAIT_NONE, which the API forbids and programs count on. */
int keel_cntr_spin(struct fid_cntr *fid, uint64_t threshold, uint64_t deadline);

struct keel_cntr_state {
	uint64_t successes, errors, changes;
};

/* Makes progress, and gives the values without taking them as seen. */
struct keel_cntr_state keel_cntr_peek(struct keel_cntr *whole);

/* `reached` is called in the order of the values, perhaps at once. keel_heap_remove() cancels. */
void keel_cntr_await(struct keel_cntr *cntr, struct keel_threshold *threshold, uint64_t value,
		     bool with_errors);

/* After any change. */
void keel_cntr_notify(struct keel_cntr *cntr);

/* Sets or adds to one of its two values. */
void keel_cntr_change(struct keel_cntr *cntr, uint64_t *field, uint64_t value, bool add);

static inline struct keel_cntr *keel_cntr_of_sink(struct keel_sink *sink)
{
	return keel_container_of(sink, struct keel_cntr, sink);
}

/* Whether a change needs keel_cntr_notify(). */
static inline bool keel_cntr_is_watched(const struct keel_cntr *cntr)
{
	return cntr->wait.armed || cntr->wait.has_triggers;
}

/* Both take NULL, for no counter. */
static inline void keel_cntr_count(struct keel_cntr *cntr)
{
	if (!cntr)
		return;
	cntr->successes++;
	if (unlikely(keel_cntr_is_watched(cntr)))
		keel_cntr_notify(cntr);
}

static inline void keel_cntr_count_error(struct keel_cntr *cntr)
{
	if (!cntr)
		return;
	cntr->errors++;
	keel_cntr_notify(cntr);
}

#endif
