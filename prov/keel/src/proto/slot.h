/* SPDX-License-Identifier: BSD-2-Clause */
/* The buffer that one message goes to, and the completion that ends it. */
#ifndef KEEL_PROTO_SLOT_H
#define KEEL_PROTO_SLOT_H

#include "proto/op.h"
#include "proto/posted.h"

/* What a completion says about a message. */
struct keel_envelope {
	uint64_t tag;
	uint64_t data;
	size_t len;
	uint64_t flags; /* FI_REMOTE_CQ_DATA, or 0 */
	struct keel_source *source;
};

struct keel_prefetch;

/* What a rendezvous message has in place of its payload. */
struct keel_rts {
	struct keel_rndv body; /* in host order */
	struct keel_remote *remote;
	struct keel_prefetch *prefetch; /* or NULL */
	bool is_window;			/* KEEL_HEADER_WINDOW */
	/* The remote's, when the packet came. The segment holds only on that connection. */
	uint32_t sessions_ended, connections_ended;
};

/* Who reports what concerns no message: a receive that is canceled, or a peek that misses. */
struct keel_ep *keel_recv_queue_reporter(const struct keel_recv_queue *queue);
/* Takes room for a message from a posted receive. Returns true if the receive is still posted. */
bool keel_slot_take(struct keel_recv_queue *queue, struct keel_recv *recv, size_t len,
		    struct keel_slot *slot);
/* Reports the slot's completion; a message that did not fit, as truncated. */
void keel_slot_finish(const struct keel_slot *slot, const struct keel_envelope *envelope,
		      int cause);
/* Copies the bytes that fit, and finishes the slot. If that stalls, it keeps a copy of them. */
void keel_slot_fill(const struct keel_slot *slot, const struct keel_envelope *envelope,
		    const void *payload);
/* Finishes the slots that have stalled, as their receives are closed. */
void keel_slots_cancel_stalled(struct keel_engine *engine);
/* Fails a posted receive. A multi-receive buffer waits for its last piece. */
void keel_recv_fail(struct keel_recv_queue *queue, struct keel_recv *recv, int cause);

static inline size_t keel_slot_bytes_that_fit(const struct keel_slot *slot,
					      const struct keel_envelope *envelope)
{
	return keel_min(envelope->len, slot->capacity);
}

/* As keel_deferred_scatter(), to any memory. Returns as keel_hmem_scatter(). */
static inline int keel_slot_scatter(struct keel_ep *ep, const struct keel_slot *slot, size_t offset,
				    const void *from, size_t len)
{
	if (unlikely(slot->flags & KEEL_ON_DEVICE))
		return keel_hmem_scatter(
			ep, (struct keel_described){ slot->iov, slot->desc, slot->iov_count },
			offset, from, len);
	keel_deferred_scatter(ep, slot->iov, slot->iov_count, offset, from, len, FI_RECV);
	return KEEL_CAUSE_NONE;
}

/* Whether the sender still has the message, which it drops with the session. */
static inline bool keel_rts_is_live(const struct keel_rts *rts)
{
	return rts->sessions_ended == rts->remote->sessions_ended;
}

KEEL_INLINE struct keel_match *keel_match_for(const struct keel_remote *remote,
					      const struct keel_header *header)
{
	struct keel_recv_queue *queue = remote->engine->queue;

	return header->flags & KEEL_HEADER_TAGGED ? &queue->match[1] : &queue->match[0];
}

static inline struct fi_cq_tagged_entry keel_recv_entry(void *context, uint64_t flags, void *buf,
							const struct keel_envelope *envelope)
{
	return (struct fi_cq_tagged_entry){
		.op_context = context,
		.flags = (flags & KEEL_RX_ENTRY_FLAGS) | envelope->flags,
		.len = envelope->len,
		.buf = buf,
		.data = envelope->data,
		.tag = envelope->tag,
	};
}

#endif
