/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/op.h"

#include "core/deferred.h"

struct keel_op *keel_op_create(struct keel_remote *remote, const struct keel_op_ops *ops,
			       void *context, uint64_t flags)
{
	struct keel_op *op = keel_pool_get(&remote->engine->ops.pool);

	if (!op)
		return NULL;
	keel_list_init(&op->pending.node);
	op->pending.progress = ops->progress;
	op->ops = ops;
	op->remote = remote;
	op->by_id.key = 0;
	op->context = context;
	op->flags = flags;
	op->started = false;
	op->reported = false;
	op->urgent = false;
	keel_list_append(&remote->ops.list, &op->node);
	remote->ops.atomics += !!(flags & FI_ATOMIC);
	remote->ops.receives += !!(flags & FI_RECV);
	return op;
}

void keel_op_destroy(struct keel_op *op)
{
	struct keel_remote *remote = op->remote;

	keel_link_dequeue(&remote->link, &op->pending);
	if (op->by_id.key)
		keel_hash_remove(&remote->engine->ops.by_id, &op->by_id);
	keel_auto_progress_end_urgent(keel_link_auto_progress(&remote->link), &op->urgent);
	keel_list_remove(&op->node);
	remote->ops.atomics -= !!(op->flags & FI_ATOMIC);
	remote->ops.receives -= !!(op->flags & FI_RECV);
	keel_pool_put(&remote->engine->ops.pool, op);
}

void keel_op_submit(struct keel_op *op)
{
	op->remote->ops.submitted++;
	keel_link_submit(keel_op_link(op), &op->pending, op->flags & FI_MORE);
}

void keel_op_report(struct keel_op *op, int cause)
{
	struct keel_ep *ep = op->remote->engine->ep;

	if (op->reported)
		return;
	op->reported = true;
	if (op->flags & FI_READ)
		keel_deferred_finish_tx(ep, op->context, op->flags, cause);
	else
		keel_ep_finish_tx(ep, op->context, op->flags, cause);
}

void keel_op_complete(struct keel_op *op, int cause)
{
	struct keel_remote *remote = op->remote;

	remote->ops.completed++;
	keel_op_report(op, cause);
	keel_op_destroy(op);
	/* A fence may be waiting for it. */
	if (remote->link.pending_count)
		keel_link_wake(&remote->link);
}

uint64_t keel_op_assign_id(struct keel_op *op)
{
	struct keel_op_table *table = &op->remote->engine->ops;

	keel_hash_insert(&table->by_id, &op->by_id, ++table->last_id);
	return table->last_id;
}

struct keel_op *keel_op_find(struct keel_remote *remote, const struct keel_op_ops *ops, uint64_t id)
{
	struct keel_hash_node *node = keel_hash_find(&remote->engine->ops.by_id, le64toh(id));
	struct keel_op *op = node ? keel_container_of(node, struct keel_op, by_id) : NULL;

	return op && op->remote == remote && op->ops == ops && op->started ? op : NULL;
}

struct keel_packet *keel_op_create_packet(struct keel_remote *remote, const struct keel_tx_ops *ops,
					  unsigned int tx_flags, struct keel_header header,
					  uint64_t op_flags, uint64_t data, size_t body_len)
{
	struct keel_packet *packet;

	header.flags = keel_header_flags(op_flags);
	packet = keel_packet_create(&remote->link, ops, tx_flags, header,
				    keel_header_size(header.flags) + body_len);
	if (packet && (header.flags & KEEL_HEADER_DATA))
		*(uint64_t *)(keel_packet_header(packet) + 1) = htole64(data);
	return packet;
}

static void complete_answer(struct keel_tx *tx, int cause)
{
	keel_remote_of(keel_link_of(tx->wr.channel))->ops.answers--;
	keel_packet_free(keel_packet_of(tx));
}

struct keel_packet *keel_op_send_answer(struct keel_remote *remote, struct keel_header header,
					size_t body_len, unsigned int tx_flags)
{
	static const struct keel_tx_ops answer_ops = { complete_answer, NULL };
	struct keel_packet *packet;

	/* Twice, because the link may still have answers that the peer has seen. */
	if (remote->ops.answers == 2 * KEEL_MAX_OPEN_ATOMICS) {
		keel_link_end(&remote->link, KEEL_CAUSE_FLOW_CONTROL);
		return NULL;
	}
	packet = keel_link_send_control(&remote->link, header, body_len, tx_flags);
	if (packet) {
		packet->tx.ops = &answer_ops;
		remote->ops.answers++;
	}
	return packet;
}
