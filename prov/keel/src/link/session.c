/* SPDX-License-Identifier: BSD-2-Clause */
#include "link/session.h"

#include "link/ack.h"
#include "link/park.h"
#include "link/writes.h"
#include "transport/shm/channel.h"
#include "transport/shm/iface.h"

enum {
	FAILURES_FOR_REFUSAL = 3
};

static void retry_waiters(struct keel_timer *timer)
{
	struct keel_link_group *group = keel_container_of(timer, struct keel_link_group, retry);

	keel_auto_progress_end_urgent(keel_auto_progress_of(group->rc.poller), &group->urgent);
	keel_poller_schedule_all(group->rc.poller, &group->waiters);
	keel_poller_run_tasks(group->rc.poller);
}

void keel_link_group_init(struct keel_link_group *group, struct fi_keel_domain_totals *totals,
			  size_t max_fast_payload)
{
	group->totals = totals;
	group->max_fast_payload = max_fast_payload;
	keel_pool_init(&group->packets, sizeof(struct keel_packet));
	keel_list_init(&group->waiters);
	keel_timer_init(&group->retry, retry_waiters);
}

void keel_link_group_destroy(struct keel_link_group *group)
{
	keel_timer_stop(&group->retry);
	keel_auto_progress_end_urgent(keel_auto_progress_of(group->rc.poller), &group->urgent);
	keel_pool_destroy(&group->packets);
	keel_shm_iface_put(group->shm);
}

static void complete(struct keel_tx *tx, int cause)
{
	keel_list_remove(&tx->wr.node);
	tx->ops->complete(tx, cause);
}

/* Fails the pending packets that `should_drop` picks. Their callbacks may change the queue. */
static void drop_pending(struct keel_link *link, bool (*should_drop)(const struct keel_tx *tx),
			 int cause)
{
	struct keel_pending *pending, *next;
	struct keel_list dropped;

	keel_list_init(&dropped);
	for (int i = 0; i < KEEL_PENDING_CLASSES; i++) {
		keel_list_for_each_safe(pending, next, &link->pending[i], node) {
			struct keel_packet *packet = keel_pending_as_packet(pending);

			if (packet && should_drop(&packet->tx)) {
				keel_link_dequeue(link, pending);
				keel_list_append(&dropped, &packet->tx.wr.node);
			}
		}
	}
	while (!keel_list_empty(&dropped))
		complete(keel_tx_of(dropped.next), cause);
}

static bool is_for_this_connection(const struct keel_tx *tx)
{
	return tx->flags & KEEL_TX_THIS_CONNECTION;
}

static void release_packet(struct keel_link *link, struct keel_packet *packet)
{
	if (!packet)
		return;
	packet->tx.wr.flags &= ~KEEL_WR_INVALIDATES;
	if (!keel_packet_release_bounce(packet))
		keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
}

/*
 * The next connection may be on another adapter, and a peer that is away must not keep memory that
 * the others need. Packets stay until the peer's ack says which of them it has counted.
 */
static void release_resources(struct keel_link *link)
{
	struct keel_pending *pending;

	for (struct keel_list *node = link->unacked.prev; node != &link->unacked;) {
		struct keel_tx *tx = keel_tx_of(node);

		node = node->prev;
		if (tx->wr.opcode == KEEL_WR_SEND) {
			release_packet(link, keel_packet_of(tx));
		} else if (tx->refusal) {
			complete(tx, tx->refusal);
		} else if (is_for_this_connection(tx)) {
			keel_list_remove(&tx->wr.node);
			tx->ops->rewind(tx);
		} else {
			keel_wr_release(&tx->wr);
		}
	}
	drop_pending(link, is_for_this_connection, KEEL_CAUSE_CANCELED);
	for (int i = 0; i < KEEL_PENDING_CLASSES; i++) {
		keel_list_for_each(pending, &link->pending[i], node)
			release_packet(link, keel_pending_as_packet(pending));
	}
}

static void handle_closed(struct keel_channel *channel, struct keel_list *unfinished,
			  struct keel_channel_tally tally)
{
	struct keel_link *link = keel_link_of(channel);
	bool parked = link->flow.park_agreed;

