/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/send.h"

#include "core/calls.h"
#include "core/key.h"
#include "core/mr.h"
#include "msg/send_queue.h"
#include "util/log.h"

/* A send, write or read, for the slow path. */
struct operation {
	const struct iovec *iov;
	void **desc;
	size_t count;
	size_t len;			 /* of all `count` segments */
	const struct fi_rma_iov *remote; /* NULL for a message */
	size_t remote_count;
	uint64_t data; /* for FI_REMOTE_CQ_DATA */
	void *context;
	uint64_t flags;
};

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

/* Inline data is read at the post, which FI_MORE, pacing or a full window can defer until after the
 * call. */
static bool must_copy(const struct keel_msg *msg, const struct operation *operation)
{
	return operation->len && !is_registered(msg, operation) &&
	       (!fits_inline(msg, operation) ||
		((operation->flags & FI_INJECT) && ((operation->flags & FI_MORE) || msg->tx.paced ||
						    msg->tx.window < msg->tx.depth)));
}

static enum ibv_wr_opcode choose_opcode(uint64_t flags)
{
	if (flags & FI_READ)
		return IBV_WR_RDMA_READ;
	if (flags & FI_WRITE)
		return flags & FI_REMOTE_CQ_DATA ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
	return flags & FI_REMOTE_CQ_DATA ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
}

static int check_operation(struct keel_msg *msg, const struct operation *operation)
{
	if (operation->len > msg->max_msg_size)
		return -FI_EMSGSIZE;
	if ((operation->flags & FI_REMOTE_CQ_DATA) &&
	    keel_nic_has_quirk(&msg->ep.worker->nic, KEEL_QUIRK_NO_SEND_IMM))
		return -FI_EOPNOTSUPP;
	if (operation->len && !is_registered(msg, operation) &&
	    ((operation->flags & FI_READ) || operation->len > msg->limits.inject))
		return operation->flags & FI_INJECT ? -FI_EMSGSIZE : keel_refuse_unregistered();
	return must_copy(msg, operation)
		       ? keel_msg_reserve_bounce(&msg->tx, keel_max(operation->remote_count, 1))
		       : 0;
}

/* Work that has had a completion of its own is not blamed for a later refusal. */
static unsigned int one_sided_flags(const struct keel_msg *msg)
{
	return keel_nic_has_quirk(msg->qp.nic, KEEL_QUIRK_BLAMES_OLDEST) ? IBV_SEND_SIGNALED : 0;
}

