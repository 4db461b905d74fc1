/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/slot.h"

#include "core/deferred.h"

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
