/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/recv.h"

#include <stdlib.h>

#include "core/calls.h"
#include "core/mr.h"
#include "msg/connection.h"
#include "util/log.h"

static const struct keel_msg_recv *take_oldest(struct keel_msg_rx *rx)
{
	return &rx->ring[rx->finished++ & rx->mask];
}

static void fail_oldest(struct keel_msg *msg, int cause)
{
	const struct fi_cq_tagged_entry entry = { .op_context = take_oldest(&msg->rx)->context,
						  .flags = FI_RECV | FI_MSG };

	keel_ep_fail_rx(&msg->ep, &entry, 0, cause);
}

void keel_msg_rx_cancel(struct keel_msg *msg)
{
	while (msg->rx.finished != msg->rx.posted)
		fail_oldest(msg, IBV_WC_WR_FLUSH_ERR);
}

static KEEL_NOINLINE void handle_unusual(struct keel_msg *msg, const struct ibv_wc *wc)
{
	struct fi_cq_tagged_entry entry = { .len = wc->byte_len, .data = be32toh(wc->imm_data) };
	const struct keel_msg_recv *recv;

	if (wc->status) {
		fail_oldest(msg, (int)wc->status);
		keel_msg_fail(msg, (int)wc->status);
		return;
	}
	recv = take_oldest(&msg->rx);
	entry.op_context = recv->context;
	if (wc->opcode == IBV_WC_RECV) {
		entry.flags = FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA;
		keel_ep_finish_rx(&msg->ep, &entry, FI_ADDR_NOTAVAIL, recv->flags);
	} else if (msg->ep.rx.cq) {
		entry.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
		keel_cq_write(msg->ep.rx.cq, &entry, FI_ADDR_NOTAVAIL);
	}
}

static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_msg *msg = keel_container_of(work, struct keel_msg, rx.work);
	const struct keel_msg_recv *recv;

	if (unlikely(wc->status || (wc->wc_flags & IBV_WC_WITH_IMM))) {
		handle_unusual(msg, wc);
		return;
	}
	recv = take_oldest(&msg->rx);
	keel_ep_finish_rx(&msg->ep,
			  &(struct fi_cq_tagged_entry){ .op_context = recv->context,
							.flags = FI_RECV | FI_MSG,
							.len = wc->byte_len },
			  FI_ADDR_NOTAVAIL, recv->flags);
}

int keel_msg_rx_init(struct keel_msg *msg)
{
	struct keel_msg_rx *rx = &msg->rx;
	size_t slots = keel_next_power_of_two(rx->depth);

	rx->work.done = handle_completion;
	rx->wr.wr_id = (uintptr_t)&rx->work;
	rx->wr.sg_list = rx->sge;
	rx->mask = slots - 1;
	rx->ring = calloc(slots, sizeof(*rx->ring));
	return rx->ring ? 0 : -FI_ENOMEM;
}

KEEL_INLINE bool has_room(const struct keel_msg_rx *rx)
{
	return rx->posted - rx->finished < rx->limit;
}

/* The caller has filled in the segments. */
KEEL_INLINE int post(struct keel_msg *msg, int segments, void *context, uint64_t flags)
{
	struct keel_msg_rx *rx = &msg->rx;
	struct ibv_recv_wr *refused;
	int ret;

	rx->wr.num_sge = segments;
	rx->ring[rx->posted & rx->mask] = (struct keel_msg_recv){ context, flags };
	ret = ibv_post_recv(msg->qp.verbs, &rx->wr, &refused);
	if (unlikely(ret))
		return -abs(ret);
	rx->posted++;
	return 0;
}

static int post_vector(struct keel_msg *msg, const struct fi_msg_tagged *message, uint64_t flags)
{
	struct keel_msg_rx *rx = &msg->rx;
	int segments;

	if (!has_room(rx) && rx->limit)
		keel_domain_progress(msg->ep.domain);
	if (!has_room(rx))
		return keel_msg_queue_error(msg, rx->limit);
	if (!keel_has_descriptors(message->msg_iov, message->desc, message->iov_count))
		return keel_refuse_unregistered();
	/* No message is longer, and the sum must fit the adapter's 32 bits. */
	segments = keel_point_at(rx->sge, message->msg_iov, message->desc, message->iov_count,
				 msg->max_msg_size);
	return post(msg, segments, message->context, flags);
}

ssize_t keel_msg_recv(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	struct keel_msg *msg = keel_msg_of(ep);
	ssize_t ret = keel_iov_check(message->msg_iov, message->iov_count, msg->iov_limit);

	if (ret < 0)
		return ret;
	keel_domain_enter(ep->domain);
	ret = post_vector(msg, message, flags);
	keel_domain_leave(ep->domain);
	return ret;
}

ssize_t keel_msg_recv_buffer(struct fid_ep *fid, void *buf, size_t len, void *desc,
			     fi_addr_t source, void *context)
{
	struct keel_msg *msg = keel_msg_of(keel_ep_of(fid));
	ssize_t ret;

	keel_domain_enter(msg->ep.domain);
	/* The comparison also turns away a length of 0. */
	if (unlikely(!desc || len - 1 >= msg->max_msg_size || !has_room(&msg->rx))) {
		keel_domain_leave(msg->ep.domain);
		return keel_recv(fid, buf, len, desc, source, context);
	}
	msg->rx.sge[0] = (struct ibv_sge){ (uintptr_t)buf, len, keel_desc_lkey(desc) };
	ret = post(msg, 1, context, msg->ep.rx.flags);
	keel_domain_leave(msg->ep.domain);
	return ret;
}
