/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/send.h"

#include <stdlib.h>

#include "core/mr.h"
#include "dgram/peer.h"
#include "dgram/queue.h"
#include "nic/cause.h"
#include "nic/datapath.h"
#include "util/iov.h"
#include "util/log.h"

struct send {
	struct keel_dgram_op op;
	struct keel_dgram *dgram;
	struct keel_dgram_peer *peer;
	size_t len; /* of the payload */
	struct ibv_send_wr wr;
	bool is_posted;
	int segments; /* in `sge`, with the first even if it is empty */
	/* The first is keel's own buffer: any headers, and behind them an injected payload. */
	struct ibv_sge sge[];
};

static struct send *first_send(const struct keel_list *list)
{
	return keel_container_of(list->next, struct send, op.node);
}

static void move_to(struct keel_list *list, struct send *send)
{
	struct keel_dgram *dgram = send->dgram;

	dgram->posted_count -= send->is_posted;
	send->is_posted = list == &dgram->tx.posted;
	dgram->posted_count += send->is_posted;
	keel_list_move(list, &send->op.node);
}

static void finish(struct send *send, int cause)
{
	struct keel_dgram *dgram = send->dgram;

	move_to(&dgram->tx.free, send);
	keel_ep_finish_tx(&dgram->ep, send->op.context, send->op.flags, cause);
}

static void fail_all(struct keel_list *sends, int cause)
{
	while (!keel_list_empty(sends))
		finish(first_send(sends), cause);
}

/*
 * A flushed send is posted again only if an earlier send is known to have caused the failure. rxe
 * flushes the faulty send too, and posting that again would halt the QP for ever.
 */
static void handle_failure(struct keel_dgram *dgram, struct send *send, enum ibv_wc_status status)
{
	/* The status may be that of any posted send. */
	if (keel_nic_has_quirk(&dgram->ep.worker->nic, KEEL_QUIRK_BLAMES_OLDEST) &&
	    send->op.node.next != &dgram->tx.posted)
		status = IBV_WC_WR_FLUSH_ERR;
	if (status == IBV_WC_WR_FLUSH_ERR && dgram->send_failed)
		move_to(&dgram->tx.ready, send);
	else
		finish(send, (int)status);
	dgram->send_failed |= status != IBV_WC_WR_FLUSH_ERR;
	keel_dgram_halt(dgram, (int)status);
}

/* Failed work always has a completion, so all earlier sends have succeeded. */
static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct send *send = keel_container_of(work, struct send, op.work);
	struct keel_dgram *dgram = send->dgram;

	while (first_send(&dgram->tx.posted) != send)
		finish(first_send(&dgram->tx.posted), KEEL_CAUSE_NONE);
	if (likely(!wc->status))
		finish(send, KEEL_CAUSE_NONE);
	else
		handle_failure(dgram, send, wc->status);
	if (unlikely(!keel_list_empty(&dgram->tx.ready)))
		keel_task_schedule(&dgram->doorbell, &dgram->ep.worker->poller);
}

int keel_dgram_tx_open(struct keel_dgram *dgram)
{
	return keel_dgram_queue_open(
		&dgram->ep.worker->nic, &dgram->tx,
		sizeof(struct send) + (1 + dgram->limits.tx_iov) * sizeof(struct ibv_sge),
		keel_frame_header_size(dgram->framing) + dgram->limits.inject, handle_completion);
}

bool keel_dgram_has_sends(struct keel_ep *ep, uint64_t *progress)
{
	struct keel_dgram_queue *queue = &keel_dgram_of(ep)->tx;
	uint32_t free_count = 0;
	struct send *send;

	keel_list_for_each(send, &queue->free, op.node)
		free_count++;
	return free_count < queue->depth;
}

