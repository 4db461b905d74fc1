/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/recv.h"

#include <stdlib.h>
#include <string.h>

#include "core/mr.h"
#include "dgram/queue.h"
#include "nic/cause.h"
#include "nic/datapath.h"
#include "util/clock.h"
#include "util/iov.h"
#include "util/log.h"

enum {
	SPILL_SLAB = 16,
	MOST_SEGMENTS = KEEL_MOST_SGES + KEEL_DGRAM_OWN_SEGMENTS,
};

struct sender {
	union keel_addr addr; /* has no family if the source is unknown */
	fi_addr_t handle;     /* or its user ID; FI_ADDR_NOTAVAIL if it has neither */
	bool is_in_av;
};

struct recv {
	struct keel_dgram_op op;
	struct keel_dgram_rx *rx;
	struct keel_dgram *dgram;  /* to which its datagram has come */
	size_t capacity;	   /* of the caller's buffers */
	struct keel_buffer *spill; /* or NULL */
	struct ibv_recv_wr wr;
	struct ibv_sge sge[];
};

static struct recv *first_recv(const struct keel_list *list)
{
	return keel_container_of(list->next, struct recv, op.node);
}

static void release(struct recv *recv)
{
	if (recv->spill)
		keel_buffers_put(&recv->rx->spill, recv->spill);
	keel_list_move(&recv->rx->queue.free, &recv->op.node);
}

static void fail(struct recv *recv, struct keel_ep *ep, int cause)
{
	const struct fi_cq_tagged_entry entry = { .op_context = recv->op.context,
						  .flags = FI_RECV | FI_MSG };

	keel_ep_fail_rx(ep, &entry, 0, cause);
	release(recv);
}

void keel_dgram_rx_fail(struct keel_dgram_rx *rx, struct keel_ep *ep, int cause)
{
	keel_list_splice(&rx->queue.posted, &rx->queue.ready);
	while (!keel_list_empty(&rx->queue.posted))
		fail(first_recv(&rx->queue.posted), ep, cause);
}

static void post_ready(struct keel_dgram_rx *rx)
{
	struct keel_hw_srq *srq = rx->srq;

	while ((srq || keel_dgram_of(rx->ep)->hw.running) && !keel_list_empty(&rx->queue.ready)) {
		struct recv *recv = first_recv(&rx->queue.ready);
		struct ibv_recv_wr *refused;
		int ret = srq ? keel_dp_post_srq_recv(srq, &recv->wr, &refused)
			      : keel_dp_post_recv(&keel_dgram_of(rx->ep)->hw.qp, &recv->wr);

		if (likely(!ret)) {
			keel_list_move(&rx->queue.posted, &recv->op.node);
			continue;
		}
		keel_warn(EP_DATA, "%s refused a receive: %s", rx->ep->worker->nic.caps.name,
			  fi_strerror(abs(ret)));
		fail(recv, rx->ep, KEEL_CAUSE_DEVICE);
	}
}

void keel_dgram_rx_resume(struct keel_dgram_rx *rx)
{
	keel_list_splice(&rx->queue.ready, &rx->queue.posted);
	post_ready(rx);
}

static void post(struct recv *recv)
{
	keel_list_move(&recv->rx->queue.ready, &recv->op.node);
	post_ready(recv->rx);
}

/* Moves a payload that IP options have displaced. No other payload is copied. */
static void close_gap(const struct iovec *iov, size_t count, size_t to,
		      const struct keel_frame *frame)
{
	char piece[256];

	for (size_t done = 0; done < frame->len; done += sizeof(piece)) {
		size_t len = keel_min(sizeof(piece), frame->len - done);

		keel_iov_gather(piece, iov, count, frame->offset + done, len);
		keel_iov_scatter(iov, count, to + done, piece, len);
	}
}

static struct keel_frame read_frame(const struct recv *recv, const struct ibv_wc *wc)
{
	const struct keel_dgram *dgram = recv->dgram;
	bool verified = dgram->csum == FI_KEEL_CSUM_ADAPTER && (wc->wc_flags & IBV_WC_IP_CSUM_OK);
	size_t skip = dgram->transport->grh_size, count = recv->wr.num_sge;
	struct iovec iov[MOST_SEGMENTS];
	struct keel_frame frame;

	iov[0] = (struct iovec){ (char *)(uintptr_t)recv->sge->addr + skip,
				 recv->sge->length - skip };
	for (size_t i = 1; i < count; i++)
		iov[i] =
			(struct iovec){ (void *)(uintptr_t)recv->sge[i].addr, recv->sge[i].length };
	frame = keel_frame_read(dgram->framing, &dgram->local.self, iov, count,
				wc->byte_len - dgram->transport->grh_size, verified);
	if (frame.has_options)
		close_gap(iov, count, keel_frame_header_size(dgram->framing), &frame);
	return frame;
}

