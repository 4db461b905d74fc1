/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/send.h"

#include <stdlib.h>

#include "core/calls.h"
#include "core/mr.h"
#include "msg/slots.h"
#include "nic/cause.h"

#define INJECT_FLAGS (FI_SEND | FI_MSG | FI_INJECT)

enum {
	SIGNAL_INTERVAL = 32,
	BOUNCE_SLAB = 64
};

/* One operation, as the general path takes it. */
struct operation {
	const struct iovec *iov;
	void **desc;
	size_t count;
	size_t len;
	const struct fi_rma_iov *remote; /* NULL for a message */
	size_t remote_count;
	uint64_t data;
	void *context;
	uint64_t flags;
};

static KEEL_NOINLINE void release_bounce(struct keel_msg *msg, struct keel_msg_send *send,
					 int cause)
{
	/* A closing endpoint has given its buffers back. */
	if (send->result && !cause && !keel_ep_is_closing(&msg->ep))
		memcpy(send->result, keel_buffer_data(send->bounce), sizeof(uint64_t));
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
	keel_ep_finish_tx(&msg->ep, send->context, send->flags, tx->earlier_cause);
	tx->earlier_cause = KEEL_CAUSE_NONE;
}

static void finish_oldest(struct keel_msg *msg, int cause)
{
	struct keel_msg_send *send = keel_msg_slot(&msg->tx, msg->tx.finished++);

	if (unlikely(send->bounce))
		release_bounce(msg, send, cause);
	if (unlikely(cause || send->bad_key))
		fail_slot(msg, send, cause);
	else if (send->flags != KEEL_MSG_UNREPORTED && keel_ep_tx_is_awaited(&msg->ep, send->flags))
		keel_ep_finish_tx(&msg->ep, send->context, send->flags, KEEL_CAUSE_NONE);
}

static uint32_t position_of(const struct keel_msg_tx *tx, const struct keel_msg_send *send)
{
	return tx->finished + (((uint32_t)(send - tx->ring) - tx->finished) & tx->mask);
}

/* Work that fails always has a completion, so what was posted before this one has succeeded. */
static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_msg_send *send = keel_container_of(work, struct keel_msg_send, work);
	struct keel_msg *msg = send->msg;
	struct keel_msg_tx *tx = &msg->tx;
	uint32_t position = position_of(tx, send);

	while (tx->finished != position && (int32_t)(tx->cleanup_until - tx->finished) > 0)
		finish_oldest(msg, KEEL_CAUSE_NONE);
	tx->finished = position;
	finish_oldest(msg, (int)wc->status);
	if (unlikely(wc->status))
		keel_connection_fail(&msg->connection, (int)wc->status);
}

static struct keel_msg_send *oldest(const struct keel_msg_tx *tx)
{
	return keel_msg_slot(tx, tx->finished);
}

/* In a paced queue: it has failed, or its completion has not come. */
static bool is_unconfirmed(const struct keel_msg_send *send)
{
	return send->failure || (send->wr.send_flags & IBV_SEND_SIGNALED);
}

/* Failed work, and all behind it, is left to keel_msg_tx_cancel(). siw may flush a read twice. */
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
	while (tx->finished != tx->completed_until && !is_unconfirmed(oldest(tx)))
		finish_oldest(msg, KEEL_CAUSE_NONE);
	if (tx->posted != tx->accepted && keel_connection_is_up(&msg->connection))
		keel_task_schedule(&tx->doorbell, &msg->ep.domain->poller);
}

void keel_msg_tx_cancel(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;

	/* A flush leaves a completion for all that was not done, so the rest has succeeded. */
	while (msg->qp.flushed && (int32_t)(tx->posted - tx->finished) > 0 &&
	       !(tx->paced && is_unconfirmed(oldest(tx))))
		finish_oldest(msg, KEEL_CAUSE_NONE);
	while (!keel_msg_tx_is_empty(msg))
		finish_oldest(msg, oldest(tx)->failure ? oldest(tx)->failure : IBV_WC_WR_FLUSH_ERR);
}

