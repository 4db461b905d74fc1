/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/send_queue.h"

#include <stdlib.h>

#include "core/deferred.h"
#include "core/ep.h"
#include "core/linger.h"
#include "nic/cause.h"

enum {
	SIGNAL_INTERVAL = 32,
	BOUNCE_SLAB = 64,
	/*
	 * siw may answer three reads ahead of its own next request, so the fourth answer comes
	 * behind that. The fifth shows that the request's answer has arrived.
	 */
	CLOSING_READS = 5,
};

static struct keel_msg_send *slot_at(const struct keel_msg_tx *tx, uint32_t position)
{
	return &tx->ring[position & tx->mask];
}

static KEEL_NOINLINE void release_bounce(struct keel_msg *msg, struct keel_msg_send *send,
					 int cause)
{
	if (send->result && !cause)
		keel_deferred_copy(&msg->ep, send->result, keel_buffer_data(send->bounce),
				   sizeof(uint64_t));
	keel_buffers_put(&msg->tx.bounce, send->bounce);
	send->bounce = NULL;
	send->result = NULL;
}

/* An operation of several work requests reports once, with the cause of the first that failed. */
static KEEL_NOINLINE void fail_slot(struct keel_msg *msg, struct keel_msg_send *send, int cause)
{
	struct keel_msg_tx *tx = &msg->tx;

	if (!tx->earlier_cause)
		tx->earlier_cause = send->bad_key ? IBV_WC_REM_ACCESS_ERR : cause;
	send->bad_key = false;
	if (send->flags == KEEL_MSG_UNREPORTED)
		return;
	keel_deferred_finish_tx(&msg->ep, send->context, send->flags, tx->earlier_cause);
	tx->earlier_cause = KEEL_CAUSE_NONE;
}

static void finish_oldest(struct keel_msg *msg, int cause)
{
	struct keel_msg_send *send = slot_at(&msg->tx, msg->tx.finished++);

	if (unlikely(send->bounce))
		release_bounce(msg, send, cause);
	if (unlikely(cause || send->bad_key))
		fail_slot(msg, send, cause);
	else if (send->flags != KEEL_MSG_UNREPORTED && keel_ep_tx_is_awaited(&msg->ep, send->flags))
		keel_deferred_finish_tx(&msg->ep, send->context, send->flags, KEEL_CAUSE_NONE);
}

static uint32_t position_of(const struct keel_msg_tx *tx, const struct keel_msg_send *send)
{
	return tx->finished + (((uint32_t)(send - tx->ring) - tx->finished) & tx->mask);
}

static bool is_message(const struct keel_msg_send *send)
{
	/* The fast path for injects leaves the opcode as it was. */
	return send->flags == KEEL_MSG_INJECT_FLAGS || send->wr.opcode == IBV_WR_SEND ||
	       send->wr.opcode == IBV_WR_SEND_WITH_IMM;
}

/* A message is never refused access. So it has arrived, and the refusal is for later work. */
static int move_refusal(struct keel_msg_tx *tx, const struct keel_msg_send *send, int status)
{
	if (status != IBV_WC_REM_ACCESS_ERR && !tx->refusal_is_due)
		return status;
	tx->refusal_is_due = is_message(send);
	return tx->refusal_is_due ? KEEL_CAUSE_NONE : IBV_WC_REM_ACCESS_ERR;
}

static KEEL_NOINLINE void handle_error(struct keel_msg *msg, const struct keel_msg_send *send,
				       int status)
{
	finish_oldest(msg, keel_nic_has_quirk(msg->qp.nic, KEEL_QUIRK_BLAMES_OLDEST)
				   ? move_refusal(&msg->tx, send, status)
				   : status);
	keel_connection_fail(&msg->connection, status);
}

/* Failed work always has a completion, so all earlier slots have succeeded. */
static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_msg_send *send = keel_container_of(work, struct keel_msg_send, work);
	struct keel_msg *msg = send->msg;
	struct keel_msg_tx *tx = &msg->tx;
	uint32_t position = position_of(tx, send);

	while (tx->finished != position && (int32_t)(tx->cleanup_until - tx->finished) > 0)
		finish_oldest(msg, KEEL_CAUSE_NONE);
	tx->finished = position;
	if (unlikely(wc->status))
		handle_error(msg, send, (int)wc->status);
	else
		finish_oldest(msg, KEEL_CAUSE_NONE);
}

static void post_more_later(struct keel_msg *msg)
{
	if (msg->tx.posted != msg->tx.accepted && keel_connection_is_up(&msg->connection))
		keel_task_schedule(&msg->tx.doorbell, &msg->ep.worker->poller);
}

static void handle_windowed_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	handle_completion(work, wc);
	post_more_later(keel_container_of(work, struct keel_msg_send, work)->msg);
}

/* In a paced queue: the slot has failed, or its completion has not come. */
static bool is_unconfirmed(const struct keel_msg_send *send)
{
	return send->failure || (send->wr.send_flags & IBV_SEND_SIGNALED);
}

