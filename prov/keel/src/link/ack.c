/* SPDX-License-Identifier: BSD-2-Clause */
#include "link/ack.h"

#include <string.h>

#include "link/park.h"

/* A header's type and flags as one number, so that one test finds all that is unusual. */
#define TYPE_AND_FLAGS(type, flags) ((type) | (flags) << 8)

void keel_link_update_rx_mask(struct keel_link *link)
{
	bool acks_matter = !keel_link_is_up(link) || link->flow.credits || link->primary.rx_depth ||
			   !keel_list_empty(&link->unacked);

	link->rx_slow_mask =
		acks_matter ? UINT16_MAX : TYPE_AND_FLAGS(KEEL_PKT_LINK, KEEL_HEADER_ACK_REQ);
}

void keel_link_complete_acked(struct keel_link *link, uint64_t ack)
{
	struct keel_list *node = link->unacked.next;

	while (node != &link->unacked && keel_tx_of(node)->seq <= ack) {
		struct keel_tx *tx = keel_tx_of(node);

		node = node->next;
		/* A write is done if a later packet has arrived. A read's response may be lost. */
		if (tx->wr.opcode == KEEL_WR_READ)
			continue;
		keel_list_remove(&tx->wr.node);
		link->progress_count += !(tx->flags & KEEL_TX_AUXILIARY);
		tx->ops->complete(tx, KEEL_CAUSE_NONE);
	}
	keel_link_update_rx_mask(link);
}

static void set_pause(struct keel_link *link, enum keel_pause pause)
{
	link->flow.pauses_repeated += pause && pause == link->flow.pause;
	link->flow.pause = pause;
	link->fast_limit = 0;
	keel_link_wake(link);
}

/* Returns the cause for which the session ends, if it does. */
static int handle_link_packet(struct keel_link *link, const struct keel_header *header, size_t len)
{
	const struct keel_link_cm_ops *cm_ops = link->cm_ops;

	if ((header->flags & KEEL_HEADER_DATA) || (len && header->type != KEEL_PKT_RAILS))
		return KEEL_CAUSE_PROTOCOL;
	switch (header->type) {
	case KEEL_PKT_ACK:
		return KEEL_CAUSE_NONE;
	case KEEL_PKT_CLOSE:
		return KEEL_CAUSE_PEER_CLOSED;
	case KEEL_PKT_PAUSE:
		set_pause(link, KEEL_PAUSE_PAYLOADS);
		return KEEL_CAUSE_NONE;
	case KEEL_PKT_STOP:
		set_pause(link, KEEL_PAUSE_ALL);
		return KEEL_CAUSE_NONE;
	case KEEL_PKT_RESUME:
		set_pause(link, KEEL_PAUSE_NONE);
		return KEEL_CAUSE_NONE;
	case KEEL_PKT_RAILS:
		return cm_ops->rails && cm_ops->rails(link, header, len) ? KEEL_CAUSE_NONE
									 : KEEL_CAUSE_PROTOCOL;
	case KEEL_PKT_QUIESCE:
		if (!cm_ops->quiesced)
			return KEEL_CAUSE_PROTOCOL;
		if (link->flow.quiescing)
			cm_ops->quiesced(link);
		keel_link_quiesce(link);
		return KEEL_CAUSE_NONE;
	case KEEL_PKT_PARK:
		return cm_ops->quiesced && keel_link_handle_park(link, header)
			       ? KEEL_CAUSE_NONE
			       : KEEL_CAUSE_PROTOCOL;
	default:
		return KEEL_CAUSE_PROTOCOL;
	}
}

/*
 * Whatever this causes to be sent leaves after the poll, when the packet has been handled. False if
 * the session has ended.
 */
static bool take_ack(struct keel_link *link, const struct keel_header *header)
{
	uint32_t rx_depth = link->primary.rx_depth;

	if ((header->flags & KEEL_HEADER_ACK_REQ) ||
	    (rx_depth && link->rx_seq - link->flow.last_ack_sent >= rx_depth / 2))
		link->flow.due |= KEEL_DUE_ACK;
	if (!keel_link_is_up(link))
		link->cm_ops->early_packet(link);
	keel_link_complete_acked(link, keel_link_acked(link));
	keel_link_wake_waiters(link->group);
	if (link->flow.due || link->pending_count)
		keel_link_wake(link);
	return keel_widen_ack(link->peer_ack, link->tx_seq) <= link->tx_seq ||
	       keel_link_end(link, KEEL_CAUSE_PROTOCOL);
}

static KEEL_NOINLINE void recv_slow(struct keel_link *link, const struct keel_header *header,
				    size_t size)
{
	int cause = KEEL_CAUSE_NONE;

	if (!take_ack(link, header))
		return;
	if (header->type & KEEL_PKT_LINK)
		cause = handle_link_packet(link, header, size - sizeof(*header));
	else
		link->ops->recv(link, header, size);
	if (cause)
		keel_link_end(link, cause);
}

/* Returns whether the packet needs take_ack(). */
KEEL_INLINE bool count_packet(struct keel_link *link, const struct keel_header *header)
{
	link->rx_seq++;
	link->peer_ack = le32toh(header->ack);
	return TYPE_AND_FLAGS(header->type, header->flags) & link->rx_slow_mask;
}

