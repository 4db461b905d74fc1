/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/send.h"

#include <stdlib.h>

#include "core/calls.h"
#include "core/mr.h"
#include "msg/connection.h"
#include "nic/cause.h"
#include "util/log.h"

enum {
	SIGNAL_INTERVAL = 32,
	BOUNCE_SLAB = 64
};

/* The flags of a slot that stands for no operation of the application's. */
#define UNREPORTED 0

/* One operation, as the general path takes it. */
struct request {
	const struct iovec *iov;
	void **desc;
	size_t count;
	size_t len;
	const struct fi_rma_iov *remote; /* NULL for a message */
	uint64_t data;
	void *context;
	uint64_t flags;
};

static struct keel_msg_send *slot_at(const struct keel_msg_tx *tx, uint32_t position)
{
	return &tx->ring[position & tx->mask];
}

static void finish_oldest(struct keel_msg *msg, int cause)
{
	struct keel_msg_send *send = slot_at(&msg->tx, msg->tx.finished++);

	if (unlikely(send->bounce)) {
		keel_buffers_put(&msg->tx.bounce, send->bounce);
		send->bounce = NULL;
	}
	if (send->flags != UNREPORTED && (cause || keel_ep_tx_is_awaited(&msg->ep, send->flags)))
		keel_ep_finish_tx(&msg->ep, send->context, send->flags, cause);
}

/* Work that fails always has a completion, so what was posted before this one has succeeded. */
static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_msg_send *send = keel_container_of(work, struct keel_msg_send, work);
	struct keel_msg *msg = send->msg;

	while (slot_at(&msg->tx, msg->tx.finished) != send)
		finish_oldest(msg, KEEL_CAUSE_NONE);
	finish_oldest(msg, (int)wc->status);
	if (unlikely(wc->status))
		keel_msg_fail(msg, (int)wc->status);
}

void keel_msg_tx_cancel(struct keel_msg *msg)
{
	/* The marker is flushed like any other work, so what has no completion has succeeded. */
	while (msg->qp.marker_seen && !msg->tx.refused && msg->tx.finished != msg->tx.posted)
		finish_oldest(msg, KEEL_CAUSE_NONE);
	while (!keel_msg_tx_is_empty(msg))
		finish_oldest(msg, IBV_WC_WR_FLUSH_ERR);
}

static KEEL_NOINLINE void handle_refusal(struct keel_msg *msg, int error)
{
	keel_warn(EP_DATA, "%s refused a work request: %s", msg->ep.domain->nic.traits.name,
		  fi_strerror(abs(error)));
	msg->tx.refused = true;
	keel_msg_fail(msg, KEEL_CAUSE_DEVICE);
}

/* What the adapter refuses was accepted all the same, and fails with the connection. */
KEEL_INLINE void post_chain(struct keel_msg *msg, struct ibv_send_wr *first)
{
	struct ibv_send_wr *refused;
	int ret;

	msg->tx.posted = msg->tx.accepted;
	ret = ibv_post_send(msg->qp.verbs, first, &refused);
	if (unlikely(ret))
		handle_refusal(msg, ret);
}

static void ring_doorbell(struct keel_task *task)
{
	struct keel_msg *msg = keel_container_of(task, struct keel_msg, tx.doorbell);
	struct keel_msg_tx *tx = &msg->tx;

	keel_task_cancel(task);
	if (tx->posted == tx->accepted)
		return;
	for (uint32_t i = tx->posted; i + 1 != tx->accepted; i++)
		slot_at(tx, i)->wr.next = &slot_at(tx, i + 1)->wr;
	post_chain(msg, &slot_at(tx, tx->posted)->wr);
}

