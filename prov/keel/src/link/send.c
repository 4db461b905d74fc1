/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets, the pending queue, and posting. */
#include "link/link.h"

#include <stdlib.h>
#include <string.h>

#include "util/clock.h"

/* What another endpoint or domain releases is not announced. */
#define RETRY_INTERVAL (10 * KEEL_MILLISECOND)

enum {
	WOKEN_AT_ONCE = 8
};

/* What the pending queue waits behind. */
#define BLOCKING (KEEL_DUE_ACK_REQ | KEEL_DUE_IDLE)

/* The last credit is kept for an ACK, or two sides that have used up theirs could never go on. */
static bool has_credits(const struct keel_link *link, unsigned int count, bool for_ack)
{
	return !link->flow.credits ||
	       link->tx_seq - keel_link_acked(link) + count + !for_ack <= link->flow.credits;
}

bool keel_link_can_post(const struct keel_link *link)
{
	return keel_channel_has_room(&link->primary) && has_credits(link, 1, false);
}

/* A packet that has to wait takes no bounce buffer, which the work in front of it may need. */
bool keel_packet_find_storage(struct keel_packet *packet)
{
	struct keel_tx *tx = &packet->tx;
	struct keel_link *link = keel_link_of(tx->wr.channel);
	bool is_next =
		(tx->flags & KEEL_TX_POSTS_NOW) || (!link->pending_count && !link->flow.pause);
	struct keel_wr *wr = &tx->wr;

	if (is_next && !(tx->flags & KEEL_TX_OVERSIZED) && keel_link_can_post(link) &&
	    link->primary.ops->get_bounce(&link->primary, wr))
		return true;
	wr->data = malloc(wr->len);
	/* So that an idle link does not keep the memory. */
	wr->flags |= KEEL_WR_SIGNALED;
	return wr->data;
}

void keel_packet_free_storage(struct keel_packet *packet)
{
	struct keel_wr *wr = &packet->tx.wr;

	if (wr->data != packet->bytes && wr->storage != KEEL_WR_IN_BOUNCE)
		free(wr->data);
	keel_wr_release(wr);
}

void keel_packet_complete_unreported(struct keel_tx *tx, int cause)
{
	keel_packet_free(keel_packet_of(tx));
}

const struct keel_tx_ops keel_packet_unreported = { .complete = keel_packet_complete_unreported };

bool keel_packet_release_bounce(struct keel_packet *packet)
{
	struct keel_wr *wr = &packet->tx.wr;

	if (wr->storage == KEEL_WR_IN_BOUNCE) {
		void *copy = malloc(wr->len);

		if (!copy)
			return false;
		wr->data = memcpy(copy, wr->data, wr->len);
		keel_link_count_copy(keel_link_of(wr->channel), packet);
	}
	keel_wr_release(wr);
	return true;
}

void keel_link_wait_for_resources(struct keel_link_group *group, struct keel_task *task)
{
	if (keel_list_empty(&task->node))
		keel_list_append(&group->waiters, &task->node);
	if (!keel_timer_running(&group->retry))
		keel_timer_start(&group->retry, group->rc.poller->nic->reactor, RETRY_INTERVAL);
	keel_auto_progress_begin_urgent(keel_auto_progress_of(group->rc.poller), &group->urgent);
}

/* Each that goes on releases something in its turn, and the timer wakes them all. */
void keel_link_wake_first_waiters(struct keel_link_group *group)
{
	for (int i = 0; i < WOKEN_AT_ONCE && !keel_list_empty(&group->waiters); i++)
		keel_task_schedule(
			keel_container_of(keel_list_pop(&group->waiters), struct keel_task, node),
			group->rc.poller);
}

KEEL_INLINE bool post(struct keel_link *link, struct keel_tx *tx)
{
	if (!link->primary.ops->post(&link->primary, &tx->wr)) {
		/* Otherwise the completion wakes it, and it costs the other links nothing. */
		if (!keel_channel_awaits_completion(&link->primary))
			keel_link_wait_for_resources(link->group, &link->task);
		if ((tx->wr.flags & KEEL_WR_BINDS) && link->primary.in_flight)
			link->flow.due |= KEEL_DUE_IDLE;
		return false;
	}
	keel_link_number(link, tx, tx->wr.opcode, keel_link_wire_packets(link, &tx->wr));
	return true;
}

