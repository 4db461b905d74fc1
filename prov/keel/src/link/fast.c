/* SPDX-License-Identifier: BSD-2-Clause */
#include "link/fast.h"

static bool goes_inline(const struct keel_link *link, const struct keel_wr *wr)
{
	return wr->storage == KEEL_WR_UNREGISTERED && wr->len <= link->primary.max_inline;
}

KEEL_INLINE void post(struct keel_link *link, struct keel_tx *tx, enum keel_wr_opcode opcode,
		      enum keel_wr_storage storage, enum keel_signal signal)
{
	struct keel_wr *wr = &tx->wr;
	const struct keel_rc_post post = {
		opcode,		 signal,   opcode == KEEL_WR_SEND ? wr->flags : 0,
		storage,	 wr->data, wr->len,
		wr->remote_addr, wr->rkey
	};
	int error;

	keel_link_number(link, tx, opcode, keel_link_wire_packets(link, wr));
	link->last_callback_seq = tx->seq;
	if (opcode == KEEL_WR_SEND)
		link->tx_seq = tx->seq;
	error = keel_rc_post_now(link->rc.qp.kind, &link->rc, wr, &post);
	if (unlikely(error))
		keel_rc_handle_post_error(&link->rc, error);
}

bool keel_link_try_rdma(struct keel_link *link, struct keel_tx *tx)
{
	struct keel_wr *wr = &tx->wr;
	bool reads = wr->opcode == KEEL_WR_READ;

	keel_link_init_rdma(link, tx);
	if (wr->storage == KEEL_WR_UNREGISTERED && (reads || !goes_inline(link, wr)) &&
	    !keel_rc_stage(&link->rc, wr))
		return false;
	if (reads) {
		post(link, tx, KEEL_WR_READ, wr->storage, KEEL_SIGNAL_ALONE);
		return true;
	}
	post(link, tx, KEEL_WR_WRITE, wr->storage, KEEL_SIGNAL_SHARED);
	if (tx->flags & KEEL_TX_NEEDS_FLUSH) {
		keel_link_await_delivery(link, tx);
		keel_link_progress(link);
	}
	return true;
}

static KEEL_NOINLINE bool try_from_bounce(struct keel_link *link, struct keel_packet *packet,
					  enum keel_signal signal)
{
	if (packet->tx.wr.storage == KEEL_WR_UNREGISTERED) {
		if (!keel_rc_stage(&link->rc, &packet->tx.wr))
			return false;
		keel_link_count_copy(link, packet);
	}
	post(link, &packet->tx, KEEL_WR_SEND, KEEL_WR_STAGED, signal);
	return true;
}

bool keel_link_try_packet(struct keel_link *link, struct keel_packet *packet)
{
	struct keel_header *header = keel_packet_header(packet);
	struct keel_tx *tx = &packet->tx;
	enum keel_signal signal =
		tx->wr.flags & KEEL_WR_SIGNALED ? KEEL_SIGNAL_SHARED : KEEL_SIGNAL_RARELY;

	if (unlikely(tx->flags & KEEL_TX_NEEDS_ACK)) {
		header->flags |= KEEL_HEADER_ACK_REQ;
		tx->wr.flags |= KEEL_WR_SOLICITED;
		signal = KEEL_SIGNAL_ALONE;
	}
	header->ack = htole32((uint32_t)link->rx_seq);
	if (!goes_inline(link, &tx->wr))
		return try_from_bounce(link, packet, signal);
	post(link, tx, KEEL_WR_SEND, KEEL_WR_UNREGISTERED, signal);
	return true;
}

bool keel_link_try_binding_packet(struct keel_link *link, struct keel_packet *packet)
{
	struct keel_tx *tx = &packet->tx;

	if (!goes_inline(link, &tx->wr) || !keel_rc_can_bind(&link->rc))
		return false;
	keel_packet_header(packet)->ack = htole32((uint32_t)link->rx_seq);
	keel_link_number(link, tx, KEEL_WR_SEND, 1);
	link->tx_seq = link->last_callback_seq = tx->seq;
	keel_rc_post_bound_now(&link->rc, &tx->wr);
	return true;
}

void keel_link_post_control(struct keel_link *link, struct keel_packet *packet)
{
	if (!keel_link_can_post_now(link) || (packet->tx.flags & KEEL_TX_AUXILIARY) ||
	    !keel_link_try_packet(link, packet))
		keel_link_queue(link, &packet->pending, KEEL_PENDING_CONTROL);
}
