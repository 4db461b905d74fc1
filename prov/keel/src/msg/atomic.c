/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/atomic.h"

#include "core/key.h"
#include "msg/send_queue.h"
#include "util/log.h"

size_t keel_msg_atomic_count(const struct keel_nic_caps *caps, const struct keel_atomic_op *op)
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

/* A read is an addition of 0. */
static void describe(struct ibv_send_wr *wr, const struct keel_atomic_call *call)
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

static int transmit(struct keel_msg *msg, const struct keel_atomic_call *call, uint64_t flags)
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
	describe(&send->wr, call);
	keel_msg_fence_later_work(tx);
	keel_msg_accept_slot(msg, send, flags & FI_FENCE ? IBV_SEND_FENCE : 0, call->context,
			     flags);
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
	keel_domain_lock(ep->domain);
	ret = transmit(keel_msg_of(ep), call, flags);
	keel_domain_unlock(ep->domain);
	return ret;
}