bool keel_link_post_rdma(struct keel_link *link, struct keel_tx *tx)
{
	bool is_write = tx->wr.opcode == KEEL_WR_WRITE;

	keel_link_init_rdma(link, tx);
	if (unlikely(link->flow.holds_writes && is_write && tx->wr.len) || !post(link, tx))
		return false;
	if (is_write &&
	    ((link->primary.caps & KEEL_CHANNEL_NEEDS_SW_ACK) || (tx->flags & KEEL_TX_NEEDS_FLUSH)))
		keel_link_await_delivery(link, tx);
	return true;
}

bool keel_link_post_packet(struct keel_link *link, struct keel_packet *packet)
{
	struct keel_header *header = keel_packet_header(packet);
	struct keel_tx *tx = &packet->tx;

	if (!has_credits(link, 2, false)) {
		if (!has_credits(link, 1,
				 header->type == KEEL_PKT_ACK && (link->flow.due & KEEL_DUE_ACK)))
			return false;
		/* No further packet could wake the peer, whose ack brings the next credits. */
		tx->wr.flags |= KEEL_WR_SOLICITED;
	}
	if (link->primary.caps & KEEL_CHANNEL_NEEDS_SW_ACK)
		tx->flags |= KEEL_TX_NEEDS_ACK;
	if ((link->flow.due & KEEL_DUE_ACK_REQ) ||
	    ((tx->flags & KEEL_TX_NEEDS_ACK) && (tx->wr.flags & KEEL_WR_SIGNALED))) {
		header->flags |= KEEL_HEADER_ACK_REQ;
		tx->wr.flags |= KEEL_WR_SOLICITED;
	}
	header->ack = htole32((uint32_t)link->rx_seq);
	tx->wr.header_len = keel_header_size(header->flags);
	if (!post(link, tx))
		return false;
	if (tx->wr.storage == KEEL_WR_STAGED)
		keel_link_count_copy(link, packet);
	if ((tx->flags & KEEL_TX_AUXILIARY) && keel_link_is_acked(link))
		link->fence_exempt_seq = tx->seq;
	link->tx_seq = tx->seq;
	link->flow.last_ack_sent = link->rx_seq;
	link->flow.due &= ~(KEEL_DUE_ACK | KEEL_DUE_ACK_REQ);
	return true;
}

bool keel_link_post_or_free(struct keel_link *link, struct keel_packet *packet)
{
	if (keel_link_post_packet(link, packet))
		return true;
	keel_packet_free(packet);
	return false;
}

void keel_link_fail(struct keel_link *link, int cause)
{
	if (!link->aborting)
		link->cm_ops->failed(link, cause);
}

bool keel_link_end(struct keel_link *link, int cause)
{
	if (!link->aborting)
		link->cm_ops->ended(link, cause);
	return false;
}

bool keel_packet_progress(struct keel_pending *pending, enum keel_pending_class class)
{
	struct keel_packet *packet = keel_container_of(pending, struct keel_packet, pending);
	struct keel_link *link = keel_link_of(packet->tx.wr.channel);

	if (unlikely(packet->tx.flags & KEEL_TX_OVERSIZED))
		return link->ops->hold(link, packet);
	if (unlikely(link->flow.pause) && (packet->tx.flags & KEEL_TX_MESSAGE)) {
		if (link->flow.pause == KEEL_PAUSE_ALL)
			return false;
		if (keel_packet_payload_len(packet) > KEEL_ENVELOPE_SIZE)
			return link->ops->hold(link, packet);
	}
	if (!keel_link_post_packet(link, packet))
		return false;
	keel_link_dequeue(link, pending);
	return true;
}

struct keel_packet *keel_pending_as_packet(struct keel_pending *pending)
{
	return pending->progress == keel_packet_progress
		       ? keel_container_of(pending, struct keel_packet, pending)
		       : NULL;
}

void keel_link_wake(struct keel_link *link)
{
	/* The task may be among the group's waiters. */
	keel_task_cancel(&link->task);
	keel_task_schedule(&link->task, link->group->rc.poller);
}

static void insert(struct keel_link *link, struct keel_pending *pending, struct keel_list *position,
		   bool is_submitted)
{
	keel_list_append(position, &pending->node);
	pending->is_submitted = is_submitted;
	link->pending_count++;
	link->submitted_count += is_submitted;
	link->fast_limit = 0;
}

void keel_link_queue(struct keel_link *link, struct keel_pending *pending,
		     enum keel_pending_class class)
{
	keel_link_dequeue(link, pending);
	insert(link, pending, &link->pending[class], false);
	keel_link_wake(link);
}

