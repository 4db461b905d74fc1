/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/link.h"

#include <string.h>

#include "nic/cause.h"
#include "proto/bulk.h"
#include "proto/fence.h"
#include "proto/keys.h"

enum {
	/* Half of the queue, so that the adapter works on one batch while the next is made. */
	DOORBELL_BATCH = 32,
	LINGERING_BUFFERS = 2 * KEEL_SIGNAL_INTERVAL,
};

struct batch {
	struct ibv_send_wr wr[DOORBELL_BATCH];
	struct ibv_sge sge[DOORBELL_BATCH];
	size_t count;
};

void keel_link_wake(struct keel_link *link)
{
	/* It may be waiting among the starved. */
	keel_task_cancel(&link->pump);
	keel_task_schedule(&link->pump, link->engine->poller);
}

static void insert(struct keel_link *link, struct keel_list *position, struct keel_tx *tx)
{
	keel_list_append(position, &tx->node);
	link->queued_count++;
}

static void dequeue(struct keel_link *link, struct keel_tx *tx)
{
	keel_list_remove(&tx->node);
	link->queued_count--;
}

void keel_link_enqueue(struct keel_link *link, struct keel_tx *tx)
{
	insert(link, &link->queued, tx);
	link->express_below = 0;
	keel_link_wake(link);
}

void keel_link_enqueue_first(struct keel_link *link, struct keel_tx *tx)
{
	insert(link, link->queued.next, tx);
	link->express_below = 0;
	keel_link_wake(link);
}

void keel_link_submit(struct keel_link *link, struct keel_tx *tx)
{
	if (likely(!link->fenced_count))
		keel_link_enqueue(link, tx);
	else
		keel_fence_hold(link, tx);
}

struct keel_tx *keel_link_create_control(struct keel_link *link, enum keel_op op, size_t len)
{
	struct keel_tx *tx = keel_tx_create_message(link, KEEL_TX_INTERNAL,
						    &(struct keel_header){ .op = op }, len);

	if (!tx)
		link->ops->ended(link, KEEL_CAUSE_NO_MEMORY);
	return tx;
}

void keel_link_send_control(struct keel_link *link, enum keel_op op,
			    const struct keel_rendezvous *body)
{
	struct keel_tx *tx = keel_link_create_control(link, op, body ? sizeof(*body) : 0);

	if (!tx)
		return;
	if (body)
		*(struct keel_rendezvous *)(keel_tx_header(tx) + 1) = keel_rendezvous_swap(body);
	/* Its completion tells a closing endpoint that all before it has left too. */
	if (op == KEEL_OP_GOODBYE)
		tx->traits |= KEEL_TX_SIGNALED;
	keel_link_enqueue(link, tx);
}

bool keel_link_probe(struct keel_link *link)
{
	/* Where a write's completion proves nothing, a read's does. */
	uint32_t kind = keel_link_holds_all_work(link) ? KEEL_TX_READ : KEEL_TX_WRITE;
	struct keel_tx *tx =
		link->probing
			? NULL
			: keel_tx_create(link,
					 kind | KEEL_TX_PROBE | KEEL_TX_INTERNAL | KEEL_TX_SIGNALED,
					 0);

	if (!tx)
		return false;
	memset(&tx->part, 0, sizeof(tx->part));
	link->probing = true;
	keel_link_enqueue_first(link, tx);
	return true;
}

/* The window's last slot is kept for a bare count, or two full windows could never open again. */
static bool has_credit(const struct keel_link *link, bool for_ack)
{
	return !link->window || link->sent - keel_link_acknowledged(link) + !for_ack < link->window;
}

static bool has_slot(const struct keel_link *link)
{
	return link->in_flight < link->depth && link->engine->in_flight < KEEL_ENGINE_DEPTH;
}

bool keel_link_would_post(const struct keel_link *link)
{
	return has_slot(link) && keel_list_empty(&link->queued) && !link->fenced_count &&
	       !link->held_back && has_credit(link, false);
}

static bool goes_inline(const struct keel_tx *tx)
{
	return !(tx->traits & KEEL_TX_READ) && tx->len <= tx->link->qp.max_inline;
}

