/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/atomic.h"

#include "nic/cause.h"
#include "proto/fence.h"

static_assert(sizeof(struct keel_atomic_head) +
			      KEEL_IOV_LIMIT * sizeof(struct keel_atomic_segment) +
			      KEEL_ATOMIC_PAYLOAD <=
		      KEEL_INJECT_SIZE,
	      "every peer takes the longest atomic");

size_t keel_atomic_count(const struct keel_nic_caps *traits, const struct keel_atomic_op *op)
{
	return KEEL_ATOMIC_PAYLOAD / keel_atomic_size(op) /
	       (op->form == KEEL_ATOMIC_COMPARE ? 2 : 1);
}

static size_t body_size(const struct keel_atomic_call *call)
{
	size_t arrays = keel_atomic_has_operand(&call->op) + (call->op.form == KEEL_ATOMIC_COMPARE);

	return sizeof(struct keel_atomic_head) +
	       call->remote_count * sizeof(struct keel_atomic_segment) + arrays * call->len;
}

static void write_body(struct keel_atomic_head *head, const struct keel_atomic_call *call)
{
	struct keel_atomic_segment *segment = (void *)(head + 1);
	char *payload = (char *)(segment + call->remote_count);

	*head = (struct keel_atomic_head){ call->op.form, call->op.type, call->op.op,
					   call->remote_count, 0 };
	for (size_t i = 0; i < call->remote_count; i++)
		segment[i] = (struct keel_atomic_segment){ htole64(call->remote[i].addr),
							   htole64(call->remote[i].count),
							   htole64(call->remote[i].key) };
	if (keel_atomic_has_operand(&call->op))
		keel_iov_gather(payload, call->operands.iov, call->operands.count, 0, call->len);
	if (call->op.form == KEEL_ATOMIC_COMPARE)
		keel_iov_gather(payload + call->len, call->compares.iov, call->compares.count, 0,
				call->len);
}

ssize_t keel_atomic_start(struct keel_link *link, const struct keel_atomic_call *call,
			  uint64_t flags)
{
	struct keel_engine *engine = link->engine;
	bool has_data = flags & FI_REMOTE_CQ_DATA;
	uint64_t id = ++engine->next_id;
	const struct keel_header header = { .op = KEEL_OP_ATOMIC,
					    .flags = has_data ? KEEL_HEADER_DATA : 0,
					    .tag = htole64(id),
					    .data = has_data ? htole64(call->data) : 0 };
	struct keel_atomic *atomic = keel_pool_get(&engine->atomics);
	struct keel_tx *tx =
		atomic ? keel_tx_create_message(link, KEEL_TX_ATOMIC, &header, body_size(call))
		       : NULL;

	if (!tx) {
		if (atomic)
			keel_pool_put(&engine->atomics, atomic);
		return -FI_ENOMEM;
	}
	write_body((void *)(keel_tx_header(tx) + 1), call);
	*atomic = (struct keel_atomic){ .id = id,
					.generation = link->generation,
					.results = call->results,
					.result_len =
						call->op.form == KEEL_ATOMIC_PLAIN ? 0 : call->len,
					.context = call->context,
					.flags = flags };
	keel_list_append(&link->atomics, &atomic->node);
	link->atomic_count++;
	keel_link_submit(link, tx);
	return 0;
}

static void finish(struct keel_link *link, struct keel_atomic *atomic, int cause)
{
	keel_list_remove(&atomic->node);
	link->atomic_count--;
	keel_ep_finish_tx(link->engine->ep, atomic->context, atomic->flags, cause);
	keel_pool_put(&link->engine->atomics, atomic);
	keel_fence_note_done(link);
}

bool keel_atomic_handle_result(struct keel_link *link, const struct keel_header *header, size_t len)
{
	struct keel_atomic *atomic =
		keel_container_of(link->atomics.next, struct keel_atomic, node);
	bool refused = header->data;

	if (!link->atomic_count || atomic->id != le64toh(header->tag) ||
	    len != (refused ? 0 : atomic->result_len))
		return false;
	/* A closing endpoint has given its buffers back. */
	if (!keel_ep_is_closing(link->engine->ep))
		keel_iov_scatter(atomic->results.iov, atomic->results.count, 0, header + 1, len);
	link->headway++;
	finish(link, atomic, refused ? IBV_WC_REM_ACCESS_ERR : KEEL_CAUSE_NONE);
	return true;
}

void keel_atomic_carry_over(struct keel_link *link, const struct keel_header *message)
{
	struct keel_atomic *atomic;

	keel_list_for_each(atomic, &link->atomics, node) {
		if (atomic->id == le64toh(message->tag)) {
			atomic->generation = link->generation;
			return;
		}
	}
}

void keel_atomic_end_session(struct keel_link *link, int cause)
{
	struct keel_atomic *atomic, *next;

	keel_list_for_each_safe(atomic, next, &link->atomics, node) {
		if (atomic->generation != link->generation)
			finish(link, atomic, cause);
	}
}
