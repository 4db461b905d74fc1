/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/atomic.h"

#include "core/deferred.h"

static_assert(sizeof(struct keel_atomic_head) +
			      KEEL_IOV_LIMIT * sizeof(struct keel_atomic_segment) +
			      KEEL_ATOMIC_PAYLOAD <=
		      KEEL_INJECT_SIZE,
	      "every peer takes the longest atomic");

struct atomic {
	struct keel_op op;
	struct keel_packet *request; /* until it is posted */
	struct keel_vector results;
	size_t result_len;
};

static_assert(sizeof(struct atomic) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static struct atomic *atomic_of(struct keel_op *op)
{
	return keel_container_of(op, struct atomic, op);
}

size_t keel_atomic_count(const struct keel_nic_caps *traits, const struct keel_atomic_op *op,
			 size_t size)
{
	return KEEL_ATOMIC_PAYLOAD / (op->form == KEEL_ATOMIC_COMPARE ? 2 * size : size);
}

KEEL_INLINE size_t body_size(const struct keel_atomic_call *call, size_t segments)
{
	size_t arrays = keel_atomic_has_operand(&call->op) + (call->op.form == KEEL_ATOMIC_COMPARE);

	return sizeof(struct keel_atomic_head) + segments * sizeof(struct keel_atomic_segment) +
	       arrays * call->len;
}

KEEL_INLINE void write_body(struct keel_atomic_head *head, const struct keel_atomic_call *call,
			    size_t segments)
{
	struct keel_atomic_segment *segment = (void *)(head + 1);
	char *payload = (char *)(segment + segments);

	*head = (struct keel_atomic_head){ call->op.form, call->op.type, call->op.op, segments, 0 };
	for (size_t i = 0; i < segments; i++)
		segment[i] = (struct keel_atomic_segment){ htole64(call->remote[i].addr),
							   htole64(call->remote[i].count),
							   htole64(call->remote[i].key) };
	if (keel_atomic_has_operand(&call->op))
		keel_iov_gather(payload, call->operands.iov, call->operands.count, 0, call->len);
	if (call->op.form == KEEL_ATOMIC_COMPARE)
		keel_iov_gather(payload + call->len, call->compares.iov, call->compares.count, 0,
				call->len);
}

static bool post_request(struct keel_pending *pending, enum keel_pending_class class)
{
	struct keel_op *op = keel_op_of(pending);

	if (op->remote->ops.open_atomics == KEEL_MAX_OPEN_ATOMICS ||
	    !keel_link_post_packet(keel_op_link(op), atomic_of(op)->request))
		return false;
	op->started = true;
	op->remote->ops.open_atomics++;
	keel_link_dequeue(keel_op_link(op), pending);
	return true;
}

KEEL_INLINE bool try_post_now(struct keel_op *op)
{
	struct keel_op_list *ops = &op->remote->ops;
	struct keel_link *link = keel_op_link(op);

	if ((op->flags & FI_MORE) || ops->open_atomics == KEEL_MAX_OPEN_ATOMICS ||
	    !keel_link_try_inline(link, atomic_of(op)->request, KEEL_TX_URGENT))
		return false;
	op->started = true;
	ops->submitted++;
	ops->open_atomics++;
	return true;
}

KEEL_INLINE void finish_atomic(struct keel_op *op, int cause)
{
	if (op->started)
		op->remote->ops.open_atomics--;
	else
		keel_packet_free(atomic_of(op)->request);
	keel_op_complete(op, cause);
}

static KEEL_NOINLINE void fail_atomic(struct keel_op *op, int cause)
{
	finish_atomic(op, cause);
}

static void handle_disconnected(struct keel_op *op)
{
	if (!op->started && !keel_packet_release_bounce(atomic_of(op)->request))
		keel_link_end(keel_op_link(op), KEEL_CAUSE_NO_MEMORY);
}

static const struct keel_op_ops atomic_ops = { post_request, fail_atomic, handle_disconnected };

KEEL_INLINE ssize_t start(struct keel_remote *remote, const struct keel_atomic_call *call,
			  uint64_t flags, size_t segments, size_t results)
{
	struct keel_op *op = keel_op_create(remote, &atomic_ops, call->context, flags);
	struct keel_header header = { .type = KEEL_PKT_ATOMIC_REQ };
	struct atomic *atomic;

	if (!op)
		return -FI_ENOMEM;
	atomic = atomic_of(op);
	header.arg = htole64(keel_op_assign_id(op));
	atomic->request =
		keel_op_create_packet(remote, &keel_packet_unreported, KEEL_TX_URGENT, header,
				      flags, call->data, body_size(call, segments));
	if (!atomic->request) {
		keel_op_destroy(op);
		return -FI_ENOMEM;
	}
	write_body(keel_packet_body(atomic->request), call, segments);
	atomic->results.count = results;
	keel_iov_copy(atomic->results.iov, call->results.iov, results);
	atomic->result_len = call->op.form == KEEL_ATOMIC_PLAIN ? 0 : call->len;
	if (!try_post_now(op))
		keel_op_submit(op);
	return 0;
}

/* Most have one target and one result, and with those constants the loops fold away. */
ssize_t keel_atomic_start(struct keel_remote *remote, const struct keel_atomic_call *call,
			  uint64_t flags)
{
	flags = (flags & ~(FI_TAGGED | FI_RECV)) | FI_ATOMIC;
	if (call->remote_count == 1 && call->results.count <= 1 && !(flags & FI_REMOTE_CQ_DATA))
		return start(remote, call, flags, 1, call->results.count != 0);
	return start(remote, call, flags, call->remote_count, call->results.count);
}

bool keel_atomic_handle_response(struct keel_remote *remote, const struct keel_header *header,
				 size_t len)
{
	struct keel_op *op = keel_op_find(remote, &atomic_ops, header->arg);
	bool refused = header->flags & KEEL_HEADER_FAILED;

	if (!op || len != (refused ? 0 : atomic_of(op)->result_len))
		return false;
	keel_deferred_scatter(remote->engine->ep, atomic_of(op)->results.iov,
			      atomic_of(op)->results.count, 0, keel_header_body(header), len,
			      FI_READ);
	keel_link_note_progress(&remote->link);
	if (likely(!refused))
		finish_atomic(op, KEEL_CAUSE_NONE);
	else
		fail_atomic(op, header->flags & KEEL_HEADER_FORMAT ? KEEL_CAUSE_ATOMIC_FORMAT
								   : KEEL_CAUSE_REMOTE_ACCESS);
	return true;
}