/* Accepts one work request, which covers the first remote segment if there is one. */
static void accept_piece(struct keel_msg *msg, const struct operation *piece, bool reported)
{
	struct keel_msg_tx *tx = &msg->tx;
	struct keel_msg_send *send = keel_msg_next_slot(tx);
	unsigned int send_flags = (fits_inline(msg, piece) ? IBV_SEND_INLINE : tx->buffer_flags) |
				  (piece->flags & FI_FENCE ? IBV_SEND_FENCE : msg->fence);

	if (must_copy(msg, piece))
		keel_iov_gather(keel_msg_use_bounce(tx, send, piece->len), piece->iov, piece->count,
				0, piece->len);
	else
		send->wr.num_sge = keel_point_at(send->wr.sg_list, piece->iov,
						 is_registered(msg, piece) ? piece->desc : NULL,
						 piece->count, piece->len);
	send->wr.opcode = choose_opcode(piece->flags);
	send->wr.imm_data = htobe32((uint32_t)piece->data);
	if (piece->remote) {
		send_flags |= one_sided_flags(msg);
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
	struct iovec iov[KEEL_MOST_SGES];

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
			 !(operation->flags & FI_READ) && !keel_msg_has_remote_ack(msg);
	int ret = keel_msg_make_room(msg, 1 + confirmed);

	/* An adapter may acknowledge a write that the target's CPU cannot see yet. */
	confirmed |= (operation->flags & FI_WRITE) && (operation->flags & FI_DELIVERY_COMPLETE);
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
		keel_msg_accept_empty_read(msg, 0, operation->context, operation->flags);
	keel_msg_submit(msg, operation->flags);
	return 0;
}

static ssize_t lock_and_transmit(struct keel_ep *ep, const struct operation *operation)
{
	ssize_t ret;

	keel_worker_lock(ep->worker);
	ret = transmit(keel_msg_of(ep), operation);
	keel_worker_unlock(ep->worker);
	return ret;
}

ssize_t keel_msg_send(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	ssize_t len = keel_iov_check(message->msg_iov, message->iov_count,
				     keel_msg_of(ep)->limits.tx_iov);

	if (len < 0)
		return len;
	return lock_and_transmit(ep, &(struct operation){ message->msg_iov, message->desc,
							  message->iov_count, len, NULL, 0,
							  message->data, message->context, flags });
}

ssize_t keel_msg_rma(struct keel_ep *ep, const struct fi_msg_rma *rma, uint64_t flags)
{
	struct keel_msg *msg = keel_msg_of(ep);
	ssize_t len = keel_rma_check(rma, msg->limits.tx_iov, KEEL_IOV_LIMIT);

	if (len < 0)
		return len;

	return lock_and_transmit(ep, &(struct operation){ rma->msg_iov, rma->desc, rma->iov_count,
							  len, rma->rma_iov, rma->rma_iov_count,
							  rma->data, rma->context, flags });
}

size_t keel_msg_atomic_count(const struct keel_nic_caps *caps, const struct keel_atomic_op *op,
			     size_t size)
{
	return !(caps->quirks & KEEL_QUIRK_NO_ATOMICS) &&
	       (op->type == FI_INT64 || op->type == FI_UINT64) &&
	       (op->op == FI_SUM || op->op == KEEL_ATOMIC_DIFF || op->op == FI_ATOMIC_READ ||
		op->op == FI_CSWAP);
}

static uint64_t value_of(const struct keel_vector *vector)
{
	uint64_t value = 0;

	keel_iov_gather(&value, vector->iov, vector->count, 0, sizeof(value));
	return value;
}

/* FI_ATOMIC_READ is a fetch-and-add of 0. */
static void describe_atomic(struct ibv_send_wr *wr, const struct keel_atomic_call *call)
{
	uint64_t operand = value_of(&call->operands);

	wr->opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
	wr->wr.atomic.remote_addr = call->remote->addr;
	wr->wr.atomic.rkey = (uint32_t)call->remote->key;
	wr->wr.atomic.compare_add = call->op.op == KEEL_ATOMIC_DIFF ? -operand : operand;
	wr->wr.atomic.swap = 0;
	if (call->op.op == FI_CSWAP) {
		wr->opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
		wr->wr.atomic.compare_add = value_of(&call->compares);
		wr->wr.atomic.swap = operand;
	}
}

static int transmit_atomic(struct keel_msg *msg, const struct keel_atomic_call *call,
			   uint64_t flags)
{
	struct keel_msg_tx *tx = &msg->tx;
	int ret = keel_msg_make_room(msg, 1);
	struct keel_msg_send *send;

	if (!ret)
		ret = keel_msg_reserve_bounce(tx, 1);
	if (ret)
		return ret;
	if (!keel_key_is_valid(call->remote->key)) {
		keel_msg_refuse_key(msg, call->context, flags);
		return 0;
	}
	send = keel_msg_next_slot(tx);
	keel_msg_use_bounce(tx, send, call->len);
	send->result = keel_iov_at(call->results.iov, call->results.count, 0).iov_base;
	describe_atomic(&send->wr, call);
	msg->fence = IBV_SEND_FENCE;
	keel_msg_accept_slot(msg, send,
			     one_sided_flags(msg) | (flags & FI_FENCE ? IBV_SEND_FENCE : 0),
			     call->context, flags);
	keel_msg_submit(msg, flags);
	return 0;
}

ssize_t keel_msg_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags)
{
	ssize_t ret;

	if (flags & FI_REMOTE_CQ_DATA)
		return -FI_EOPNOTSUPP;
	if (call->remote->addr % sizeof(uint64_t)) {
		keel_warn(EP_DATA, "the adapter's atomics need an address that is a multiple of 8");
		return -FI_EINVAL;
	}
	keel_worker_lock(ep->worker);
	ret = transmit_atomic(keel_msg_of(ep), call, flags);
	keel_worker_unlock(ep->worker);
	return ret;
}