int keel_msg_tx_init(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;
	/* One more, for keel_msg_tx_flush(). */
	size_t slots = keel_next_power_of_two(tx->depth + 1);

	keel_task_init(&tx->doorbell, ring_doorbell);
	keel_buffers_init(&tx->bounce, &msg->ep.domain->nic, KEEL_MSG_INJECT_SIZE);
	tx->mask = slots - 1;
	tx->signal_interval = keel_min(SIGNAL_INTERVAL, (tx->depth + 1) / 2);
	tx->until_signal = tx->signal_interval;
	tx->ring = calloc(slots, sizeof(*tx->ring));
	if (!tx->ring)
		return -FI_ENOMEM;
	for (struct keel_msg_send *send = tx->ring; send < tx->ring + slots; send++) {
		send->work.done = handle_completion;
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

/* The caller has filled in the slot's segments, opcode and immediate data. */
KEEL_INLINE void accept_slot(struct keel_msg *msg, struct keel_msg_send *send,
			     unsigned int send_flags, void *context, uint64_t flags)
{
	struct keel_msg_tx *tx = &msg->tx;

	if (keel_ep_tx_is_awaited(&msg->ep, flags) || unlikely(!--tx->until_signal)) {
		tx->until_signal = tx->signal_interval;
		send_flags |= IBV_SEND_SIGNALED;
	}
	send->context = context;
	send->flags = flags;
	send->wr.next = NULL;
	send->wr.send_flags = send_flags;
	tx->accepted++;
}

KEEL_INLINE bool completions_prove_arrival(const struct keel_msg *msg)
{
	return !keel_nic_lacks(&msg->ep.domain->nic, KEEL_LACKS_REMOTE_ACK);
}

/* It needs no key and no receive, and is answered only when all before it is in place. */
static struct keel_msg_send *prepare_empty_read(struct keel_msg_tx *tx)
{
	struct keel_msg_send *send = slot_at(tx, tx->accepted);

	send->wr = (struct ibv_send_wr){ .wr_id = send->wr.wr_id,
					 .sg_list = send->sge,
					 .opcode = IBV_WR_RDMA_READ };
	return send;
}

bool keel_msg_tx_flush(struct keel_msg *msg)
{
	struct keel_msg_tx *tx = &msg->tx;
	bool in_doubt = tx->accepted && !completions_prove_arrival(msg);

	for (uint32_t i = tx->finished; i != tx->accepted; i++)
		in_doubt |= !(slot_at(tx, i)->flags & FI_COMPLETION);
	if (!in_doubt || !tx->limit)
		return false;
	accept_slot(msg, prepare_empty_read(tx), IBV_SEND_SIGNALED, NULL, UNREPORTED);
	tx->limit = 0;
	ring_doorbell(&tx->doorbell);
	return true;
}

static int copy_to_bounce(struct keel_msg_tx *tx, struct keel_msg_send *send,
			  const struct request *request)
{
	if (!tx->bounce.free && keel_buffers_grow(&tx->bounce, BOUNCE_SLAB))
		return -FI_ENOMEM;
	send->bounce = keel_buffers_get(&tx->bounce);
	keel_iov_gather(keel_buffer_data(send->bounce), request->iov, request->count, 0,
			request->len);
	send->sge[0] = send->bounce->sge;
	send->sge[0].length = request->len;
	send->wr.num_sge = 1;
	return 0;
}

/* Returns the work request's flags, or an error. */
static int place_payload(struct keel_msg *msg, struct keel_msg_send *send,
			 const struct request *request)
{
	bool read = request->flags & FI_READ, inject = request->flags & FI_INJECT;
	bool fits_inline = !read && request->len && request->len <= msg->qp.max_inline;
	bool registered =
		!inject && keel_has_descriptors(request->iov, request->desc, request->count);
	/* Inline data is read when it is posted, which with FI_MORE is after the call. */
	bool must_copy = !registered && (!fits_inline || (inject && (request->flags & FI_MORE)));
	int ret = 0;

	if (!registered && (read || request->len > KEEL_MSG_INJECT_SIZE) && request->len)
		return inject ? -FI_EMSGSIZE : keel_refuse_unregistered();
	if (must_copy && request->len)
		ret = copy_to_bounce(&msg->tx, send, request);
	else
		send->wr.num_sge =
			keel_point_at(send->sge, request->iov, registered ? request->desc : NULL,
				      request->count, request->len);
	if (ret)
		return ret;
	return fits_inline ? IBV_SEND_INLINE : 0;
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

static ssize_t transmit(struct keel_msg *msg, const struct request *request)
{
	bool confirmed = (request->flags & KEEL_MSG_REMOTE_LEVELS) && !(request->flags & FI_READ) &&
			 !completions_prove_arrival(msg);
	struct keel_domain *domain = msg->ep.domain;
	struct keel_msg_tx *tx = &msg->tx;
	struct keel_msg_send *send;
	int send_flags;

	/* A caller that only injects never polls. */
	if (!has_room_for(tx, 1 + confirmed) && tx->limit)
		keel_domain_progress(domain);
	if (!has_room_for(tx, 1 + confirmed))
		return keel_msg_queue_error(msg, tx->limit);
	if (request->len > msg->max_msg_size)
		return -FI_EMSGSIZE;
	if ((request->flags & FI_REMOTE_CQ_DATA) &&
	    keel_nic_lacks(&domain->nic, KEEL_LACKS_SEND_IMM))
		return -FI_EOPNOTSUPP;
	send = slot_at(tx, tx->accepted);
	send_flags = place_payload(msg, send, request);
	if (send_flags < 0)
		return send_flags;
	send->wr.opcode = choose_opcode(request->flags);
	send->wr.imm_data = htobe32((uint32_t)request->data);
	if (request->remote) {
		send->wr.wr.rdma.remote_addr = request->remote->addr;
		send->wr.wr.rdma.rkey = request->remote->key;
	}
	if (confirmed) {
		accept_slot(msg, send, send_flags, NULL, UNREPORTED);
		send = prepare_empty_read(tx);
		send_flags = 0;
	}
	accept_slot(msg, send, send_flags, request->context, request->flags);
	if (request->flags & FI_MORE)
		keel_task_schedule(&tx->doorbell, &domain->poller);
	else
		ring_doorbell(&tx->doorbell);
	return 0;
}

static ssize_t enter_and_transmit(struct keel_ep *ep, const struct request *request)
{
	ssize_t ret;

	keel_domain_enter(ep->domain);
	ret = transmit(keel_msg_of(ep), request);
	keel_domain_leave(ep->domain);
	return ret;
}

ssize_t keel_msg_send(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	ssize_t len =
		keel_iov_check(message->msg_iov, message->iov_count, keel_msg_of(ep)->iov_limit);

	if (len < 0)
		return len;
	return enter_and_transmit(ep, &(struct request){ message->msg_iov, message->desc,
							 message->iov_count, len, NULL,
							 message->data, message->context, flags });
}

ssize_t keel_msg_rma(struct keel_ep *ep, const struct fi_msg_rma *rma, uint64_t flags)
{
	struct keel_msg *msg = keel_msg_of(ep);
	ssize_t len =
		keel_rma_check(rma, flags & FI_READ ? msg->read_iov_limit : msg->iov_limit, 1);

	if (len < 0)
		return len;
	if (!keel_key_is_valid(rma->rma_iov->key))
		return -FI_EKEYREJECTED;
	return enter_and_transmit(ep, &(struct request){ rma->msg_iov, rma->desc, rma->iov_count,
							 len, rma->rma_iov, rma->data, rma->context,
							 flags });
}

/* The short way, for one buffer that is inline or registered, with nothing kept back before it. */
KEEL_INLINE bool try_express(struct keel_msg *msg, const void *buf, size_t len, void *desc,
			     void *context, uint64_t flags)
{
	struct keel_msg_tx *tx = &msg->tx;
	/* Both comparisons also turn away a length of 0. */
	bool fits_inline = len - 1 < msg->qp.max_inline && len <= KEEL_MSG_INJECT_SIZE;
	struct keel_msg_send *send;

	if (unlikely((flags & KEEL_MSG_REMOTE_LEVELS) && !completions_prove_arrival(msg)))
		return false;
	if (unlikely(!buf || !has_room(tx) || tx->posted != tx->accepted ||
		     (!fits_inline &&
		      (!desc || (flags & FI_INJECT) || len - 1 >= msg->max_msg_size))))
		return false;
	send = slot_at(tx, tx->accepted);
	send->sge[0].addr = (uintptr_t)buf;
	send->sge[0].length = len;
	if (!fits_inline)
		send->sge[0].lkey = keel_desc_lkey(desc);
	send->wr.num_sge = 1;
	send->wr.opcode = IBV_WR_SEND;
	accept_slot(msg, send, fits_inline ? IBV_SEND_INLINE : 0, context, flags);
	post_chain(msg, &send->wr);
	return true;
}

KEEL_INLINE ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				void *context, uint64_t flags)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	bool sent;

	keel_domain_enter(msg->ep.domain);
	sent = try_express(msg, buf, len, desc, context, flags | FI_SEND | FI_MSG);
	keel_domain_leave(msg->ep.domain);
	return likely(sent) ? 0 : keel_send_buffer(fid, buf, len, desc, 0, 0, context, flags);
}

ssize_t keel_msg_send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     fi_addr_t dest, void *context)
{
	return send_buffer(fid, buf, len, desc, context, keel_ep_of(fid)->tx.flags);
}

ssize_t keel_msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, NULL, FI_INJECT);
}
