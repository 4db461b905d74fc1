/* SPDX-License-Identifier: BSD-2-Clause */
#include "link/writes.h"

/* A read whose own buffer is at fault fails only when its response comes. */
static bool blocks_later_work(const struct keel_tx *tx)
{
	return tx->wr.opcode != KEEL_WR_SEND && tx->refusal &&
	       (tx->wr.opcode == KEEL_WR_WRITE || tx->refusal == KEEL_CAUSE_REMOTE_ACCESS);
}

void keel_link_count_closed(struct keel_link *link, struct keel_list *unfinished,
			    struct keel_channel_tally tally)
{
	struct keel_rx_totals *own = &link->psn.own;
	bool blocked = false;
	struct keel_tx *tx;

	own->wire_packets += tally.packets > 0 ? tally.packets : 0;
	own->uncounted += tally.packets < 0;
	own->undrained += !tally.drained;
	keel_list_for_each(tx, unfinished, wr.node) {
		link->psn.unconfirmed += keel_link_wire_packets(link, &tx->wr);
		if (blocked && tx->wr.opcode == KEEL_WR_WRITE)
			tx->flags |= KEEL_TX_UNEXECUTED;
		blocked |= blocks_later_work(tx);
	}
}

/* The first PSN that the peer lacks. False if it has none to give, or one that cannot be right. */
static bool find_resume_psn(const struct keel_link *link, const struct keel_rx_totals *now,
			    uint32_t *psn)
{
	const struct keel_rx_totals *then = &link->psn.peer_at_start;
	uint32_t posted = keel_link_next_psn(link);
	uint32_t missing = (posted - (now->wire_packets - then->wire_packets)) & KEEL_PSN_MASK;

	*psn = posted - missing;
	return now->uncounted == then->uncounted && missing <= link->psn.unconfirmed;
}

static void settle(struct keel_link *link, struct keel_tx *tx, int cause)
{
	keel_list_remove(&tx->wr.node);
	link->progress_count++;
	tx->ops->complete(tx, cause);
}

static void settle_by_psn(struct keel_link *link, struct keel_tx *tx, uint32_t resume_psn)
{
	int32_t taken = (int32_t)(resume_psn - tx->psn);

	if (taken >= (int32_t)keel_link_wire_packets(link, &tx->wr)) {
		settle(link, tx, KEEL_CAUSE_NONE);
	} else if (taken > 0) {
		tx->landed = taken * link->psn.mtu;
		link->progress_count++;
	}
}

static void settle_without_psn(struct keel_link *link, struct keel_tx *tx,
			       const struct keel_link_params *peer, uint64_t ack)
{
	bool drained = peer->rx_totals.undrained == link->psn.peer_at_start.undrained;
	bool arrived = (tx->wr.flags & KEEL_WR_ARRIVED) &&
		       !(link->primary.caps & KEEL_CHANNEL_NEEDS_SW_ACK);
	/* The peer's adapter never got past the first packet that the peer lacks. */
	bool unexecuted = (tx->flags & KEEL_TX_UNEXECUTED) || (drained && tx->seq > ack + 1);

	/* An adapter that has failed may have acknowledged what it never placed. */
	if (arrived && (drained || !(tx->flags & KEEL_TX_NEEDS_FLUSH)))
		settle(link, tx, KEEL_CAUSE_NONE);
	else if (!unexecuted && tx->wr.len &&
		 !(peer->repeats_writes && link->group->repeats_writes))
		settle(link, tx, KEEL_CAUSE_WRITE_IN_DOUBT);
}

void keel_link_settle_writes(struct keel_link *link, const struct keel_link_params *peer,
			     uint64_t ack)
{
	struct keel_tx *tx, *next;
	uint32_t resume_psn;
	bool exact = find_resume_psn(link, &peer->rx_totals, &resume_psn);

	keel_list_for_each_safe(tx, next, &link->unacked, wr.node) {
		if (tx->wr.opcode != KEEL_WR_WRITE)
			continue;
		if (exact)
			settle_by_psn(link, tx, resume_psn);
		else
			settle_without_psn(link, tx, peer, ack);
	}
}

void keel_link_restart_psn(struct keel_link *link, const struct keel_link_params *peer)
{
	link->psn.offset = -(uint32_t)link->tx_seq;
	link->psn.mtu = link->primary.mtu ? link->primary.mtu : UINT32_MAX;
	link->psn.unconfirmed = 0;
	link->psn.peer_at_start = peer->rx_totals;
}