	if (keel_link_is_shm(link))
		keel_rc_channel_init(&link->rc, &link->group->rc, channel->upcalls);
	keel_link_count_closed(link, unfinished, tally);
	keel_list_splice(&link->unacked, unfinished);
	link->flow.due &= KEEL_DUE_ACK;
	link->flow.flush_out = false;
	link->flow.quiescing = false;
	link->flow.park_asked = false;
	link->flow.park_agreed = false;
	link->flow.holds_writes = false;
	link->keepalive_out = false;
	link->flow.last_ack_sent = link->rx_seq; /* the next handshake has it */
	release_resources(link);
	if (parked) {
		keel_link_complete_acked(link, keel_link_acked(link));
		keel_link_discard_tail(link);
	}
	link->ops->disconnected(link);
	keel_link_wake_waiters(link->group);
	/* A lack of memory above has closed the channel again, and that close will report. */
	if (channel->state == KEEL_CHANNEL_CLOSED && !link->aborting)
		link->cm_ops->disconnected(link);
}

static void handle_failed(struct keel_channel *channel, int cause, struct keel_wr *refused)
{
	struct keel_link *link = keel_link_of(channel);

	if (refused && !keel_tx_of(&refused->node)->refusal) {
		keel_tx_of(&refused->node)->refusal = cause;
		link->progress_count++;
	}
	keel_link_fail(link, cause);
}

/* Unlike a packet, a keepalive needs neither a receive buffer nor the CPU of the peer. */
static void handle_needs_signal(struct keel_channel *channel)
{
	if (!keel_link_of(channel)->keepalive_out)
		keel_link_keepalive(keel_link_of(channel));
}

static void handle_ended(struct keel_channel *channel, int cause)
{
	keel_link_end(keel_link_of(channel), cause);
}

static void run_task(struct keel_task *task)
{
	keel_link_progress(keel_container_of(task, struct keel_link, task));
}

void keel_link_init(struct keel_link *link, struct keel_link_group *group,
		    const struct keel_link_ops *ops, const struct keel_link_cm_ops *cm_ops)
{
	static const struct keel_channel_upcalls upcalls = {
		.recv = keel_link_handle_recv,
		.sent = keel_link_handle_sent,
		.needs_signal = handle_needs_signal,
		.failed = handle_failed,
		.closed = handle_closed,
		.recv_parts = keel_link_handle_parts,
		.read_ended = keel_link_handle_read_end,
		.ended = handle_ended,
	};

	*link = (struct keel_link){ .ops = ops, .group = group, .cm_ops = cm_ops };
	keel_rc_channel_init(&link->rc, &group->rc, &upcalls);
	for (int i = 0; i < KEEL_PENDING_CLASSES; i++)
		keel_list_init(&link->pending[i]);
	keel_list_init(&link->unacked);
	keel_task_init(&link->task, run_task);
	keel_link_update_rx_mask(link);
}

void keel_link_open_shm(struct keel_link *link, struct keel_shm_conn *conn)
{
	const struct keel_link_group *group = link->group;
	const struct keel_shm_channel_attr attr = { group->shm, group->rc.packet_size,
						    &group->totals->bytes_local };

	keel_shm_channel_init(&link->shm, conn, &attr, link->primary.upcalls);
}

static bool can_replay_from(const struct keel_link *link, uint64_t ack)
{
	const struct keel_tx *tx;
	uint64_t kept = keel_min(link->discarded, link->tx_seq - ack);

	keel_list_for_each(tx, &link->unacked, wr.node)
		kept += tx->wr.opcode == KEEL_WR_SEND && tx->seq > ack;
	return ack <= link->tx_seq && link->tx_seq - ack == kept;
}

/*
 * On iWARP a target refuses access by ending the connection, and no completion says why. So the
 * blame goes to a fragment that was first in line on several connections, with nothing else done.
 */
static void blame_first_fragment(struct keel_link *link, int first_opcode)
{
	if (first_opcode == KEEL_WR_SEND || link->progress_count != link->progress_at_start) {
		link->failures_at_head = 0;
	} else if (++link->failures_at_head == FAILURES_FOR_REFUSAL) {
		link->failures_at_head = 0;
		link->progress_count++;
		complete(keel_tx_of(link->unacked.next), KEEL_CAUSE_REMOTE_ACCESS);
	}
	link->progress_at_start = link->progress_count;
}

