/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/op.h"

void keel_op_submit(struct keel_op *op)
{
	op->remote->ops.submitted++;
	keel_link_submit(keel_op_link(op), &op->pending, op->flags & FI_MORE);
}

bool keel_op_request_ack(struct keel_op *op, const struct keel_tx_ops *ops)
{
	const struct keel_header header = { .type = KEEL_PKT_ACK };
	struct keel_link *link = keel_op_link(op);
	struct keel_packet *packet = keel_packet_create(
		link, ops, KEEL_TX_NEEDS_ACK | KEEL_TX_SIGNALED, header, sizeof(header));

	if (!packet)
		return keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	packet->context = op;
	op->started = keel_link_post_or_free(link, packet);
	return op->started;
}

static void complete_answer(struct keel_tx *tx, int cause)
{
	keel_remote_of(keel_link_of(tx->wr.channel))->ops.answers--;
	keel_packet_free(keel_packet_of(tx));
}

bool keel_op_queue_answer(struct keel_remote *remote, struct keel_packet *packet)
{
	static const struct keel_tx_ops answer_ops = { .complete = complete_answer };

	/* Twice, because the link may still have answers that the peer has seen. */
	if (remote->ops.answers == 2 * KEEL_MAX_OPEN_ATOMICS) {
		keel_packet_free(packet);
		return keel_link_end(&remote->link, KEEL_CAUSE_FLOW_CONTROL);
	}
	packet->tx.ops = &answer_ops;
	remote->ops.answers++;
	keel_link_queue(&remote->link, &packet->pending, KEEL_PENDING_CONTROL);
	return true;
}

struct keel_packet *keel_op_send_answer(struct keel_remote *remote, struct keel_header header,
					size_t body_len, unsigned int tx_flags)
{
	struct keel_packet *packet =
		keel_link_create_control(&remote->link, header, body_len, tx_flags);

	return packet && keel_op_queue_answer(remote, packet) ? packet : NULL;
}