/* Looks the source up only if a CQ entry or an event needs it. */
static struct sender identify(const struct recv *recv, const struct ibv_wc *wc,
			      const struct keel_frame *frame, bool for_event)
{
	struct sender sender = { .handle = FI_ADDR_NOTAVAIL };
	struct keel_dgram *dgram = recv->dgram;

	if ((for_event || (dgram->ep.caps & (FI_SOURCE | FI_SOURCE_ERR))) &&
	    dgram->transport->find_sender(dgram, wc, keel_buffer_data(recv->op.header), frame,
					  &sender.addr)) {
		struct keel_name name = keel_addr_name(&sender.addr);

		sender.is_in_av = keel_av_find_source(dgram->ep.av, &name, &sender.handle);
	}
	return sender;
}

/* With FI_SOURCE_ERR, data from a source that is not in the AV completes as an error. */
static bool report_unknown_source(struct keel_ep *ep, const struct fi_cq_tagged_entry *entry,
				  const struct sender *sender)
{
	union keel_addr *source;

	if (likely(!(ep->caps & FI_SOURCE_ERR)) || sender->is_in_av || !sender->addr.sa.sa_family ||
	    !ep->rx.cq || !(source = malloc(sizeof(*source))))
		return false;
	*source = sender->addr;
	keel_cntr_count(ep->recv_cntr);
	keel_cq_queue(ep->rx.cq,
		      &(struct keel_completion){ *entry, .cause = KEEL_CAUSE_UNKNOWN_SOURCE,
						 .unknown_src = source });
	return true;
}

static void deliver(struct recv *recv, const struct ibv_wc *wc, size_t len,
		    const struct sender *sender, int cause)
{
	bool has_data = wc->wc_flags & IBV_WC_WITH_IMM;
	struct keel_ep *ep = &recv->dgram->ep;
	const struct fi_cq_tagged_entry entry = {
		.op_context = recv->op.context,
		.flags = FI_RECV | FI_MSG | (has_data ? FI_REMOTE_CQ_DATA : 0),
		.len = keel_min(len, recv->capacity),
		.data = has_data ? be32toh(wc->imm_data) : 0,
	};

	if (unlikely(cause || len > recv->capacity))
		keel_ep_fail_rx(ep, &entry, len - entry.len, cause ? cause : KEEL_CAUSE_TRUNCATED);
	else if (!report_unknown_source(ep, &entry, sender))
		keel_ep_finish_rx(ep, &entry, sender->handle, recv->op.flags);
	release(recv);
}

/* Returns the enum keel_cause with which the receive fails, or 0. */
static int count_frame(struct keel_dgram *dgram, const struct keel_frame *frame)
{
	struct fi_keel_dgram_totals *totals = &dgram->totals;
	int cause;

	if (unlikely(frame->status != KEEL_FRAME_CHECKED)) {
		totals->truncated += frame->status == KEEL_FRAME_TRUNCATED;
		totals->fragments += frame->status == KEEL_FRAME_FRAGMENT;
		totals->foreign += frame->status == KEEL_FRAME_FOREIGN;
		return KEEL_CAUSE_NONE;
	}
	totals->wrong_length += frame->wrong_length;
	totals->ip_options += frame->has_options;
	switch (frame->verdict) {
	case FI_KEEL_VERIFIED_BY_ADAPTER:
		totals->verified_by_adapter++;
		return KEEL_CAUSE_NONE;
	case FI_KEEL_VERIFIED_IN_SOFTWARE:
		totals->verified_in_software++;
		return KEEL_CAUSE_NONE;
	case FI_KEEL_NO_SUM_SENT:
		totals->no_sum_sent++;
		return KEEL_CAUSE_NONE;
	case FI_KEEL_BAD_IP_HEADER:
		totals->bad_ip_header++;
		cause = KEEL_CAUSE_BAD_IP_HEADER;
		break;
	default:
		totals->bad_udp_sum++;
		cause = KEEL_CAUSE_BAD_UDP_SUM;
	}
	if (totals->bad_ip_header + totals->bad_udp_sum == 1)
		keel_warn(EP_DATA, "%s: %s; later ones are only counted, in FI_KEEL_DGRAM_TOTALS",
			  keel_addr_text(&dgram->local.addr).text, keel_cause_text(cause));
	return cause;
}

static void post_event(struct keel_dgram *dgram, const struct keel_frame *frame,
		       const struct sender *sender, void *context, uint32_t event)
{
	struct fi_keel_csum_entry entry = {
		.head = { .eq = { .fid = &dgram->ep.fid.fid, .context = context },
			  .size = sizeof(entry),
			  .time = keel_wall_clock() },
		.verdict = frame->verdict,
		.len = frame->len,
		.source = sender->handle,
	};

	memcpy(&entry.source_addr, &sender->addr, sizeof(sender->addr));
	keel_eq_notify(dgram->ep.eq, event, &entry.head);
}

