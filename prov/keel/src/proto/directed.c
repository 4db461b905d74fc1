/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/directed.h"

struct scan {
	uint64_t number;
	bool found_any_source;
};

struct failure {
	struct keel_source *source;
	struct keel_recv_mark before;
	int cause;
	bool found;
};

static void note_source(struct keel_posted *posted, void *argument)
{
	struct scan *scan = argument;

	if (posted->pattern.source)
		posted->pattern.source->awaited_in_scan = scan->number;
	else
		scan->found_any_source = true;
}

bool keel_directed_scan(struct keel_engine *engine, uint64_t scan)
{
	struct scan state = { scan, false };

	for (int tagged = 0; tagged <= 1; tagged++)
		keel_match_visit_posted(&engine->queue->match[tagged], note_source, &state);
	return state.found_any_source;
}

struct keel_recv_mark keel_directed_mark(const struct keel_engine *engine)
{
	const struct keel_match *match = engine->queue->match;

	return (struct keel_recv_mark){ { match[0].next_order, match[1].next_order } };
}

static void fail_if_directed(struct keel_posted *posted, void *argument)
{
	struct failure *failure = argument;
	struct keel_recv *recv = keel_recv_of(posted);
	bool tagged = recv->slot.flags & FI_TAGGED;

	if (posted->pattern.source != failure->source ||
	    posted->order >= failure->before.order[tagged])
		return;
	failure->found = true;
	keel_recv_fail(failure->source->engine->queue, recv, failure->cause);
}

bool keel_directed_fail(struct keel_source *source, struct keel_recv_mark before, int cause)
{
	struct failure failure = { source, before, cause, false };

	for (int tagged = 0; tagged <= 1; tagged++)
		keel_match_visit_posted(&source->engine->queue->match[tagged], fail_if_directed,
					&failure);
	return failure.found;
}