static bool is_reachable(const struct keel_tx *tx)
{
	return !tx->len || goes_inline(tx) || (tx->traits & KEEL_TX_BOUNCE) ||
	       ((tx->traits & KEEL_TX_PINNED) && tx->pin.mr);
}

/* Puts the payload where the adapter can reach it. */
static bool make_reachable(struct keel_tx *tx)
{
	if (is_reachable(tx) || keel_tx_stage(tx))
		return true;
	keel_engine_starve(tx->link->engine, &tx->link->pump);
	return false;
}

/* A held write is let go by the count of a later message, so each part has one behind it. */
static void ask_for_count(struct keel_link *link, struct keel_list *position)
{
	struct keel_tx *tx = keel_link_create_control(link, KEEL_OP_WRITTEN, 0);

	if (tx) {
		tx->traits |= KEEL_TX_SIGNALED;
		insert(link, position, tx);
	}
}

/* Puts the cursor's next part in front of it, or takes the cursor away. False if it must wait. */
static bool advance_cursor(struct keel_link *link, struct keel_tx *cursor)
{
	struct keel_bulk *bulk = cursor->part.bulk;
	struct keel_tx *part = NULL;

	switch (keel_bulk_step(bulk, &part)) {
	case KEEL_BULK_PART:
		insert(link, &cursor->node, part);
		if (!bulk->read && keel_link_holds_all_work(link))
			ask_for_count(link, &cursor->node);
		return true;
	case KEEL_BULK_END:
		dequeue(link, cursor);
		keel_tx_finish(cursor, KEEL_CAUSE_NONE);
		return true;
	case KEEL_BULK_STARVED:
		keel_engine_starve(link->engine, &link->pump);
		return false;
	default:
		if (bulk->ordered)
			return false;
		dequeue(link, cursor);
		keel_list_append(&link->parked, &cursor->node);
		bulk->parked = cursor;
		return true;
	}
}

/* For a part that gave its pin up with its QP. It may be split, or fail. False if it must wait. */
static bool pin_again(struct keel_link *link, struct keel_tx *part)
{
	struct keel_tx *rest = NULL;
	bool done = keel_bulk_pin_again(part, &rest);

	if (rest) {
		insert(link, part->node.next, rest);
		if (!part->part.bulk->read && keel_link_holds_all_work(link))
			ask_for_count(link, &rest->node);
	}
	if (!done)
		keel_engine_starve(link->engine, &link->pump);
	return done;
}

static bool is_held_back(const struct keel_link *link, struct keel_tx *tx)
{
	return link->held_back &&
	       (keel_tx_is_op(tx, KEEL_OP_EAGER) || keel_tx_is_op(tx, KEEL_OP_ANNOUNCE));
}

/* What the peer's operations need of this side has no place in the application's order. */
static bool may_pass(struct keel_tx *tx)
{
	if (tx->traits & KEEL_TX_PART)
		return !tx->part.bulk->ordered;
	return (tx->traits & KEEL_TX_INTERNAL) && !keel_tx_is_op(tx, KEEL_OP_WRITTEN) &&
	       !keel_tx_is_op(tx, KEEL_OP_GOODBYE);
}

static void move_to_front(struct keel_link *link, struct keel_tx *tx)
{
	keel_list_remove(&tx->node);
	keel_list_append(link->queued.next, &tx->node);
}

/* Moves the first such work to the front. False if there is none. */
static bool let_own_work_pass(struct keel_link *link)
{
	struct keel_tx *tx;

	keel_list_for_each(tx, &link->queued, node) {
		if (may_pass(tx)) {
			move_to_front(link, tx);
			return true;
		}
	}
	return false;
}

static bool is_read(const struct keel_tx *tx)
{
	return (tx->traits & KEEL_TX_PART) && tx->part.bulk->read;
}

/*
 * No order is promised for a send after a read, so it need not wait for the parts of a long one.
 * Moves such a send to the front; false if the first work behind the reads is anything else.
 */
static bool let_send_pass_reads(struct keel_link *link)
{
	struct keel_tx *tx;

	if (link->held_back)
		return false;
	keel_list_for_each(tx, &link->queued, node) {
		if (is_read(tx))
			continue;
		if (!keel_tx_is_op(tx, KEEL_OP_EAGER) && !keel_tx_is_op(tx, KEEL_OP_ANNOUNCE))
			return false;
		move_to_front(link, tx);
		return true;
	}
	return false;
}

