/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/srq.h"

#include <stdlib.h>

#include "core/mr.h"
#include "core/shared_rx.h"
#include "dgram/queue.h"
#include "dgram/recv.h"
#include "util/iov.h"
#include "util/log.h"

enum {
	LARGEST_MTU = 4096
};

struct srq {
	struct keel_ep ep;
	struct keel_dgram_rx rx;
};

static struct keel_dgram_rx *rx_of(struct keel_ep *ep)
{
	return &keel_container_of(ep, struct srq, ep)->rx;
}

static ssize_t recv_shared(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct fi_msg_tagged empty;

	return keel_dgram_rx_post(rx_of(ep), keel_empty_if_no_memory(msg, &empty), flags);
}

const struct keel_ep_class keel_dgram_srq_class = KEEL_SHARED_RX_CLASS(recv_shared);

int keel_dgram_srq_join(struct keel_dgram *dgram)
{
	struct keel_dgram_rx *rx = rx_of(dgram->ep.shared_rx);

	if (rx->header_room != dgram->rx.header_room) {
		keel_warn(EP_CTRL, "on a shared receive context, FI_KEEL_OPT_IP_CSUM must be as "
				   "FI_KEEL_IP_CSUM has it");
		return -FI_EINVAL;
	}
	dgram->shared_rx = rx;
	return 0;
}

static int close_srq(struct fid *fid)
{
	struct srq *srq = keel_container_of(fid, struct srq, ep.fid.fid);

	if (atomic_load(&srq->ep.sharers))
		return -FI_EBUSY;
	keel_worker_lock_slow(srq->ep.worker);
	keel_hw_srq_destroy(srq->rx.srq);
	if (srq->rx.cq)
		keel_poller_release(srq->rx.cq, srq->rx.queue.depth);
	keel_dgram_rx_close(&srq->rx);
	keel_ep_mark_closing(&srq->ep);
	keel_worker_unlock_slow(srq->ep.worker);
	keel_ep_destroy(&srq->ep);
	keel_hash_destroy(&srq->rx.endpoints);
	free(srq);
	return 0;
}

static int create_queues(struct keel_dgram_rx *rx)
{
	struct keel_worker *worker = rx->ep->worker;
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = rx->queue.depth,
						    .max_sge = rx->max_sge } };
	int ret;

	keel_worker_lock_slow(worker);
	rx->srq = keel_hw_srq_create_for_datagrams(&worker->nic, &attr);
	ret = rx->srq ? keel_poller_reserve_for_datagrams(&worker->poller, rx->queue.depth, &rx->cq)
		      : keel_errno();
	if (!ret)
		ret = keel_dgram_rx_open(rx);
	keel_worker_unlock_slow(worker);
	return ret;
}

static int choose_sizes(struct keel_dgram_rx *rx, const struct keel_domain *domain,
			const struct fi_rx_attr *attr)
{
	const struct ibv_device_attr *device = &domain->worker.nic.caps.attr;
	size_t header = keel_frame_header_size(domain->settings.ip_csum ? KEEL_FRAMING_IPOIB
									: KEEL_FRAMING_NONE);

	rx->header_room = sizeof(struct ibv_grh) + header;
	rx->max_payload = LARGEST_MTU - header;
	rx->iov_limit = keel_min(keel_max(attr->iov_limit, KEEL_IOV_LIMIT),
				 keel_dgram_most_segments(device->max_srq_sge));
	rx->max_sge = keel_min(rx->iov_limit + KEEL_DGRAM_OWN_SEGMENTS, device->max_srq_sge);
	return keel_choose_depth(&rx->queue.depth, attr->size, KEEL_DGRAM_DEFAULT_DEPTH,
				 keel_min(device->max_srq_wr, device->max_cqe));
}

int keel_dgram_srq_open(struct keel_domain *domain, const struct fi_rx_attr *attr,
			struct fid_ep **fid, void *context)
{
	static struct fi_ops fid_ops =
		KEEL_FID_OPS(close_srq, keel_shared_rx_bind, keel_shared_rx_control);
	static struct fi_ops_ep ep_ops =
		KEEL_EP_OPS(keel_no_cancel, keel_no_getopt, keel_no_setopt);
	struct srq *srq;
	int ret;

	if (!keel_dgram_srq_is_possible(&domain->worker.nic.caps))
		return -FI_ENOSYS;
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return -FI_ENOMEM;
	srq->ep.rx.supported = FI_COMPLETION;
	ret = choose_sizes(&srq->rx, domain, attr);
	if (!ret)
		ret = keel_shared_rx_init(&srq->ep, domain, attr, &keel_dgram_srq_class, &fid_ops,
					  context);
	if (ret) {
		free(srq);
		return ret;
	}
	srq->ep.fid.ops = &ep_ops;
	srq->ep.fid.tagged = &keel_no_tagged_ops;
	srq->rx.ep = &srq->ep;
	keel_dgram_queue_init(&srq->rx.queue);
	ret = keel_hash_init(&srq->rx.endpoints);
	if (!ret)
		ret = create_queues(&srq->rx);
	if (ret)
		close_srq(&srq->ep.fid.fid);
	else
		*fid = &srq->ep.fid;
	return ret;
}
