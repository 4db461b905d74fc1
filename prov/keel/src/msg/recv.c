/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/recv.h"

#include <stdlib.h>

#include "core/calls.h"
#include "core/mr.h"

void keel_msg_rx_finish(struct keel_msg *msg, struct keel_msg_recv recv, const struct ibv_wc *wc)
{
	struct fi_cq_tagged_entry entry = { .op_context = recv.context, .flags = FI_RECV | FI_MSG };

	if (wc->status) {
		keel_ep_fail_rx(&msg->ep, &entry, 0, (int)wc->status);
		keel_connection_fail(&msg->connection, (int)wc->status);
		return;
	}
	entry.len = wc->byte_len;
	if (wc->wc_flags & IBV_WC_WITH_IMM) {
		entry.flags |= FI_REMOTE_CQ_DATA;
		entry.data = be32toh(wc->imm_data);
	}
	if (!(entry.flags & FI_REMOTE_CQ_DATA) || wc->opcode == IBV_WC_RECV) {
		keel_ep_finish_rx(&msg->ep, &entry, FI_ADDR_NOTAVAIL, recv.flags);
	} else if (msg->ep.rx.cq) {
		entry.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
		keel_cq_write(msg->ep.rx.cq, &entry, FI_ADDR_NOTAVAIL);
	}
}

static KEEL_NOINLINE void handle_any(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_msg *msg = keel_container_of(work, struct keel_msg, rx.work);

	keel_msg_rx_finish(msg, msg->rx.ring[msg->rx.finished++ & msg->rx.mask], wc);
}

void keel_msg_rx_cancel(struct keel_msg *msg)
{
	while (msg->rx.finished != msg->rx.posted)
		handle_any(&msg->rx.work, &(struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR });
}

/* Fast path: a message with no CQ data is written straight to the array of fi_cq_read(). */
static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_msg *msg = keel_container_of(work, struct keel_msg, rx.work);
	const struct keel_msg_recv *recv = &msg->rx.ring[msg->rx.finished & msg->rx.mask];
	struct keel_cq *cq = msg->ep.reader_cq;

	if (unlikely(wc->status || (wc->wc_flags & IBV_WC_WITH_IMM) || !cq->reader_room ||
		     !(recv->flags & FI_COMPLETION))) {
		handle_any(work, wc);
		return;
	}
	msg->rx.finished++;
	keel_cq_write_to_reader(cq, &(struct fi_cq_tagged_entry){ .op_context = recv->context,
								  .flags = FI_RECV | FI_MSG,
								  .len = wc->byte_len });
}

int keel_msg_rx_init(struct keel_msg *msg, uint32_t depth)
{
	struct keel_msg_rx *rx = &msg->rx;
	size_t slots = keel_next_power_of_two(depth);

	rx->work.done = handle_completion;
	rx->wr.wr_id = (uintptr_t)&rx->work;
	rx->wr.sg_list = rx->sge;
	rx->depth = depth;
	rx->mask = slots - 1;
	rx->ring = calloc(slots, sizeof(*rx->ring));
	return rx->ring ? 0 : -FI_ENOMEM;
}

KEEL_INLINE bool has_room(const struct keel_msg_rx *rx)
{
	return rx->posted - rx->finished < rx->limit;
}

/* The caller has filled in the segments. Returns 0 or the driver's error. */
KEEL_INLINE int post(struct keel_msg *msg, int segments, void *context, uint64_t flags)
{
	struct keel_msg_rx *rx = &msg->rx;

	rx->wr.num_sge = segments;
	rx->ring[rx->posted++ & rx->mask] = (struct keel_msg_recv){ context, flags };
	return keel_dp_post_recv(&msg->qp, &rx->wr);
}

/*
 * Undoes a receive that the adapter refused, unlocks, and returns the call's result. A receive that
 * was refused only because the QP had failed stays, and is canceled with the others.
 */
static KEEL_NOINLINE ssize_t unlock_after_post(struct keel_msg *msg, int answer)
{
	if (answer && keel_qp_refuses_late_work(&msg->qp)) {
		keel_connection_fail(&msg->connection, IBV_WC_WR_FLUSH_ERR);
		answer = 0;
	} else if (answer) {
		msg->rx.posted--;
	}
	keel_worker_unlock(msg->ep.worker);
	return -abs(answer);
}

ssize_t keel_msg_recv(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	struct keel_msg *msg = keel_msg_of(ep);
	struct fi_msg_tagged empty;
	int segments;
	ssize_t ret;

	if (ep->shared_rx)
		return ep->shared_rx->class->recv(ep->shared_rx, message, flags);
	message = keel_empty_if_no_memory(message, &empty);
	ret = keel_iov_check(message->msg_iov, message->iov_count, msg->limits.rx_iov);
	if (ret < 0)
		return ret;
	keel_worker_lock(ep->worker);
	if (!has_room(&msg->rx) && msg->rx.limit)
		keel_worker_make_room(ep->worker);
	if (!has_room(&msg->rx))
		ret = keel_msg_queue_error(msg, msg->rx.limit);
	else if (!keel_has_descriptors(ep->domain, message->msg_iov, message->desc,
				       message->iov_count))
		ret = keel_refuse_unregistered();
	if (ret < 0) {
		keel_worker_unlock(ep->worker);
		return ret;
	}
	/* No message is longer, and the total length must fit the adapter's 32 bits. */
	segments = keel_point_at(msg->rx.sge, message->msg_iov, message->desc, message->iov_count,
				 msg->max_msg_size);
	segments = keel_nic_pad_recv(&ep->worker->nic, msg->rx.sge, segments);
	return unlock_after_post(msg, post(msg, segments, message->context, flags));
}

KEEL_INLINE bool can_post_buffer(const struct keel_msg *msg, const void *buf, size_t len,
				 const void *desc)
{
	/* `len - 1` wraps, so a length of 0 fails too. */
	return buf && keel_desc_is_of(desc, msg->ep.domain) && len - 1 < msg->max_msg_size &&
	       has_room(&msg->rx);
}

KEEL_INLINE int post_buffer(struct keel_msg *msg, void *buf, size_t len, void *desc, void *context)
{
	msg->rx.sge[0] = (struct ibv_sge){ (uintptr_t)buf, len, keel_desc_lkey(desc) };
	return post(msg, 1, context, msg->ep.rx.flags);
}

static KEEL_FALLBACK ssize_t lock_and_recv(struct fid_ep *fid, void *buf, size_t len, void *desc,
					   fi_addr_t source, void *context)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));

	keel_worker_lock(msg->ep.worker);
	if (can_post_buffer(msg, buf, len, desc))
		return unlock_after_post(msg, post_buffer(msg, buf, len, desc, context));
	keel_worker_unlock(msg->ep.worker);
	return keel_recv(fid, buf, len, desc, source, context);
}

ssize_t keel_msg_recv_buffer(struct fid_ep *fid, void *buf, size_t len, void *desc,
			     fi_addr_t source, void *context)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	int answer;

	if (unlikely(!keel_ep_try_lock_biased(&msg->ep) || !can_post_buffer(msg, buf, len, desc)))
		return lock_and_recv(fid, buf, len, desc, FI_ADDR_UNSPEC, context);
	answer = post_buffer(msg, buf, len, desc, context);
	if (unlikely(answer))
		return unlock_after_post(msg, answer);
	keel_ep_unlock_biased(&msg->ep);
	return 0;
}