static void take_checksummed(struct recv *recv, const struct ibv_wc *wc)
{
	struct keel_frame frame = read_frame(recv, wc);
	struct keel_dgram *dgram = recv->dgram;
	int cause = count_frame(dgram, &frame);
	uint32_t event = cause ? FI_KEEL_CSUM_FAILED : FI_KEEL_CSUM_PASSED;
	bool subscribed = dgram->subscription && keel_subscription_has(dgram->subscription, event);
	struct sender sender;

	if (frame.status != KEEL_FRAME_CHECKED) {
		post(recv);
		return;
	}
	sender = identify(recv, wc, &frame, subscribed);
	if (subscribed)
		post_event(dgram, &frame, &sender, recv->op.context, event);
	deliver(recv, wc, frame.len, &sender, cause);
}

static void take_plain(struct recv *recv, const struct ibv_wc *wc)
{
	struct sender sender = identify(recv, wc, NULL, false);

	deliver(recv, wc, wc->byte_len - recv->dgram->transport->grh_size, &sender,
		KEEL_CAUSE_NONE);
}

/* NULL if the endpoint of a shared receive has closed. */
static struct keel_dgram *find_receiver(const struct keel_dgram_rx *rx, const struct ibv_wc *wc)
{
	struct keel_hash_node *node;
	struct keel_dgram *dgram;

	if (!rx->srq)
		return keel_dgram_of(rx->ep);
	node = keel_hash_find(&rx->endpoints, wc->qp_num);
	dgram = node ? keel_container_of(node, struct keel_dgram, by_qp_num) : NULL;
	return dgram && !keel_ep_is_closing(&dgram->ep) ? dgram : NULL;
}

static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct recv *recv = keel_container_of(work, struct recv, op.work);
	struct keel_dgram *dgram = find_receiver(recv->rx, wc);

	recv->dgram = dgram;
	if (likely(dgram && !wc->status)) {
		(dgram->csum ? take_checksummed : take_plain)(recv, wc);
		return;
	}
	if (dgram)
		keel_dgram_halt(dgram, (int)wc->status);
	if (!dgram || wc->status == IBV_WC_WR_FLUSH_ERR)
		post(recv);
	else
		fail(recv, &dgram->ep, (int)wc->status);
}

int keel_dgram_rx_open(struct keel_dgram_rx *rx)
{
	struct keel_nic *nic = &rx->ep->worker->nic;

	keel_buffers_init(&rx->spill, nic, rx->max_payload);
	return keel_dgram_queue_open(nic, &rx->queue,
				     sizeof(struct recv) + rx->max_sge * sizeof(struct ibv_sge),
				     rx->header_room, handle_completion);
}

void keel_dgram_rx_close(struct keel_dgram_rx *rx)
{
	keel_dgram_queue_close(&rx->queue);
	keel_buffers_destroy(&rx->spill);
}

/* With no spill buffer, a long datagram still fails only its receive, but halts the QP. */
static struct keel_buffer *take_spill(struct keel_dgram_rx *rx, const struct recv *recv)
{
	struct keel_buffers *spill = &rx->spill;

	if (recv->capacity == rx->max_payload || recv->wr.num_sge == (int)rx->max_sge)
		return NULL;
	if (!spill->free && !spill->shortage_logged)
		keel_buffers_grow(spill, SPILL_SLAB);
	return keel_buffers_get(spill);
}

static int accept_recv(struct keel_dgram_rx *rx, const struct fi_msg_tagged *msg, size_t len,
		       uint64_t flags)
{
	int ret = keel_dgram_queue_make_room(rx->ep->worker, &rx->queue);
	struct recv *recv;

	if (ret)
		return ret;
	if (!keel_has_descriptors(rx->ep->domain, msg->msg_iov, msg->desc, msg->iov_count))
		return keel_refuse_unregistered();
	recv = first_recv(&rx->queue.free);
	recv->rx = rx;
	recv->op.context = msg->context;
	recv->op.flags = flags;
	recv->capacity = keel_min(len, rx->max_payload);
	recv->sge[0] = recv->op.header->sge;
	recv->sge[0].length = rx->header_room;
	recv->wr = (struct ibv_recv_wr){
		.wr_id = (uintptr_t)&recv->op.work,
		.sg_list = recv->sge,
		.num_sge = 1 + keel_point_at(recv->sge + 1, msg->msg_iov, msg->desc, msg->iov_count,
					     recv->capacity),
	};
	recv->spill = take_spill(rx, recv);
	if (recv->spill)
		recv->sge[recv->wr.num_sge++] = recv->spill->sge;
	post(recv);
	return 0;
}

ssize_t keel_dgram_rx_post(struct keel_dgram_rx *rx, const struct fi_msg_tagged *msg,
			   uint64_t flags)
{
	ssize_t ret = keel_iov_check(msg->msg_iov, msg->iov_count, rx->iov_limit);

	if (ret < 0)
		return ret;
	keel_worker_lock(rx->ep->worker);
	ret = accept_recv(rx, msg, ret, flags);
	keel_worker_unlock(rx->ep->worker);
	return ret;
}
