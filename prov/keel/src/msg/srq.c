/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/srq.h"

#include <stdlib.h>

#include "core/mr.h"
#include "core/shared_rx.h"
#include "msg/recv.h"
#include "util/log.h"
#include "util/pool.h"

struct srq {
	struct keel_ep ep;
	struct keel_hw_srq *hw;
	struct keel_hw_cq *hw_cq;   /* where all its receives complete */
	struct keel_hash endpoints; /* by QP number */
	struct keel_pool receives;  /* of struct receive */
	struct keel_list posted;
	uint32_t count, depth; /* receives that are posted, and the most */
	size_t iov_limit;
};

/* Not a ring: receives complete out of order when several QPs each fill one. */
struct receive {
	struct keel_list node; /* in `posted` */
	struct keel_work work;
	struct srq *srq;
	struct keel_msg_recv op;
	int segments;	      /* in `sge` */
	struct ibv_sge sge[]; /* the context's `iov_limit` */
};

static struct srq *srq_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct srq, ep);
}

static int post(struct receive *receive)
{
	struct ibv_recv_wr *refused, wr = { .wr_id = (uintptr_t)&receive->work,
					    .sg_list = receive->sge,
					    .num_sge = receive->segments };

	return -abs(keel_dp_post_srq_recv(receive->srq->hw, &wr, &refused));
}

static void release(struct receive *receive)
{
	keel_list_remove(&receive->node);
	receive->srq->count--;
	keel_pool_put(&receive->srq->receives, receive);
}

static void handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct receive *receive = keel_container_of(work, struct receive, work);
	struct keel_hash_node *node = keel_hash_find(&receive->srq->endpoints, wc->qp_num);
	struct keel_msg *msg = node ? keel_container_of(node, struct keel_msg, by_qp_num) : NULL;
	struct keel_msg_recv op = receive->op;

	/* The receive is shared, so it is posted again if its endpoint has closed or failed. */
	if ((!msg || keel_ep_is_closing(&msg->ep) || wc->status == IBV_WC_WR_FLUSH_ERR) &&
	    !post(receive))
		return;
	release(receive);
	if (msg)
		keel_msg_rx_finish(msg, op, wc);
}

static int accept_receive(struct srq *srq, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct receive *receive;
	int ret;

	if (srq->ep.worker->nic.failed)
		return -FI_ENODEV;
	if (srq->count == srq->depth)
		keel_worker_make_room(srq->ep.worker);
	if (srq->count == srq->depth)
		return -FI_EAGAIN;
	receive = keel_pool_get(&srq->receives);
	if (!receive)
		return -FI_ENOMEM;
	*receive = (struct receive){ .work.done = handle_completion,
				     .srq = srq,
				     .op = { msg->context, flags } };
	/* No message is longer, and the total length must fit the adapter's 32 bits. */
	receive->segments = keel_point_at(receive->sge, msg->msg_iov, msg->desc, msg->iov_count,
					  2 * KEEL_GIB - 1);
	receive->segments =
		keel_nic_pad_recv(&srq->ep.worker->nic, receive->sge, receive->segments);
	keel_list_append(&srq->posted, &receive->node);
	srq->count++;
	ret = post(receive);
	if (ret)
		release(receive);
	return ret;
}

static ssize_t recv_shared(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct fi_msg_tagged empty;
	ssize_t ret;

	msg = keel_empty_if_no_memory(msg, &empty);
	ret = keel_iov_check(msg->msg_iov, msg->iov_count, srq_of(ep)->iov_limit);
	if (ret < 0)
		return ret;
	if (!keel_has_descriptors(ep->domain, msg->msg_iov, msg->desc, msg->iov_count))
		return keel_refuse_unregistered();
	keel_worker_lock(ep->worker);
	ret = accept_receive(srq_of(ep), msg, flags);
	keel_worker_unlock(ep->worker);
	return ret;
}