/* Puts the unfinished work back in front of the pending queue, newest first. */
static void replay(struct keel_link *link)
{
	/* Reads that had left the ordered class must again follow the writes before them. */
	keel_list_splice(link->pending[KEEL_PENDING_ORDERED].next,
			 &link->pending[KEEL_PENDING_READS]);
	while (!keel_list_empty(&link->unacked)) {
		struct keel_tx *tx = keel_tx_of(link->unacked.prev);

		keel_list_remove(&tx->wr.node);
		link->group->replayed += !is_for_this_connection(tx);
		if (is_for_this_connection(tx)) {
			tx->ops->complete(tx, KEEL_CAUSE_CANCELED);
		} else if (tx->ops->rewind) {
			tx->ops->rewind(tx);
		} else {
			keel_packet_init_pending(keel_packet_of(tx));
			keel_link_queue_first(link, &keel_packet_of(tx)->pending,
					      tx->flags & KEEL_TX_CONTROL ? KEEL_PENDING_CONTROL
									  : KEEL_PENDING_ORDERED);
		}
	}
}

struct keel_link_params keel_link_own_params(const struct keel_link *link)
{
	return (struct keel_link_params){
		.ack = (uint32_t)link->rx_seq,
		/* An ack may leave before the buffer of its last packet is posted again. */
		.credits = link->primary.rx_depth ? link->primary.rx_depth - 1 : 0,
		.rx_totals = link->psn.own,
		.repeats_writes = link->group->repeats_writes,
	};
}

int keel_link_start(struct keel_link *link, const struct keel_link_params *peer)
{
	uint64_t ack = keel_widen_ack(peer->ack, link->tx_seq);
	int first_opcode = KEEL_WR_SEND;

	if (!can_replay_from(link, ack))
		return ack < link->tx_seq ? KEEL_CAUSE_MESSAGES_LOST : KEEL_CAUSE_PROTOCOL;
	keel_link_complete_acked(link, ack);
	keel_link_settle_writes(link, peer, ack);
	if (!keel_list_empty(&link->unacked))
		first_opcode = keel_tx_of(link->unacked.next)->wr.opcode;
	if (link->primary.caps & KEEL_CHANNEL_NEEDS_SW_ACK)
		blame_first_fragment(link, first_opcode);
	replay(link);
	link->tx_seq = ack;
	link->discarded = 0;
	link->peer_ack = peer->ack;
	link->fence_exempt_seq = 0;
	link->flow.credits = peer->credits;
	if (link->primary.caps & KEEL_CHANNEL_ACTIVE_SENDS_FIRST)
		link->flow.due |= KEEL_DUE_ACK;
	/* Work that passed a suspect read would hide its refusal. */
	link->primary.ops->start(&link->primary, first_opcode == KEEL_WR_READ);
	keel_link_restart_psn(link, peer);
	keel_link_update_rx_mask(link);
	keel_link_wake(link);
	return KEEL_CAUSE_NONE;
}

void keel_link_disconnect(struct keel_link *link)
{
	link->fast_limit = 0;
	keel_auto_progress_end_urgent(keel_link_auto_progress(link), &link->urgent);
	link->primary.ops->close(&link->primary);
	keel_link_update_rx_mask(link);
}

void keel_link_abort(struct keel_link *link)
{
	link->aborting = true;
	keel_link_disconnect(link);
	link->primary.ops->destroy(&link->primary);
	link->aborting = false;
}

static bool has_arrived(const struct keel_tx *tx)
{
	return (tx->wr.flags & KEEL_WR_ARRIVED) && !(tx->flags & KEEL_TX_NEEDS_ACK);
}

static bool is_any(const struct keel_tx *tx)
{
	return true;
}

/* Only an unposted message that any peer can take survives its session. */
static bool cannot_outlive_session(const struct keel_tx *tx)
{
	return tx->seq || !(tx->flags & KEEL_TX_MESSAGE) ||
	       tx->wr.len > KEEL_MAX_HEADER_SIZE + KEEL_INJECT_SIZE;
}

void keel_link_reset(struct keel_link *link, int cause, bool keep_unsent)
{
	keel_link_complete_acked(link, keel_link_acked(link));
	while (!keel_list_empty(&link->unacked)) {
		struct keel_tx *tx = keel_tx_of(link->unacked.next);

		complete(tx, has_arrived(tx) ? KEEL_CAUSE_NONE : cause);
	}
	drop_pending(link, keep_unsent ? cannot_outlive_session : is_any, cause);
	link->tx_seq = 0;
	link->discarded = 0;
	link->rx_seq = 0;
	link->peer_ack = 0;
	link->fence_exempt_seq = 0;
	link->flow = (struct keel_flow){ 0 };
	link->close_state = KEEL_LINK_OPEN;
	keel_link_wake_waiters(link->group);
}