void keel_link_queue_first(struct keel_link *link, struct keel_pending *pending,
			   enum keel_pending_class class)
{
	keel_link_dequeue(link, pending);
	insert(link, pending, link->pending[class].next, false);
	keel_link_wake(link);
}

void keel_link_submit(struct keel_link *link, struct keel_pending *pending, bool more)
{
	insert(link, pending, &link->pending[KEEL_PENDING_ORDERED], true);
	if (more)
		keel_link_wake(link);
	else
		keel_link_progress(link);
}

struct keel_packet *keel_link_send_control(struct keel_link *link, struct keel_header header,
					   size_t body_len, unsigned int flags)
{
	struct keel_packet *packet = keel_link_create_control(link, header, body_len, flags);

	if (packet)
		keel_link_queue(link, &packet->pending, KEEL_PENDING_CONTROL);
	return packet;
}

/* For when no other packet can carry the ack or the request. It is never queued. */
static bool post_ack(struct keel_link *link)
{
	struct keel_packet *packet;

	if (!has_credits(link, 1, link->flow.due & KEEL_DUE_ACK) ||
	    !keel_channel_has_room(&link->primary))
		return false;
	packet = keel_link_create_control(
		link, (struct keel_header){ .type = KEEL_PKT_ACK }, 0,
		KEEL_TX_THIS_CONNECTION | KEEL_TX_AUXILIARY |
			(link->flow.due & BLOCKING ? KEEL_TX_SIGNALED : 0));
	return packet && keel_link_post_or_free(link, packet);
}

void keel_link_request_ack(struct keel_link *link)
{
	link->flow.due |= KEEL_DUE_ACK_REQ;
	link->fast_limit = 0;
	keel_link_wake(link);
}

void keel_link_quiesce(struct keel_link *link)
{
	if (!link->flow.quiescing)
		keel_link_send_control(link, (struct keel_header){ .type = KEEL_PKT_QUIESCE }, 0,
				       KEEL_TX_THIS_CONNECTION | KEEL_TX_AUXILIARY |
					       KEEL_TX_URGENT);
	link->flow.quiescing = true;
	link->flow.holds_writes = true;
}

static void free_empty_rdma(struct keel_tx *tx)
{
	keel_pool_put(&keel_link_of(tx->wr.channel)->group->packets, tx);
}

/* A write or a read of no bytes. False if it has to wait. */
static bool post_empty_rdma(struct keel_link *link, enum keel_wr_opcode opcode,
			    const struct keel_tx_ops *ops)
{
	struct keel_tx *tx;

	if (!keel_channel_has_room(&link->primary))
		return false;
	tx = keel_pool_get(&link->group->packets);
	if (!tx)
		return keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	*tx = (struct keel_tx){ .wr.opcode = opcode, .ops = ops, .flags = KEEL_TX_THIS_CONNECTION };
	return keel_link_post_rdma(link, tx);
}

static void complete_keepalive(struct keel_tx *tx, int cause)
{
	struct keel_link *link = keel_link_of(tx->wr.channel);

	link->keepalive_out = false;
	link->keepalives += !cause;
	free_empty_rdma(tx);
}

/* An empty write; or an empty read, where a write's completion proves nothing. */
static void post_keepalive(struct keel_link *link)
{
	static const struct keel_tx_ops ops = { .complete = complete_keepalive,
						.rewind = free_empty_rdma };
	bool needs_read = link->primary.caps & KEEL_CHANNEL_NEEDS_SW_ACK;

	if (post_empty_rdma(link, needs_read ? KEEL_WR_READ : KEEL_WR_WRITE, &ops))
		link->flow.due &= ~KEEL_DUE_KEEPALIVE;
}

void keel_link_keepalive(struct keel_link *link)
{
	link->flow.due |= KEEL_DUE_KEEPALIVE;
	link->keepalive_out = true;
	keel_link_wake(link);
}

/* Work completes in order, so each write that waits for the peer was posted before this read. */
static void complete_flush(struct keel_tx *read, int cause)
{
	struct keel_link *link = keel_link_of(read->wr.channel);
	struct keel_tx *tx, *next;

	link->flow.flush_out = false;
	free_empty_rdma(read);
	keel_list_for_each_safe(tx, next, &link->unacked, wr.node) {
		if (!cause && (tx->flags & KEEL_TX_NEEDS_FLUSH)) {
			keel_list_remove(&tx->wr.node);
			tx->ops->complete(tx, KEEL_CAUSE_NONE);
		}
	}
}

