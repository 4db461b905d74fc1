/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/slot.h"

#include <stdlib.h>
#include <string.h>

#include "core/deferred.h"
#include "proto/stall.h"

struct keel_ep *keel_recv_queue_reporter(const struct keel_recv_queue *queue)
{
	if (queue->owner->rx.cq || keel_list_empty(&queue->sharers))
		return queue->owner;
	return keel_container_of(queue->sharers.next, struct keel_engine, sharer_node)->ep;
}

static void report_canceled(struct keel_recv_queue *queue, struct keel_recv *recv)
{
	const struct fi_cq_tagged_entry entry = {
		.op_context = recv->slot.context,
		.flags = recv->slot.flags & (KEEL_RX_ENTRY_FLAGS | FI_MULTI_RECV),
		.tag = recv->posted.pattern.tag,
	};

	keel_deferred_report(
		keel_recv_queue_reporter(queue),
		&(struct keel_report){ entry, .op_flags = recv->slot.flags, .cause = recv->cause });
	keel_posted_free(queue, recv);
}

void keel_recv_fail(struct keel_recv_queue *queue, struct keel_recv *recv, int cause)
{
	keel_posted_unpost(queue, recv);
	recv->cause = cause;
	if (!(recv->slot.flags & FI_MULTI_RECV) || !recv->pieces)
		report_canceled(queue, recv);
}

void keel_slot_finish(const struct keel_slot *slot, const struct keel_envelope *envelope, int cause)
{
	struct keel_report report = { keel_recv_entry(slot->context, slot->flags,
						      slot->iov[0].iov_base, envelope),
				      envelope->source->addr, slot->flags, 0, cause };
	struct keel_recv *buffer = slot->flags & FI_MULTI_RECV ? slot->buffer : NULL;
	bool last = buffer && !--buffer->pieces && !keel_recv_is_posted(buffer);
	struct keel_ep *ep = envelope->source->engine->ep;

	/* The receive is the shared context's, and has to end although this endpoint is closing. */
	if (unlikely(ep->shared_rx && keel_ep_is_closing(ep))) {
		ep = keel_recv_queue_reporter(ep->shared_rx->recv_queue);
		report.cause = KEEL_CAUSE_CANCELED;
	}
	if (last && !buffer->cause) {
		report.entry.flags |= FI_MULTI_RECV;
		report.op_flags |= FI_COMPLETION;
	}
	if (report.cause) {
		report.entry.len = 0;
	} else if (envelope->len > slot->capacity) {
		report.entry.len = slot->capacity;
		report.overflow = envelope->len - slot->capacity;
		report.cause = KEEL_CAUSE_TRUNCATED;
	}
	keel_deferred_report(ep, &report);
	if (last && buffer->cause)
		report_canceled(buffer->queue, buffer);
	else if (last)
		keel_posted_free(buffer->queue, buffer);
}

/* A message that has arrived outlasts its sender's session, and so has a source of its own. */
struct stalled_slot {
	struct keel_task task;
	uint64_t since;
	struct keel_slot slot;
	struct keel_envelope envelope;
	struct keel_source source;
	char payload[];
};

static void settle(struct stalled_slot *stalled, int result)
{
	result = keel_stall(stalled->source.engine, &stalled->task, &stalled->since, result);
	if (result == -FI_EAGAIN)
		return;
	keel_slot_finish(&stalled->slot, &stalled->envelope, result);
	free(stalled);
}

static void fill_again(struct keel_task *task)
{
	struct stalled_slot *stalled = keel_container_of(task, struct stalled_slot, task);

	settle(stalled,
	       keel_slot_scatter(stalled->source.engine->ep, &stalled->slot, 0, stalled->payload,
				 keel_slot_bytes_that_fit(&stalled->slot, &stalled->envelope)));
}

static KEEL_NOINLINE void stall(const struct keel_slot *slot, const struct keel_envelope *envelope,
				const void *payload)
{
	size_t len = keel_slot_bytes_that_fit(slot, envelope);
	struct stalled_slot *stalled = malloc(sizeof(*stalled) + len);

	if (!stalled) {
		keel_slot_finish(slot, envelope, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	*stalled = (struct stalled_slot){ .slot = *slot,
					  .envelope = *envelope,
					  .source = { .engine = envelope->source->engine,
						      .addr = envelope->source->addr } };
	stalled->envelope.source = &stalled->source;
	memcpy(stalled->payload, payload, len);
	keel_task_init(&stalled->task, fill_again);
	settle(stalled, -FI_EAGAIN);
}

void keel_slot_fill(const struct keel_slot *slot, const struct keel_envelope *envelope,
		    const void *payload)
{
	struct keel_engine *engine = envelope->source->engine;
	size_t len = keel_slot_bytes_that_fit(slot, envelope);
	int ret = (slot->flags & KEEL_ON_DEVICE) && keel_is_stalled(engine) &&
				  keel_ep_takes_data(engine->ep)
			  ? -FI_EAGAIN
			  : keel_slot_scatter(engine->ep, slot, 0, payload, len);

	keel_engine_count_copy(engine, len);
	if (unlikely(ret == -FI_EAGAIN))
		stall(slot, envelope, payload);
	else
		keel_slot_finish(slot, envelope, ret);
}

void keel_slots_cancel_stalled(struct keel_engine *engine)
{
	struct keel_task *task, *next;

	keel_list_for_each_safe(task, next, &engine->stalls.tasks, node) {
		if (task->run != fill_again)
			continue;
		keel_task_cancel(task);
		settle(keel_container_of(task, struct stalled_slot, task), KEEL_CAUSE_CANCELED);
	}
}

bool keel_slot_take(struct keel_recv_queue *queue, struct keel_recv *recv, size_t len,
		    struct keel_slot *slot)
{
	struct keel_slot *room = &recv->slot;

	*slot = *room;
	if (!(room->flags & FI_MULTI_RECV)) {
		keel_posted_unpost(queue, recv);
		keel_posted_free(queue, recv);
		return false;
	}
	slot->buffer = recv;
	slot->capacity = keel_min(len, room->capacity);
	room->capacity -= slot->capacity;
	room->iov[0] = keel_iov_at(room->iov, 1, slot->capacity);
	recv->pieces++;
	if (!room->capacity || room->capacity < queue->min_multi_recv)
		keel_posted_unpost(queue, recv);
	return keel_recv_is_posted(recv);
}