int keel_srq_create_qp(struct keel_msg *msg, struct keel_qp_attr *attr,
		       const struct keel_qp_ops *ops)
{
	struct srq *srq = srq_of(msg->ep.shared_rx);
	int ret;

	attr->srq = srq->hw;
	attr->recv_cq = srq->hw_cq;
	ret = keel_qp_create(&msg->qp, attr, ops);
	if (!ret)
		keel_hash_insert(&srq->endpoints, &msg->by_qp_num, msg->qp.verbs->qp_num);
	return ret;
}

void keel_srq_leave(struct keel_msg *msg)
{
	struct receive *receive, *next;
	struct srq *srq;

	if (!msg->by_qp_num.key)
		return;
	srq = srq_of(msg->ep.shared_rx);
	keel_hash_remove(&srq->endpoints, &msg->by_qp_num);
	msg->by_qp_num.key = 0;
	if (!srq->ep.worker->nic.failed || srq->endpoints.count)
		return;
	/* A dead device flushes nothing. The context has no CQ, so the last endpoint reports. */
	keel_list_for_each_safe(receive, next, &srq->posted, node) {
		const struct keel_msg_recv op = receive->op;

		release(receive);
		keel_msg_rx_finish(msg, op, &(struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR });
	}
}

static int close_srq(struct fid *fid)
{
	struct srq *srq = keel_container_of(fid, struct srq, ep.fid.fid);

	if (atomic_load(&srq->ep.sharers))
		return -FI_EBUSY;
	keel_worker_lock_slow(srq->ep.worker);
	keel_hw_srq_destroy(srq->hw);
	if (srq->hw_cq)
		keel_poller_release(srq->hw_cq, srq->depth);
	keel_ep_mark_closing(&srq->ep);
	keel_worker_unlock_slow(srq->ep.worker);
	keel_ep_destroy(&srq->ep);
	keel_hash_destroy(&srq->endpoints);
	keel_pool_destroy(&srq->receives);
	free(srq);
	return 0;
}

static int create_queues(struct srq *srq)
{
	struct keel_worker *worker = srq->ep.worker;
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = srq->depth,
						    .max_sge = srq->iov_limit } };
	int ret;

	keel_worker_lock_slow(worker);
	srq->hw = keel_hw_srq_create(&worker->nic, &attr);
	ret = srq->hw ? keel_poller_reserve(&worker->poller, &worker->nic, srq->depth, &srq->hw_cq)
		      : keel_errno();
	keel_worker_unlock_slow(worker);
	return ret;
}

const struct keel_ep_class keel_srq_class = KEEL_SHARED_RX_CLASS(recv_shared);

int keel_srq_open(struct keel_domain *domain, const struct fi_rx_attr *attr, uint32_t depth,
		  struct fid_ep **fid, void *context)
{
	static struct fi_ops fid_ops =
		KEEL_FID_OPS(close_srq, keel_shared_rx_bind, keel_shared_rx_control);
	static struct fi_ops_ep ep_ops =
		KEEL_EP_OPS(keel_no_cancel, keel_no_getopt, keel_no_setopt);
	struct srq *srq = calloc(1, sizeof(*srq));
	int ret;

	if (!srq)
		return -FI_ENOMEM;
	srq->ep.rx.supported = FI_COMPLETION;
	ret = keel_shared_rx_init(&srq->ep, domain, attr, &keel_srq_class, &fid_ops, context);
	if (ret) {
		free(srq);
		return ret;
	}
	srq->ep.fid.ops = &ep_ops;
	srq->ep.fid.tagged = &keel_no_tagged_ops;
	srq->depth = depth;
	srq->iov_limit =
		keel_min(keel_min(domain->worker.nic.caps.attr.max_srq_sge, KEEL_MOST_SGES),
			 keel_max(attr->iov_limit, KEEL_IOV_LIMIT));
	keel_list_init(&srq->posted);
	keel_pool_init(&srq->receives,
		       sizeof(struct receive) + srq->iov_limit * sizeof(struct ibv_sge));
	ret = keel_hash_init(&srq->endpoints);
	if (!ret)
		ret = create_queues(srq);
	if (ret)
		close_srq(&srq->ep.fid.fid);
	else
		*fid = &srq->ep.fid;
	return ret;
}