/* One at a time, so that each serves all the writes that were posted during the last. */
static void post_flush(struct keel_link *link)
{
	static const struct keel_tx_ops ops = { .complete = complete_flush,
						.rewind = free_empty_rdma };

	if (link->flow.flush_out || !post_empty_rdma(link, KEEL_WR_READ, &ops))
		return;
	link->flow.flush_out = true;
	link->flow.due &= ~KEEL_DUE_FLUSH;
}

static KEEL_NOINLINE void post_due_rdma(struct keel_link *link)
{
	/* Its operation may have ended meanwhile. */
	if (!link->pending_count)
		link->flow.due &= ~KEEL_DUE_IDLE;
	if (link->flow.due & KEEL_DUE_KEEPALIVE)
		post_keepalive(link);
	if (link->flow.due & KEEL_DUE_FLUSH)
		post_flush(link);
}

KEEL_INLINE bool progress_class(struct keel_link *link, enum keel_pending_class class)
{
	struct keel_pending *head =
		keel_container_of(link->pending[class].next, struct keel_pending, node);

	return !keel_list_empty(&link->pending[class]) && keel_channel_has_room(&link->primary) &&
	       head->progress(head, class);
}

static bool progress_blocked(struct keel_link *link)
{
	/* On iWARP ACK_REQ must follow each write at once, or a later refusal is blamed on it. */
	if (link->flow.due & KEEL_DUE_ACK_REQ)
		return post_ack(link);
	if (link->primary.in_flight)
		return link->primary.unsignaled && post_ack(link);
	link->flow.due &= ~KEEL_DUE_IDLE;
	return true;
}

/* Takes one step, or one in each class that takes turns. False if nothing can go on. */
static bool progress_pending(struct keel_link *link)
{
	struct keel_list *control = &link->pending[KEEL_PENDING_CONTROL];
	bool moved;

	if (unlikely(link->flow.due & BLOCKING))
		return progress_blocked(link);
	if (!keel_list_empty(control))
		return progress_class(link, KEEL_PENDING_CONTROL) ||
		       (link->flow.due & KEEL_DUE_IDLE);
	moved = progress_class(link, KEEL_PENDING_ORDERED);
	if (link->pending_count && !(link->flow.due & BLOCKING)) {
		moved |= progress_class(link, KEEL_PENDING_READS);
		moved |= progress_class(link, KEEL_PENDING_COPIES);
	}
	/* An operation that has to wait may have queued a request. */
	return moved || !keel_list_empty(control) || (link->flow.due & KEEL_DUE_IDLE);
}

/* The only place that opens the fast path. It keeps no account of credits or acks sent. */
static void open_fast_path(struct keel_link *link)
{
	size_t room = keel_min(link->primary.max_inline, KEEL_PACKET_EMBEDDED);

	if (keel_link_is_shm(link))
		room = SIZE_MAX;
	/* The endpoint's calls are those for its own adapter. */
	else if (link->rc.qp.kind != link->group->rc.dp_kind)
		return;
	if (!link->flow.credits && !link->primary.rx_depth && !link->flow.pause &&
	    !link->fast_path_held && room >= sizeof(struct keel_header))
		link->fast_limit =
			keel_min(room - sizeof(struct keel_header), link->group->max_fast_payload) +
			1;
}

void keel_link_progress(struct keel_link *link)
{
	/* First, or a backlog would take all the room. */
	if (unlikely(link->flow.due))
		post_due_rdma(link);
	while (link->pending_count && progress_pending(link))
		;
	if (unlikely(link->flow.due)) {
		post_due_rdma(link);
		if (link->flow.due & (KEEL_DUE_ACK | KEEL_DUE_ACK_REQ))
			post_ack(link);
	}
	/* A fragment has the sequence number of the next packet. */
	link->last_callback_seq = link->tx_seq + 1;
	link->primary.ops->flush(&link->primary);
	if (!keel_link_is_up(link)) {
		if (link->pending_count && link->cm_ops->needs_connection)
			link->cm_ops->needs_connection(link);
	} else if (link->pending_count || link->flow.due) {
		keel_auto_progress_begin_urgent(keel_link_auto_progress(link), &link->urgent);
	} else {
		keel_auto_progress_end_urgent(keel_link_auto_progress(link), &link->urgent);
		open_fast_path(link);
	}
}
