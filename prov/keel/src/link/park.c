/* SPDX-License-Identifier: BSD-2-Clause */
#include "link/park.h"

/* A header's flags. Each direction has an exchange of its own, and each request one answer. */
enum step {
	STEP_REQUEST = 0,
	STEP_AGREE = KEEL_HEADER_BY_TYPE,
	STEP_DECLINE = KEEL_HEADER_FAILED,
	STEP_WITHDRAW = STEP_AGREE | STEP_DECLINE,
};

static void send_step(struct keel_link *link, enum step step, uint64_t request_seq)
{
	const struct keel_header header = { .type = KEEL_PKT_PARK,
					    .flags = step,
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
	send_step(link, STEP_REQUEST, 0);
	return true;
}

static void set_agreed(struct keel_link *link, bool agreed)
{
	link->flow.park_agreed = agreed;
	link->flow.holds_writes = agreed || link->flow.quiescing;
	keel_link_wake(link);
}

static bool may_park(struct keel_link *link)
{
	return is_idle(link) && link->cm_ops->may_park(link);
}

static void handle_request(struct keel_link *link)
{
	/* A request of this side's may have crossed the peer's. */
	bool peer_has_all = keel_link_is_acked(link) ||
			    keel_link_acked(link) + link->flow.park_asked == link->tx_seq;

	set_agreed(link, peer_has_all && may_park(link));
	send_step(link, link->flow.park_agreed ? STEP_AGREE : STEP_DECLINE, link->rx_seq);
}

static void handle_answer(struct keel_link *link, bool agrees, uint64_t request_seq)
{
	link->flow.park_asked = false;
	/* Either nothing has been sent since the request, or both sides hold their writes. */
	if (agrees && (link->flow.park_agreed || (request_seq == link->tx_seq && may_park(link)))) {
		set_agreed(link, true);
		link->cm_ops->quiesced(link);
		return;
	}
	if (agrees)
		send_step(link, STEP_WITHDRAW, 0);
	link->cm_ops->park_called_off(link);
}

bool keel_link_handle_park(struct keel_link *link, const struct keel_header *header)
{
	enum step step = header->flags & STEP_WITHDRAW;

	if (step == STEP_REQUEST)
		handle_request(link);
	else if (step == STEP_WITHDRAW)
		set_agreed(link, false);
	else if (link->flow.park_asked)
		handle_answer(link, step == STEP_AGREE, le64toh(header->arg));
	else
		return false;
	return true;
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