/* Failed work, and all later work, is left to keel_msg_tx_cancel(): siw may flush a read twice. */
static void handle_paced_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_msg_send *send = keel_container_of(work, struct keel_msg_send, work);
	struct keel_msg *msg = send->msg;
	struct keel_msg_tx *tx = &msg->tx;
	uint32_t end = position_of(tx, send) + 1;

	if (wc->status) {
		if (!send->failure)
			send->failure = wc->status;
		keel_connection_fail(&msg->connection, (int)wc->status);
		return;
	}
	send->wr.send_flags &= ~IBV_SEND_SIGNALED;
	tx->reads_in_flight -= send->wr.opcode == IBV_WR_RDMA_READ;
	if ((int32_t)(end - tx->completed_until) > 0)
		tx->completed_until = end;
	while (tx->finished != tx->completed_until && !is_unconfirmed(slot_at(tx, tx->finished)))
		finish_oldest(msg, KEEL_CAUSE_NONE);
	post_more_later(msg);
}

void keel_msg_tx_cancel(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;

	/* After a flush, posted work that has had no completion has succeeded. */
	while (msg->qp.flushed && (int32_t)(tx->posted - tx->finished) > 0 &&
	       !(tx->paced && is_unconfirmed(slot_at(tx, tx->finished))))
		finish_oldest(msg, KEEL_CAUSE_NONE);
	while (tx->finished != tx->accepted) {
		int failure = slot_at(tx, tx->finished)->failure;

		finish_oldest(msg, failure ? failure : IBV_WC_WR_FLUSH_ERR);
	}
}

KEEL_NOINLINE void keel_msg_handle_refusal(struct keel_msg *msg, int error, uint32_t count)
{
	msg->tx.posted -= count;
	keel_connection_fail(&msg->connection, keel_qp_explain_refusal(&msg->qp, error));
}

/* Returns how many of the waiting work requests a paced queue posts now. */
static uint32_t admit_paced(struct keel_msg *msg, uint32_t count)
{
	struct keel_msg_tx *tx = &msg->tx;
	uint32_t end;

	for (end = tx->posted; end != tx->posted + count; end++) {
		struct ibv_send_wr *wr = &slot_at(tx, end)->wr;
		bool is_read = wr->opcode == IBV_WR_RDMA_READ;

		if (((wr->send_flags & IBV_SEND_FENCE) && tx->reads_in_flight) ||
		    (is_read && tx->reads_in_flight == msg->qp.nic->caps.max_reads))
			break;
		wr->send_flags &= ~IBV_SEND_FENCE;
		if (is_read) {
			wr->send_flags |= IBV_SEND_SIGNALED;
			tx->reads_in_flight++;
		}
	}
	return end - tx->posted;
}

static void ring_doorbell(struct keel_task *task)
{
	struct keel_msg *msg = keel_container_of(task, struct keel_msg, tx.doorbell);
	struct keel_msg_tx *tx = &msg->tx;
	uint32_t count = keel_min(tx->accepted - tx->posted,
				  tx->window + KEEL_MSG_SPARE_SLOTS - (tx->posted - tx->finished));

	if (unlikely(tx->paced))
		count = admit_paced(msg, count);
	keel_task_cancel(task);
	if (!count)
		return;
	for (uint32_t i = tx->posted; i + 1 != tx->posted + count; i++)
		slot_at(tx, i)->wr.next = &slot_at(tx, i + 1)->wr;
	keel_msg_post(msg, &slot_at(tx, tx->posted)->wr, count);
}

int keel_msg_tx_init(struct keel_msg *msg, uint32_t depth, uint32_t window)
{
	struct keel_msg_tx *tx = &msg->tx;
	size_t slots = keel_next_power_of_two(depth + KEEL_MSG_SPARE_SLOTS);

	keel_task_init(&tx->doorbell, ring_doorbell);
	keel_buffers_init(&tx->bounce, &msg->ep.worker->nic, msg->limits.inject);
	tx->depth = depth;
	tx->window = window;
	tx->mask = slots - 1;
	tx->paced = keel_nic_has_quirk(&msg->ep.worker->nic,
				       KEEL_QUIRK_NO_READ_ORDER | KEEL_QUIRK_NO_FENCE);
	tx->signal_interval = keel_min(SIGNAL_INTERVAL, (window + 1) / 2);
	tx->signal_at = tx->signal_interval;
	tx->buffer_flags = keel_nic_has_quirk(&msg->ep.worker->nic, KEEL_QUIRK_UNSIGNALED_LINGERS)
				   ? IBV_SEND_SIGNALED
				   : 0;
	tx->ring = calloc(slots, sizeof(*tx->ring));
	if (msg->limits.tx_iov > KEEL_IOV_LIMIT)
		tx->more_sges = calloc(slots * msg->limits.tx_iov, sizeof(*tx->more_sges));
	if (!tx->ring || (msg->limits.tx_iov > KEEL_IOV_LIMIT && !tx->more_sges))
		return -FI_ENOMEM;
	for (struct keel_msg_send *send = tx->ring; send < tx->ring + slots; send++) {
		send->work.done = window < depth ? handle_windowed_completion : handle_completion;
		if (tx->paced)
			send->work.done = handle_paced_completion;
		send->msg = msg;
		send->wr.wr_id = (uintptr_t)&send->work;
		send->wr.sg_list = tx->more_sges
					   ? tx->more_sges + (send - tx->ring) * msg->limits.tx_iov
					   : send->sge;
	}
	return 0;
}