/* Any of the last `count` work requests may not have reached the adapter. */
static KEEL_NOINLINE void handle_refusal(struct keel_msg *msg, int error, uint32_t count)
{
	msg->tx.posted -= count;
	keel_connection_fail(&msg->connection, keel_qp_explain_refusal(&msg->qp, error));
}

/* What the adapter refuses was accepted all the same, and fails with the connection. */
KEEL_INLINE void post_chain(struct keel_msg *msg, struct ibv_send_wr *first, uint32_t count)
{
	int ret;

	msg->tx.posted += count;
	ret = keel_dp_post_send(keel_msg_dp(msg), &msg->qp, first);
	if (unlikely(ret))
		handle_refusal(msg, ret, count);
}

/* Returns how many of the waiting work requests a paced queue posts now. */
static uint32_t admit_paced(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;
	uint32_t end;

	for (end = tx->posted; end != tx->accepted; end++) {
		struct ibv_send_wr *wr = &keel_msg_slot(tx, end)->wr;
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
	uint32_t count = unlikely(tx->paced) ? admit_paced(msg) : tx->accepted - tx->posted;

	keel_task_cancel(task);
	if (!count)
		return;
	for (uint32_t i = tx->posted; i + 1 != tx->posted + count; i++)
		keel_msg_slot(tx, i)->wr.next = &keel_msg_slot(tx, i + 1)->wr;
	post_chain(msg, &keel_msg_slot(tx, tx->posted)->wr, count);
}

int keel_msg_tx_init(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;
	size_t slots = keel_next_power_of_two(tx->depth + KEEL_MSG_SPARE_SLOTS);

	keel_task_init(&tx->doorbell, ring_doorbell);
	keel_buffers_init(&tx->bounce, &msg->ep.domain->nic, KEEL_MSG_INJECT_SIZE);
	tx->mask = slots - 1;
	tx->paced = keel_nic_has_quirk(&msg->ep.domain->nic,
				       KEEL_QUIRK_NO_READ_ORDER | KEEL_QUIRK_NO_FENCE);
	tx->signal_interval = keel_min(SIGNAL_INTERVAL, (tx->depth + 1) / 2);
	tx->signal_at = tx->signal_interval;
	tx->ring = calloc(slots, sizeof(*tx->ring));
	if (!tx->ring)
		return -FI_ENOMEM;
	for (struct keel_msg_send *send = tx->ring; send < tx->ring + slots; send++) {
		send->work.done = tx->paced ? handle_paced_completion : handle_completion;
		send->msg = msg;
		send->wr.wr_id = (uintptr_t)&send->work;
		send->wr.sg_list = send->sge;
	}
	return 0;
}

void keel_msg_tx_destroy(struct keel_msg *msg)
{
	keel_buffers_destroy(&msg->tx.bounce);
	free(msg->tx.ring);
}

KEEL_INLINE bool has_room(const struct keel_msg_tx *tx)
{
	return tx->accepted - tx->finished < tx->limit;
}

KEEL_INLINE bool completions_prove_arrival(const struct keel_msg *msg)
{
	return !keel_nic_has_quirk(&msg->ep.domain->nic, KEEL_QUIRK_NO_REMOTE_ACK);
}

static struct keel_msg_send *prepare_empty_read(struct keel_msg *msg)
{
	struct keel_msg_send *send = keel_msg_slot(&msg->tx, msg->tx.accepted);

	send->wr = (struct ibv_send_wr){ .wr_id = send->wr.wr_id, .sg_list = send->sge };
	keel_qp_prepare_empty_read(&msg->qp, &send->wr);
	return send;
}

bool keel_msg_tx_flush(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;
	bool unconfirmed = tx->accepted && !completions_prove_arrival(msg);

	for (uint32_t i = tx->finished; i != tx->accepted; i++)
		unconfirmed |= !(keel_msg_slot(tx, i)->flags & FI_COMPLETION);
	if (!unconfirmed || !tx->limit)
		return false;
	keel_msg_accept_slot(msg, prepare_empty_read(msg), IBV_SEND_SIGNALED, NULL,
			     KEEL_MSG_UNREPORTED);
	keel_msg_tx_stop(msg);
	ring_doorbell(&tx->doorbell);
	return true;
}

int keel_msg_reserve_bounce(struct keel_msg_tx *tx, size_t count)
{
	const struct ibv_recv_wr *next = tx->bounce.free;

	for (; count && next; count--)
		next = next->next;
	return count ? keel_buffers_grow(&tx->bounce, BOUNCE_SLAB) : 0;
}

static bool is_registered(const struct keel_msg *msg, const struct operation *operation)
{
	return !(operation->flags & FI_INJECT) &&
	       keel_has_descriptors(msg->ep.domain, operation->iov, operation->desc,
				    operation->count);
}

static bool fits_inline(const struct keel_msg *msg, const struct operation *operation)
{
	return !(operation->flags & FI_READ) && operation->len &&
	       operation->len <= msg->qp.max_inline;
}

/* Inline data is read when it is posted, which with FI_MORE or pacing is after the call. */
static bool must_copy(const struct keel_msg *msg, const struct operation *operation)
{
	return operation->len && !is_registered(msg, operation) &&
	       (!fits_inline(msg, operation) || ((operation->flags & FI_INJECT) &&
						 ((operation->flags & FI_MORE) || msg->tx.paced)));
}

static enum ibv_wr_opcode choose_opcode(uint64_t flags)
{
	if (flags & FI_READ)
		return IBV_WR_RDMA_READ;
	if (flags & FI_WRITE)
		return flags & FI_REMOTE_CQ_DATA ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
	return flags & FI_REMOTE_CQ_DATA ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
}

static bool has_room_for(const struct keel_msg_tx *tx, uint32_t slots)
{
	return tx->accepted - tx->finished + slots <= tx->limit;
}

/* A caller that only injects never polls. */
int keel_msg_make_room(struct keel_msg *msg, uint32_t slots)
{
	struct keel_msg_tx *tx = &msg->tx;

	if (!has_room_for(tx, slots) && tx->limit)
		keel_domain_progress(msg->ep.domain);
	return has_room_for(tx, slots) ? 0 : keel_msg_queue_error(msg, tx->limit);
}

void keel_msg_submit(struct keel_msg *msg, uint64_t flags)
{
	if (flags & FI_MORE)
		keel_task_schedule(&msg->tx.doorbell, &msg->ep.domain->poller);
	else
		ring_doorbell(&msg->tx.doorbell);
}

void keel_msg_refuse_key(struct keel_msg *msg, void *context, uint64_t flags)
{
	struct keel_msg_send *send = prepare_empty_read(msg);

	send->bad_key = true;
	keel_msg_accept_slot(msg, send, IBV_SEND_SIGNALED, context, flags);
	keel_msg_submit(msg, flags);
}

static int check_operation(struct keel_msg *msg, const struct operation *operation)
{
	if (operation->len > msg->max_msg_size)
		return -FI_EMSGSIZE;
	if ((operation->flags & FI_REMOTE_CQ_DATA) &&
	    keel_nic_has_quirk(&msg->ep.domain->nic, KEEL_QUIRK_NO_SEND_IMM))
		return -FI_EOPNOTSUPP;
	if (operation->len && !is_registered(msg, operation) &&
	    ((operation->flags & FI_READ) || operation->len > KEEL_MSG_INJECT_SIZE))
		return operation->flags & FI_INJECT ? -FI_EMSGSIZE : keel_refuse_unregistered();
	return must_copy(msg, operation)
		       ? keel_msg_reserve_bounce(&msg->tx, keel_max(operation->remote_count, 1))
		       : 0;
}

/* One work request, for the first remote segment if there is any. */
static void accept_piece(struct keel_msg *msg, const struct operation *piece, bool reported)
{
	struct keel_msg_tx *tx = &msg->tx;
	struct keel_msg_send *send = keel_msg_slot(tx, tx->accepted);
	unsigned int send_flags = (fits_inline(msg, piece) ? IBV_SEND_INLINE : 0) |
				  (piece->flags & FI_FENCE ? IBV_SEND_FENCE : tx->fence);

	if (must_copy(msg, piece))
		keel_iov_gather(keel_msg_use_bounce(tx, send, piece->len), piece->iov, piece->count,
				0, piece->len);
	else
		send->wr.num_sge = keel_point_at(send->sge, piece->iov,
						 is_registered(msg, piece) ? piece->desc : NULL,
						 piece->count, piece->len);
	send->wr.opcode = choose_opcode(piece->flags);
	send->wr.imm_data = htobe32((uint32_t)piece->data);
	if (piece->remote) {
		send->wr.wr.rdma.remote_addr = piece->remote->addr;
		send->wr.wr.rdma.rkey = (uint32_t)piece->remote->key;
		if (unlikely(!piece->len) && (piece->flags & FI_READ))
			keel_qp_prepare_empty_read(&msg->qp, &send->wr);
	}
	keel_msg_accept_slot(msg, send, send_flags, piece->context,
			     reported ? piece->flags : KEEL_MSG_UNREPORTED);
}

/* Each remote segment takes a work request of its own. The last has the CQ data. */
static void accept_pieces(struct keel_msg *msg, const struct operation *operation, bool reported)
{
	struct operation rest = *operation;
	struct iovec iov[KEEL_IOV_LIMIT];

	keel_iov_copy(iov, operation->iov, operation->count);
	rest.iov = iov;
	for (; rest.remote && rest.remote->len < rest.len; rest.remote++) {
		struct operation piece = rest;

		piece.len = rest.remote->len;
		piece.flags &= ~FI_REMOTE_CQ_DATA;
		if (piece.len)
			accept_piece(msg, &piece, false);
		keel_iov_advance(iov, rest.count, piece.len);
		rest.len -= piece.len;
	}
	accept_piece(msg, &rest, reported);
}

static ssize_t transmit(struct keel_msg *msg, const struct operation *operation)
{
	bool confirmed = (operation->flags & KEEL_MSG_REMOTE_LEVELS) &&
			 !(operation->flags & FI_READ) && !completions_prove_arrival(msg);
	int ret = keel_msg_make_room(msg, 1 + confirmed);

	if (!ret)
		ret = check_operation(msg, operation);
	if (ret)
		return ret;
	if (!keel_rma_has_valid_keys(operation->remote, operation->remote_count)) {
		keel_msg_refuse_key(msg, operation->context, operation->flags);
		return 0;
	}
	accept_pieces(msg, operation, !confirmed);
	if (confirmed)
		keel_msg_accept_slot(msg, prepare_empty_read(msg), 0, operation->context,
				     operation->flags);
	keel_msg_submit(msg, operation->flags);
	return 0;
}

static ssize_t lock_and_transmit(struct keel_ep *ep, const struct operation *operation)
{
	ssize_t ret;

	keel_domain_lock(ep->domain);
	ret = transmit(keel_msg_of(ep), operation);
	keel_domain_unlock(ep->domain);
	return ret;
}

ssize_t keel_msg_send(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	ssize_t len =
		keel_iov_check(message->msg_iov, message->iov_count, keel_msg_of(ep)->iov_limit);

	if (len < 0)
		return len;
	return lock_and_transmit(ep, &(struct operation){ message->msg_iov, message->desc,
							  message->iov_count, len, NULL, 0,
							  message->data, message->context, flags });
}

ssize_t keel_msg_rma(struct keel_ep *ep, const struct fi_msg_rma *rma, uint64_t flags)
{
	struct keel_msg *msg = keel_msg_of(ep);
	ssize_t len = keel_rma_check(rma, flags & FI_READ ? msg->read_iov_limit : msg->iov_limit,
				     KEEL_IOV_LIMIT);

	if (len < 0)
		return len;

	return lock_and_transmit(ep, &(struct operation){ rma->msg_iov, rma->desc, rma->iov_count,
							  len, rma->rma_iov, rma->rma_iov_count,
							  rma->data, rma->context, flags });
}

/* The short way, for one buffer that is inline or registered, with nothing kept back before it. */
KEEL_INLINE bool try_send_one(struct keel_msg *msg, const void *buf, size_t len, void *desc,
			      void *context, uint64_t flags)
{
	struct keel_msg_tx *tx = &msg->tx;
	/* Both comparisons also turn away a length of 0. */
	bool goes_inline = len - 1 < msg->qp.max_inline && len <= KEEL_MSG_INJECT_SIZE;
	struct keel_msg_send *send;

	if (unlikely((flags & KEEL_MSG_REMOTE_LEVELS) && !completions_prove_arrival(msg)))
		return false;
	if (unlikely(!buf || !has_room(tx) || tx->posted != tx->accepted ||
		     (!goes_inline && (!keel_desc_is_of(desc, msg->ep.domain) ||
				       (flags & FI_INJECT) || len - 1 >= msg->max_msg_size))))
		return false;
	send = keel_msg_slot(tx, tx->accepted);
	send->sge[0].addr = (uintptr_t)buf;
	send->sge[0].length = len;
	if (!goes_inline)
		send->sge[0].lkey = keel_desc_lkey(desc);
	send->wr.num_sge = 1;
	send->wr.opcode = IBV_WR_SEND;
	keel_msg_accept_slot(msg, send, (goes_inline ? IBV_SEND_INLINE : 0) | tx->fence, context,
			     flags);
	post_chain(msg, &send->wr, 1);
	return true;
}

ssize_t keel_msg_send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     fi_addr_t dest, void *context)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	bool sent;

	keel_domain_lock(msg->ep.domain);
	sent = try_send_one(msg, buf, len, desc, context, msg->ep.tx.flags | FI_SEND | FI_MSG);
	keel_domain_unlock(msg->ep.domain);
	return likely(sent) ? 0 : keel_send_plain(fid, buf, len, desc, dest, context);
}