/* Fast path: posts one inline or registered buffer, if no earlier work is waiting to be posted. */
KEEL_INLINE bool try_send_one(struct keel_msg *msg, const void *buf, size_t len, void *desc,
			      void *context, uint64_t flags)
{
	struct keel_msg_tx *tx = &msg->tx;
	/* `len - 1` wraps, here and below, so a length of 0 takes the slow path. */
	bool goes_inline = len - 1 < msg->qp.max_inline && len <= KEEL_MSG_INJECT_SIZE;
	struct keel_msg_send *send;

	if (unlikely((flags & KEEL_MSG_REMOTE_LEVELS) && !keel_msg_has_remote_ack(msg)))
		return false;
	if (unlikely(!buf || !keel_msg_has_room(tx, 1) || tx->posted != tx->accepted ||
		     (!goes_inline && (!keel_desc_is_of(desc, msg->ep.domain) ||
				       (flags & FI_INJECT) || len - 1 >= msg->max_msg_size))))
		return false;
	send = keel_msg_next_slot(tx);
	send->wr.sg_list[0].addr = (uintptr_t)buf;
	send->wr.sg_list[0].length = len;
	if (!goes_inline)
		send->wr.sg_list[0].lkey = keel_desc_lkey(desc);
	send->wr.num_sge = 1;
	send->wr.opcode = IBV_WR_SEND;
	keel_msg_accept_slot(msg, send,
			     (goes_inline ? IBV_SEND_INLINE : msg->tx.buffer_flags) | msg->fence,
			     context, flags);
	keel_msg_post(msg, &send->wr, 1);
	return true;
}

ssize_t keel_msg_send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     fi_addr_t dest, void *context)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	bool sent;

	keel_worker_lock(msg->ep.worker);
	sent = try_send_one(msg, buf, len, desc, context, msg->ep.tx.flags | FI_SEND | FI_MSG);
	keel_worker_unlock(msg->ep.worker);
	return likely(sent) ? 0 : keel_send_plain(fid, buf, len, desc, dest, context);
}

static KEEL_FALLBACK ssize_t lock_and_inject(struct fid_ep *fid, const void *buf, size_t len)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	bool sent;

	keel_worker_lock(msg->ep.worker);
	sent = try_send_one(msg, buf, len, NULL, NULL, KEEL_MSG_INJECT_FLAGS);
	if (sent && msg->ep.worker->reactor.lock.biased)
		keel_msg_allow_fast_injects(msg);
	keel_worker_unlock(msg->ep.worker);
	return likely(sent) ? 0 : keel_inject(fid, buf, len, FI_ADDR_UNSPEC);
}

static KEEL_NOINLINE ssize_t unlock_after_refusal(struct keel_msg *msg, int error)
{
	keel_msg_handle_refusal(msg, error, 1);
	keel_worker_unlock(msg->ep.worker);
	return 0;
}

KEEL_INLINE ssize_t inject_and_unlock(struct keel_msg *msg, const void *buf, size_t len,
				      enum keel_dp_kind kind)
{
	int ret = keel_dp_post(
		kind, &msg->qp,
		&(struct keel_dp_request){ .work = keel_msg_accept_fast_inject(&msg->tx),
					   .opcode = IBV_WR_SEND,
					   .is_inline = true,
					   .fenced = msg->fence,
					   .data = buf,
					   .len = len });

	if (unlikely(ret))
		return unlock_after_refusal(msg, ret);
	keel_ep_unlock_biased(&msg->ep);
	return 0;
}

static KEEL_FALLBACK ssize_t inject_by_verbs(struct keel_msg *msg, const void *buf, size_t len)
{
	return inject_and_unlock(msg, buf, len, KEEL_DP_VERBS);
}

static KEEL_FALLBACK ssize_t inject_extended(struct keel_msg *msg, const void *buf, size_t len)
{
	return inject_and_unlock(msg, buf, len, KEEL_DP_EXTENDED);
}

static KEEL_FALLBACK ssize_t inject_direct(struct keel_msg *msg, const void *buf, size_t len)
{
	return inject_and_unlock(msg, buf, len, KEEL_DP_DIRECT);
}

ssize_t keel_msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	const struct keel_msg_tx *tx = &msg->tx;

	/* `len - 1` wraps, so a length of 0 takes the slow path. */
	if (unlikely(!keel_ep_try_lock_biased(&msg->ep) || tx->accepted == tx->fast_until ||
		     len - 1 >= tx->fast_size || !buf))
		return lock_and_inject(fid, buf, len);
	if (msg->qp.kind == KEEL_DP_VERBS)
		return inject_by_verbs(msg, buf, len);
	return msg->qp.kind == KEEL_DP_DIRECT ? inject_direct(msg, buf, len)
					      : inject_extended(msg, buf, len);
}