static void write_headers(const struct keel_dgram *dgram, const struct send *send)
{
	size_t header_size = keel_frame_header_size(dgram->framing);
	char *header = keel_buffer_data(send->op.header);
	struct iovec payload[1 + KEEL_MOST_SGES];

	payload[0] = (struct iovec){ header + header_size, send->sge[0].length - header_size };
	for (int i = 1; i < send->segments; i++)
		payload[i] =
			(struct iovec){ (void *)(uintptr_t)send->sge[i].addr, send->sge[i].length };
	keel_frame_write(header, dgram->framing, &dgram->local.self, &send->peer->route.end,
			 dgram->csum == FI_KEEL_CSUM_SOFTWARE ? payload : NULL, send->segments,
			 send->len);
}

/* Done just before the post, because the peer's route may change while a send waits. */
static void build_wr(struct keel_dgram *dgram, struct send *send)
{
	size_t size = keel_frame_header_size(dgram->framing) + send->len;
	bool uses_own_buffer = send->sge[0].length;
	const struct keel_dgram_peer *peer = send->peer;
	struct ibv_send_wr *wr = &send->wr;

	if (dgram->csum)
		write_headers(dgram, send);
	wr->next = NULL;
	wr->sg_list = send->sge + !uses_own_buffer;
	wr->num_sge = send->segments - !uses_own_buffer;
	wr->send_flags = (size && size <= dgram->hw.qp.max_inline ? IBV_SEND_INLINE : 0) |
			 (dgram->csum == FI_KEEL_CSUM_ADAPTER ? IBV_SEND_IP_CSUM : 0);
	wr->wr.ud.ah = peer->route.ah;
	wr->wr.ud.remote_qpn = peer->route.qp_num;
	wr->wr.ud.remote_qkey = peer->route.qkey;
}

/* Returns the first ready send that has a route, or NULL. Those before it wait, or fail. */
static struct send *next_routed(struct keel_dgram *dgram)
{
	while (!keel_list_empty(&dgram->tx.ready)) {
		struct send *send = first_send(&dgram->tx.ready);
		struct keel_dgram_peer *peer = send->peer;

		if (unlikely(!peer->routed))
			keel_list_move(&peer->waiting, &send->op.node);
		else if (unlikely(send->len > peer->route.max_payload))
			finish(send, KEEL_CAUSE_PEER_MTU);
		else if (likely(peer->state != KEEL_ROUTE_STALE))
			return send;
		if (peer->state == KEEL_ROUTE_STALE)
			keel_dgram_peer_resolve(peer);
	}
	return NULL;
}

/* The work requests after the refused one were not posted either. */
static void handle_refusal(struct keel_dgram *dgram, struct ibv_send_wr *refused, int error)
{
	keel_warn(EP_DATA, "%s refused a datagram: %s", dgram->ep.worker->nic.caps.name,
		  fi_strerror(abs(error)));
	for (struct ibv_send_wr *wr = refused->next; wr; wr = wr->next)
		move_to(&dgram->tx.ready, keel_container_of(wr, struct send, wr));
	finish(keel_container_of(refused, struct send, wr), KEEL_CAUSE_DEVICE);
	keel_dgram_halt(dgram, KEEL_CAUSE_DEVICE);
}

static void ring_doorbell(struct keel_task *doorbell)
{
	struct keel_dgram *dgram = keel_container_of(doorbell, struct keel_dgram, doorbell);
	struct ibv_send_wr *first = NULL, **link = &first, *last = NULL;
	struct ibv_send_wr *bad_wr;
	struct send *send;
	int ret;

	while (dgram->hw.running && dgram->posted_count < dgram->window &&
	       (send = next_routed(dgram))) {
		build_wr(dgram, send);
		move_to(&dgram->tx.posted, send);
		last = *link = &send->wr;
		link = &last->next;
	}
	if (!last)
		return;
	/* Only a completion can tell a closing endpoint that its datagrams have been sent. */
	last->send_flags |= IBV_SEND_SIGNALED;
	ret = keel_dp_post_verbs(dgram->hw.qp.verbs, first, &bad_wr);
	if (unlikely(ret))
		handle_refusal(dgram, bad_wr, ret);
}