static void complete_close(struct keel_tx *tx, int cause)
{
	keel_link_of(tx->wr.channel)->close_state = KEEL_LINK_CLOSE_SENT;
	keel_packet_free(keel_packet_of(tx));
}

static const struct keel_tx_ops close_ops = { .complete = complete_close };

void keel_link_send_close(struct keel_link *link)
{
	const struct keel_header header = { .type = KEEL_PKT_CLOSE };
	struct keel_packet *packet;

	if (link->close_state != KEEL_LINK_OPEN)
		return;
	packet = keel_packet_create(link, &close_ops, KEEL_TX_SIGNALED, header, sizeof(header));
	if (!packet)
		return;
	link->close_state = KEEL_LINK_CLOSE_QUEUED;
	keel_link_queue(link, &packet->pending, KEEL_PENDING_ORDERED);
}

size_t keel_link_backlog(const struct keel_link *link)
{
	const struct keel_list *control = &link->pending[KEEL_PENDING_CONTROL];
	const struct keel_packet *first =
		keel_list_empty(control) ? NULL
					 : keel_pending_as_packet(keel_container_of(
						   control->next, struct keel_pending, node));

	return link->pending_count - (first && (first->tx.flags & KEEL_TX_GREETING));
}

bool keel_link_has_rdma(const struct keel_link *link)
{
	const struct keel_wr *wr;

	keel_list_for_each(wr, &link->unacked, node) {
		if (wr->opcode != KEEL_WR_SEND)
			return true;
	}
	return false;
}

/* One that has arrived is reported only by the next handshake, so somebody may still wait for it.
 */
static bool is_unfinished(const struct keel_tx *tx)
{
	if (tx->flags & KEEL_TX_GREETING)
		return false;
	return !has_arrived(tx) || (((tx->flags | tx->wr.flags) & KEEL_TX_SIGNALED) &&
				    !(tx->flags & KEEL_TX_AUXILIARY));
}

/* A pending ack needs a connection too: the peer that waits for it may not know of the loss. */
bool keel_link_has_work(const struct keel_link *link)
{
	const struct keel_list *lists[] = { &link->unacked, &link->primary.posted };
	size_t count = keel_link_backlog(link);
	const struct keel_tx *tx;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(lists); i++) {
		keel_list_for_each(tx, lists[i], wr.node)
			count += is_unfinished(tx) || tx->ops == &close_ops;
	}
	return (link->flow.due & KEEL_DUE_ACK) ||
	       count > (link->close_state == KEEL_LINK_CLOSE_QUEUED);
}

static bool is_owed(const struct keel_tx *tx)
{
	return tx->wr.opcode != KEEL_WR_READ && tx->ops != &close_ops && !has_arrived(tx) &&
	       !(tx->flags & (KEEL_TX_THIS_CONNECTION | KEEL_TX_AUXILIARY));
}

bool keel_link_owes_peer(const struct keel_link *link)
{
	const struct keel_list *lists[] = { &link->unacked, &link->primary.posted };
	uint64_t acked = keel_link_acked(link);
	struct keel_pending *pending;
	const struct keel_tx *tx;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(lists); i++) {
		keel_list_for_each(tx, lists[i], wr.node) {
			/* Unsignalled work stays posted after its ack has come. */
			if (tx->seq > acked && is_owed(tx))
				return true;
		}
	}
	for (int i = 0; i < KEEL_PENDING_CLASSES; i++) {
		keel_list_for_each(pending, &link->pending[i], node) {
			const struct keel_packet *packet = keel_pending_as_packet(pending);

			if (packet && is_owed(&packet->tx))
				return true;
		}
	}
	return false;
}

static bool has_signaled_work(const struct keel_list *list)
{
	const struct keel_wr *wr;

	keel_list_for_each(wr, list, node) {
		if (wr->flags & KEEL_WR_SIGNALED)
			return true;
	}
	return false;
}

/* The adapter times posted work out by itself, except on iWARP, where it leaves that to TCP. */
bool keel_link_awaits_peer(const struct keel_link *link)
{
	return link->pending_count || link->flow.park_asked || link->flow.park_agreed ||
	       has_signaled_work(&link->unacked) ||
	       ((link->primary.caps & KEEL_CHANNEL_NEEDS_SW_ACK) &&
		has_signaled_work(&link->primary.posted));
}
