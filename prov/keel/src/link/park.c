/* SPDX-License-Identifier: BSD-2-Clause */
#include "link/park.h"

/* A request has neither flag. */
#define AGREES KEEL_HEADER_BY_TYPE
#define DECLINES KEEL_HEADER_FAILED

static void send_step(struct keel_link *link, uint8_t flags, uint64_t request_seq)
{
	const struct keel_header header = { .type = KEEL_PKT_PARK,
					    .flags = flags,
					    .arg = htole64(request_seq) };

	keel_link_send_control(link, header, 0,
			       KEEL_TX_THIS_CONNECTION | KEEL_TX_AUXILIARY | KEEL_TX_URGENT);
}

/* Unsignalled sends may be left, which the peer's next header acknowledges. */
static bool is_idle(const struct keel_link *link)
{
	const struct keel_tx *tx;

	keel_list_for_each(tx, &link->unacked, wr.node) {
		if (tx->wr.flags & KEEL_WR_SIGNALED)
			return false;
	}
	return keel_link_is_up(link) && !link->pending_count && !(link->flow.due & ~KEEL_DUE_ACK) &&
	       !link->flow.quiescing && !keel_channel_awaits_completion(&link->primary);
}

bool keel_link_park(struct keel_link *link)
{
	if (link->flow.park_asked || link->flow.park_agreed || !is_idle(link))
		return false;
	link->flow.park_asked = true;
	send_step(link, 0, 0);
	return true;
}

static void call_off(struct keel_link *link)
{
	link->flow.park_asked = false;
	link->flow.park_agreed = false;
	link->flow.holds_writes = link->flow.quiescing;
	keel_link_wake(link);
	link->cm_ops->park_called_off(link);
}

/* A request of this side's may have crossed the peer's. */
static bool peer_has_all(const struct keel_link *link)
{
	return keel_link_is_acked(link) ||
	       keel_link_acked(link) + link->flow.park_asked == link->tx_seq;
}

void keel_link_handle_park(struct keel_link *link, const struct keel_header *header)
{
	bool is_answer = header->flags & AGREES;
	/* An answer holds only if nothing has been sent since its request. */
	bool is_current = is_answer ? link->flow.park_asked && le64toh(header->arg) == link->tx_seq
				    : peer_has_all(link);

	if (header->flags & DECLINES) {
		call_off(link);
	} else if (is_answer && link->flow.park_agreed) {
		/* Requests have crossed, and both sides hold their writes. */
		link->cm_ops->quiesced(link);
	} else if (!is_current || !is_idle(link) || !link->cm_ops->may_park(link)) {
		call_off(link);
		send_step(link, DECLINES, 0);
	} else {
		link->flow.park_agreed = true;
		link->flow.holds_writes = true;
		if (is_answer)
			link->cm_ops->quiesced(link);
		else
			send_step(link, AGREES, link->rx_seq);
	}
}

void keel_link_discard_tail(struct keel_link *link)
{
	while (!keel_list_empty(&link->unacked)) {
		struct keel_tx *tx = keel_tx_of(link->unacked.prev);

		if (tx->ops != &keel_packet_unreported || !(tx->flags & KEEL_TX_THIS_CONNECTION))
			break;
		keel_list_remove(&tx->wr.node);
		keel_packet_free(keel_packet_of(tx));
		link->discarded++;
	}
}

bool keel_link_save(const struct keel_link *link, struct keel_link_state *state)
{
	*state = (struct keel_link_state){ link->tx_seq, link->rx_seq, link->peer_ack,
					   link->discarded, link->psn.own };
	return link->primary.state == KEEL_CHANNEL_CLOSED && !link->pending_count &&
	       keel_list_empty(&link->unacked) && !link->flow.due && !link->flow.pause &&
	       link->close_state == KEEL_LINK_OPEN;
}

void keel_link_restore(struct keel_link *link, const struct keel_link_state *state)
{
	link->tx_seq = state->tx_seq;
	link->rx_seq = state->rx_seq;
	link->flow.last_ack_sent = state->rx_seq;
	link->peer_ack = state->peer_ack;
	link->discarded = state->discarded;
	link->psn.own = state->rx_totals;
}