/* Makes once the checks of all the injects that can follow before one has to be signalled. */
static void allow_fast_injects(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;

	if (!has_room(tx) || keel_ep_tx_is_awaited(&msg->ep, INJECT_FLAGS))
		return;
	tx->fast_until = tx->accepted + keel_min(tx->signal_at - tx->accepted - 1,
						 tx->limit - (tx->accepted - tx->finished));
	tx->fast_size = keel_min(msg->qp.max_inline, KEEL_MSG_INJECT_SIZE);
}

static KEEL_FALLBACK ssize_t lock_and_inject(struct fid_ep *fid, const void *buf, size_t len)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	bool sent;

	keel_domain_lock(msg->ep.domain);
	sent = try_send_one(msg, buf, len, NULL, NULL, INJECT_FLAGS);
	if (sent && msg->ep.domain->reactor.lock.biased)
		allow_fast_injects(msg);
	keel_domain_unlock(msg->ep.domain);
	return likely(sent) ? 0 : keel_inject(fid, buf, len, FI_ADDR_UNSPEC);
}

static KEEL_NOINLINE ssize_t unlock_after_refusal(struct keel_msg *msg, int error)
{
	handle_refusal(msg, error, 1);
	keel_domain_unlock(msg->ep.domain);
	return 0;
}

ssize_t keel_msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	struct keel_msg_tx *tx = &msg->tx;
	struct keel_dp *dp = keel_msg_dp(msg);
	struct keel_msg_send *send;
	int ret;

	/* The comparison of lengths also turns away 0. */
	if (unlikely(!keel_ep_try_lock_biased(&msg->ep) || tx->accepted == tx->fast_until ||
		     len - 1 >= tx->fast_size || !buf))
		return lock_and_inject(fid, buf, len);
	send = keel_msg_slot(tx, tx->accepted);
	tx->posted = ++tx->accepted;
	send->context = NULL;
	send->flags = INJECT_FLAGS;
	keel_dp_prepare_inline(dp, &send->work, buf, len, tx->fence);
	ret = keel_dp_post_inline(dp, &msg->qp);
	if (unlikely(ret))
		return unlock_after_refusal(msg, ret);
	keel_ep_unlock_biased(&msg->ep);
	return 0;
}