void keel_link_handle_recv(struct keel_channel *channel, const void *data, size_t len)
{
	struct keel_link *link = keel_link_of(channel);
	const struct keel_header *header = data;

	if (unlikely(len < sizeof(*header)))
		keel_link_end(link, KEEL_CAUSE_PROTOCOL);
	else if (unlikely(count_packet(link, header)))
		recv_slow(link, header, len);
	else
		link->ops->recv(link, header, len);
}

/* RAILS that a connection on the adapter has left unacknowledged. */
static KEEL_NOINLINE void join_parts(struct keel_link *link, const struct keel_header *header,
				     const void *body, size_t len)
{
	struct {
		struct keel_header header;
		char body[KEEL_SHM_INLINE_BYTES];
	} packet;

	if (len > sizeof(packet.body)) {
		keel_link_end(link, KEEL_CAUSE_PROTOCOL);
		return;
	}
	packet.header = *header;
	memcpy(packet.body, body, len);
	keel_link_handle_recv(&link->primary, &packet, sizeof(*header) + len);
}

void keel_link_handle_parts(struct keel_channel *channel, const void *data, size_t header_len,
			    const void *body, size_t len)
{
	struct keel_link *link = keel_link_of(channel);
	const struct keel_header *header = data;

	if (unlikely(header_len != keel_header_size(header->flags)))
		keel_link_end(link, KEEL_CAUSE_PROTOCOL);
	else if (unlikely(header->type & KEEL_PKT_LINK))
		join_parts(link, header, body, len);
	else if (likely(!count_packet(link, header)) || take_ack(link, header))
		link->ops->recv_parts(link, header, body, len);
}

void keel_link_handle_read_end(struct keel_channel *channel, struct keel_wr *wr, int cause)
{
	struct keel_link *link = keel_link_of(channel);
	struct keel_tx *tx = keel_tx_of(&wr->node);

	link->progress_count++;
	tx->ops->complete(tx, cause);
	if (link->pending_count || link->flow.due)
		keel_link_wake(link);
}

/*
 * The ack may be long in coming if it was not asked for, and may itself need a bounce buffer on
 * either side. In those cases the work gives its own buffer up.
 */
static KEEL_NOINLINE void await_ack(struct keel_link *link, struct keel_tx *tx)
{
	keel_list_append(&link->unacked, &tx->wr.node);
	tx->wr.flags |= KEEL_WR_ARRIVED;
	if (tx->seq <= keel_link_acked(link) ||
	    ((tx->wr.flags & KEEL_WR_SIGNALED) &&
	     link->primary.ops->has_spare_bounce(&link->primary)))
		return;
	if (tx->wr.opcode == KEEL_WR_SEND)
		keel_packet_release_bounce(keel_packet_of(tx));
	else if (tx->wr.storage == KEEL_WR_STAGED)
		keel_wr_release(&tx->wr);
}

static_assert(offsetof(struct keel_packet, tx.wr.node.next) ==
		      offsetof(struct keel_pool_link, next),
	      "a run of packets is a chain for the pool");

static KEEL_NOINLINE void complete_run(struct keel_link *link, struct keel_wr *first,
				       struct keel_wr *last)
{
	struct keel_tx *tx = keel_tx_of(&first->node), *end = keel_tx_of(last->node.next);

	link->progress_count +=
		!(keel_tx_of(&last->node)->flags & (KEEL_TX_NEEDS_ACK | KEEL_TX_AUXILIARY));
	if (tx->ops->complete_run)
		tx = tx->ops->complete_run(tx, end);
	for (struct keel_tx *next; tx != end; tx = next) {
		next = keel_tx_of(tx->wr.node.next);
		if (tx->seq > link->last_callback_seq) {
			keel_pool_put_chain(&link->group->packets, tx, last);
			break;
		}
		if (unlikely(tx->flags & KEEL_TX_NEEDS_ACK))
			await_ack(link, tx);
		else
			tx->ops->complete(tx, KEEL_CAUSE_NONE);
	}
	if (unlikely(!keel_list_empty(&link->unacked)))
		keel_link_complete_acked(link, keel_link_acked(link));
	/* No read is in flight now. After an empty write, rxe would refuse to repeat one. */
	if (link->primary.owed_signal && !keel_channel_awaits_completion(&link->primary) &&
	    keel_link_is_up(link))
		keel_link_keepalive(link);
	if (link->pending_count || link->flow.due)
		keel_link_wake(link);
	keel_link_wake_waiters(link->group);
}

void keel_link_handle_sent(struct keel_channel *channel, struct keel_wr *first,
			   struct keel_wr *last)
{
	struct keel_link *link = keel_link_of(channel);
	struct keel_tx *tx = keel_tx_of(&last->node);

	/* The fast path is for one operation whose completion nothing else waits for. */
	if (first != last || (tx->flags & (KEEL_TX_NEEDS_ACK | KEEL_TX_AUXILIARY)) ||
	    link->pending_count || link->flow.due || channel->owed_signal ||
	    !keel_list_empty(&link->group->waiters)) {
		complete_run(link, first, last);
		return;
	}
	link->progress_count++;
	tx->ops->complete(tx, KEEL_CAUSE_NONE);
}