static void handle_route_done(struct keel_dgram_peer *peer, int cause)
{
	if (cause) {
		fail_all(&peer->waiting, cause);
		return;
	}
	keel_list_splice(peer->dgram->tx.ready.next, &peer->waiting);
	ring_doorbell(&peer->dgram->doorbell);
}

int keel_dgram_tx_init(struct keel_dgram *dgram)
{
	keel_task_init(&dgram->doorbell, ring_doorbell);
	return keel_dgram_peers_init(dgram, handle_route_done);
}

void keel_dgram_tx_resume(struct keel_dgram *dgram)
{
	/* These may have been sent, and a datagram is sent at most once. */
	fail_all(&dgram->tx.posted, IBV_WC_WR_FLUSH_ERR);
	dgram->send_failed = false;
	ring_doorbell(&dgram->doorbell);
}

void keel_dgram_tx_fail(struct keel_dgram *dgram, int cause)
{
	keel_task_cancel(&dgram->doorbell);
	fail_all(&dgram->tx.posted, cause);
	fail_all(&dgram->tx.ready, cause);
}

static int check_send(const struct keel_dgram *dgram, size_t len, bool copied, uint64_t flags)
{
	if (len > dgram->max_payload) {
		keel_warn(EP_DATA, "a datagram of %zu bytes cannot be sent: the most is %zu%s", len,
			  dgram->max_payload, dgram->csum ? ", with the checksums' headers" : "");
		return -FI_EMSGSIZE;
	}
	if ((flags & FI_REMOTE_CQ_DATA) && !dgram->transport->has_cq_data)
		return -FI_EOPNOTSUPP;
	if (copied && len > dgram->limits.inject)
		return flags & FI_INJECT ? -FI_EMSGSIZE : keel_refuse_unregistered();
	return 0;
}

static int accept_send(struct keel_dgram *dgram, const struct fi_msg_tagged *msg, size_t len,
		       uint64_t flags)
{
	bool copied = (flags & FI_INJECT) || !keel_has_descriptors(dgram->ep.domain, msg->msg_iov,
								   msg->desc, msg->iov_count);
	size_t header_size = keel_frame_header_size(dgram->framing);
	int ret = keel_dgram_queue_make_room(dgram->ep.worker, &dgram->tx);
	struct keel_dgram_peer *peer;
	struct send *send;

	if (!ret)
		ret = check_send(dgram, len, copied, flags);
	if (!ret)
		ret = keel_dgram_peer_lookup(dgram, msg->addr, &peer);
	if (ret)
		return ret;

	send = first_send(&dgram->tx.free);
	send->op.context = msg->context;
	send->op.flags = flags;
	send->dgram = dgram;
	send->peer = peer;
	send->len = len;
	send->sge[0] = send->op.header->sge;
	send->sge[0].length = header_size + (copied ? len : 0);
	send->segments = 1;
	if (copied)
		keel_iov_gather((char *)keel_buffer_data(send->op.header) + header_size,
				msg->msg_iov, msg->iov_count, 0, len);
	else
		send->segments +=
			keel_point_at(send->sge + 1, msg->msg_iov, msg->desc, msg->iov_count, len);
	send->wr.wr_id = (uintptr_t)&send->op.work;
	send->wr.opcode = flags & FI_REMOTE_CQ_DATA ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
	send->wr.imm_data = htobe32((uint32_t)msg->data);
	keel_list_move(&dgram->tx.ready, &send->op.node);
	return 0;
}

ssize_t keel_dgram_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct keel_dgram *dgram = keel_dgram_of(ep);
	ssize_t ret = keel_iov_check(msg->msg_iov, msg->iov_count, dgram->limits.tx_iov);

	if (ret < 0)
		return ret;
	keel_worker_lock(ep->worker);
	ret = accept_send(dgram, msg, ret, flags);
	if (!ret && (flags & FI_MORE))
		keel_task_schedule(&dgram->doorbell, &ep->worker->poller);
	else
		ring_doorbell(&dgram->doorbell);
	keel_worker_unlock(ep->worker);
	return ret;
}