void keel_msg_tx_destroy(struct keel_msg *msg)
{
	keel_buffers_destroy(&msg->tx.bounce);
	free(msg->tx.more_sges);
	free(msg->tx.ring);
}

int keel_msg_tx_start(struct keel_ep *ep, const uint8_t *params)
{
	keel_msg_of(ep)->tx.limit = keel_msg_of(ep)->tx.window;
	return KEEL_CAUSE_NONE;
}

void keel_msg_tx_stop(struct keel_msg *msg)
{
	msg->tx.limit = 0;
	msg->tx.fast_until = msg->tx.accepted;
	keel_task_cancel(&msg->tx.doorbell);
}

void keel_msg_accept_empty_read(struct keel_msg *msg, unsigned int send_flags, void *context,
				uint64_t flags)
{
	struct keel_msg_send *send = keel_msg_next_slot(&msg->tx);

	send->wr = (struct ibv_send_wr){ .wr_id = send->wr.wr_id, .sg_list = send->wr.sg_list };
	keel_qp_prepare_empty_read(&msg->qp, &send->wr);
	keel_msg_accept_slot(msg, send, send_flags, context, flags);
}

static bool has_sends(struct keel_ep *ep, uint64_t *progress)
{
	const struct keel_msg_tx *tx = &keel_msg_of(ep)->tx;

	return keel_connection_is_up(ep->connection) && tx->finished != tx->accepted;
}

static bool has_unreported_work(struct keel_msg_tx *tx, uint32_t end)
{
	for (uint32_t i = tx->finished; (int32_t)(end - i) > 0; i++) {
		if (!(slot_at(tx, i)->flags & FI_COMPLETION))
			return true;
	}
	return false;
}

/* Stops the queue. False if the wait is given up. */
static bool await_empty_read(struct keel_msg *msg)
{
	keel_msg_accept_empty_read(msg, IBV_SEND_SIGNALED, NULL, KEEL_MSG_UNREPORTED);
	keel_msg_tx_stop(msg);
	ring_doorbell(&msg->tx.doorbell);
	return keel_linger(&msg->ep, KEEL_LINGER_LIMIT, has_sends);
}

/* The peer's completion for what has arrived here may need an answer to the read behind it. */
static void answer_peer_reads(struct keel_msg *msg)
{
	for (int reads = 1; reads < CLOSING_READS; reads++) {
		if (!keel_connection_is_up(&msg->connection) || !await_empty_read(msg))
			return;
	}
}

bool keel_msg_tx_linger(struct keel_ep *ep)
{
	struct keel_msg *msg = keel_msg_of(ep);
	struct keel_msg_tx *tx = &msg->tx;
	uint32_t end = tx->accepted;

	if (!tx->limit || (keel_msg_has_remote_ack(msg) && !has_unreported_work(tx, end)))
		return true;
	if (!await_empty_read(msg))
		return !has_unreported_work(tx, end);
	if (!keel_msg_has_remote_ack(msg))
		answer_peer_reads(msg);
	return true;
}

int keel_msg_reserve_bounce(struct keel_msg_tx *tx, size_t count)
{
	const struct ibv_recv_wr *next = tx->bounce.free;

	for (; count && next; count--)
		next = next->next;
	return count ? keel_buffers_grow(&tx->bounce, BOUNCE_SLAB) : 0;
}

/* A caller that only injects never polls, so poll here. */
int keel_msg_make_room(struct keel_msg *msg, uint32_t slots)
{
	struct keel_msg_tx *tx = &msg->tx;

	if (!keel_msg_has_room(tx, slots) && tx->limit)
		keel_worker_make_room(msg->ep.worker);
	return tx->limit && tx->accepted - tx->finished + slots <= tx->depth
		       ? 0
		       : keel_msg_queue_error(msg, tx->limit);
}

void keel_msg_submit(struct keel_msg *msg, uint64_t flags)
{
	if (flags & FI_MORE)
		keel_task_schedule(&msg->tx.doorbell, &msg->ep.worker->poller);
	else
		ring_doorbell(&msg->tx.doorbell);
}

void keel_msg_refuse_key(struct keel_msg *msg, void *context, uint64_t flags)
{
	keel_msg_next_slot(&msg->tx)->bad_key = true;
	keel_msg_accept_empty_read(msg, IBV_SEND_SIGNALED, context, flags);
	keel_msg_submit(msg, flags);
}

void keel_msg_allow_fast_injects(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;

	if (!keel_msg_has_room(tx, 1) || keel_ep_tx_is_awaited(&msg->ep, KEEL_MSG_INJECT_FLAGS))
		return;
	tx->fast_until = tx->accepted + keel_min(tx->signal_at - tx->accepted - 1,
						 tx->limit - (tx->accepted - tx->finished));
	tx->fast_size = keel_min(msg->qp.max_inline, KEEL_MSG_INJECT_SIZE);
}