/* The work at the head of the queue, made ready to post; NULL if there is none, or it must wait. */
static struct keel_tx *next_in_queue(struct keel_link *link)
{
	while (!keel_list_empty(&link->queued)) {
		struct keel_tx *tx = keel_tx_first(&link->queued);

		if ((tx->traits & KEEL_TX_PART) && tx->part.bulk->cause) {
			dequeue(link, tx);
			keel_tx_finish(tx, KEEL_CAUSE_CANCELED);
		} else if ((tx->traits & KEEL_TX_IF_COUNTED) && !link->peer_counts_rma) {
			dequeue(link, tx);
			keel_tx_finish(tx, KEEL_CAUSE_NONE);
		} else if (tx->traits & KEEL_TX_CURSOR) {
			if (!advance_cursor(link, tx) && !let_send_pass_reads(link))
				return NULL;
		} else if (unlikely(is_held_back(link, tx))) {
			if (!let_own_work_pass(link))
				return NULL;
		} else if (unlikely(link->translates_keys) && !keel_keys_translate(link, tx)) {
			/* The question, if it is new, is now in front. */
			if (tx == keel_tx_first(&link->queued))
				return NULL;
		} else if ((tx->traits & KEEL_TX_PINNED) && !is_reachable(tx)) {
			if (!pin_again(link, tx))
				return NULL;
		} else {
			if ((keel_tx_is_message(tx) && !has_credit(link, false)) ||
			    !make_reachable(tx))
				return NULL;
			dequeue(link, tx);
			return tx;
		}
	}
	return NULL;
}

/* A bare count, for when no other message can carry it. It passes whatever is queued. */
static struct keel_tx *next_ack(struct keel_link *link)
{
	struct keel_tx *tx;

	if (!link->ack_due || !has_credit(link, true))
		return NULL;
	tx = keel_link_create_control(link, KEEL_OP_ACK, 0);
	if (tx && !make_reachable(tx)) {
		keel_tx_destroy(tx);
		return NULL;
	}
	return tx;
}

/* Unsignalled work keeps its slot and its buffer for as long as the link is idle. */
static bool may_linger(const struct keel_lane *lane, const struct keel_tx *tx)
{
	if ((tx->traits & KEEL_TX_BOUNCE) &&
	    lane->bounce_lingering >= keel_min(LINGERING_BUFFERS, lane->bounce_limit / 4))
		return false;
	return !(tx->traits & (KEEL_TX_SIGNALED | KEEL_TX_HEAP)) &&
	       lane->engine->in_flight < KEEL_ENGINE_DEPTH / 2;
}

static bool choose_signal(struct keel_link *link, const struct keel_tx *tx)
{
	struct keel_lane *lane = link->lane;

	if (may_linger(lane, tx) && --link->until_signal) {
		if (tx->traits & KEEL_TX_BOUNCE) {
			link->bounce_lingering++;
			lane->bounce_lingering++;
		}
		return false;
	}
	lane->bounce_lingering -= link->bounce_lingering;
	link->bounce_lingering = 0;
	link->until_signal = KEEL_SIGNAL_INTERVAL;
	return true;
}

static void expect_disorder(struct keel_link *link, struct keel_tx *tx)
{
	tx->work.done = keel_link_handle_unordered_completion;
	if ((tx->traits & KEEL_TX_READ) && link->next_read_goes_alone) {
		link->next_read_goes_alone = false;
		link->depth = 0;
	}
}

static void number(struct keel_link *link, struct keel_tx *tx, bool signaled)
{
	struct keel_header *header;

	if (!(tx->traits & KEEL_TX_READ) &&
	    keel_nic_has_quirk(link->qp.nic, KEEL_QUIRK_NO_REMOTE_ACK))
		tx->traits |= KEEL_TX_HELD;
	if (unlikely(keel_nic_has_quirk(link->qp.nic, KEEL_QUIRK_NO_READ_ORDER)))
		expect_disorder(link, tx);
	if (!keel_tx_is_message(tx)) {
		tx->serial = link->sent + 1;
		return;
	}
	if ((tx->traits & KEEL_TX_PRELIMINARY) && keel_link_is_caught_up(link))
		link->moot_through = link->sent + 1;
	tx->serial = ++link->sent;
	header = keel_tx_header(tx);
	header->received = htole32((uint32_t)link->received);
	/* Asking for the count of a bare count would never end. */
	if ((tx->traits & KEEL_TX_HELD) && signaled && header->op != KEEL_OP_ACK)
		header->flags |= KEEL_HEADER_WANTS_ACK;
	link->told = link->received;
	link->ack_due = false;
}

