/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/directed.h"

struct failure {
	struct keel_link *source;
	struct keel_recv_moment before;
	int cause;
	bool found;
};

static void mark_source(struct keel_posted *posted, void *any_source)
{
	struct keel_link *source = (struct keel_link *)posted->pattern.source;

	if (source)
		source->awaited = true;
	else
		*(bool *)any_source = true;
}

bool keel_directed_mark_awaited(struct keel_engine *engine)
{
	bool any_source = false;

	for (int tagged = 0; tagged <= 1; tagged++)
		keel_match_visit_posted(keel_recv_match(engine, tagged), mark_source, &any_source);
	return any_source;
}

struct keel_recv_moment keel_directed_now(struct keel_engine *engine)
{
	return (struct keel_recv_moment){ { keel_recv_match(engine, false)->next_order,
					    keel_recv_match(engine, true)->next_order } };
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

bool keel_directed_fail(struct keel_link *link, struct keel_recv_moment before, int cause)
{
	struct failure failure = { link, before, cause, false };

	for (int tagged = 0; tagged <= 1; tagged++)
		keel_match_visit_posted(keel_recv_match(link->engine, tagged), fail_if_directed,
					&failure);
	return failure.found;
}