static void add_to_batch(struct keel_link *link, struct batch *batch, struct keel_tx *tx)
{
	struct ibv_send_wr *wr = &batch->wr[batch->count];
	struct ibv_sge *sge = &batch->sge[batch->count];
	bool signaled = choose_signal(link, tx);

	number(link, tx, signaled);
	*sge = (struct ibv_sge){ .addr = (uintptr_t)keel_tx_payload(tx), .length = tx->len };
	if (tx->traits & KEEL_TX_BOUNCE)
		sge->lkey = tx->bounce->sge.lkey;
	else if ((tx->traits & KEEL_TX_PINNED) && tx->pin.mr)
		sge->lkey = tx->pin.mr->lkey;
	*wr = (struct ibv_send_wr){
		.wr_id = (uintptr_t)&tx->work,
		.sg_list = sge,
		.num_sge = tx->len > 0,
		.opcode = IBV_WR_SEND,
		.send_flags = (signaled ? IBV_SEND_SIGNALED : 0) |
			      (tx->len && goes_inline(tx) ? IBV_SEND_INLINE : 0),
	};
	if (tx->traits & KEEL_TX_RDMA) {
		wr->opcode = tx->traits & KEEL_TX_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
		wr->wr.rdma.remote_addr = tx->part.remote_addr;
		wr->wr.rdma.rkey = tx->part.rkey;
		if (unlikely(!tx->len) && (tx->traits & KEEL_TX_READ))
			keel_qp_prepare_empty_read(&link->qp, wr);
	}
	if (batch->count++)
		wr[-1].next = wr;
	keel_list_append(&link->posted, &tx->node);
	link->in_flight++;
	link->engine->in_flight++;
}

static void handle_refused_post(struct keel_link *link, int error)
{
	link->fault_seen = true;
	link->ops->failed(link, keel_qp_explain_refusal(&link->qp, error));
}

/* Posts one doorbell's worth. True if there may be more. */
static bool post_batch(struct keel_link *link)
{
	struct ibv_send_wr *refused;
	struct batch batch;
	int ret;

	batch.count = 0;
	while (batch.count < DOORBELL_BATCH && has_slot(link)) {
		struct keel_tx *tx = next_in_queue(link);

		if (!tx)
			tx = next_ack(link);
		if (!tx)
			break;
		add_to_batch(link, &batch, tx);
	}
	if (!batch.count)
		return false;
	ret = ibv_post_send(link->qp.verbs, batch.wr, &refused);
	if (ret)
		handle_refused_post(link, ret);
	return batch.count == DOORBELL_BATCH;
}

void keel_link_pump(struct keel_task *task)
{
	struct keel_link *link = keel_container_of(task, struct keel_link, pump);
	size_t room = keel_min(link->qp.max_inline, KEEL_TX_EMBEDDED);

	if (unlikely(link->fenced_count))
		keel_fence_advance(link);
	while (post_batch(link))
		;
	/* A part has the serial of the next message. */
	link->plain_after = link->sent + 1;
	if (!link->up) {
		if (link->queued_count)
			link->ops->needed(link);
	} else if (link->queued_count || link->ack_due) {
		if (link->engine->in_flight == KEEL_ENGINE_DEPTH)
			keel_engine_starve(link->engine, task);
	} else if (!link->window && !link->ring && !link->fenced_count && !link->held_back &&
		   room >= sizeof(struct keel_header)) {
		link->express_below =
			keel_min(room - sizeof(struct keel_header), link->eager_size) + 1;
	}
}

void keel_link_handle_refused_express(struct keel_engine *engine, int error)
{
	struct keel_work *work = (struct keel_work *)(uintptr_t)engine->express_wr.wr_id;

	handle_refused_post(keel_container_of(work, struct keel_tx, work)->link, error);
}
