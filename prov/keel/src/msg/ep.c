/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/ep.h"

#include <stdlib.h>

#include "core/calls.h"
#include "core/deferred.h"
#include "core/ep_control.h"
#include "core/hints.h"
#include "core/linger.h"
#include "core/unsupported.h"
#include "msg/listener.h"
#include "msg/recv.h"
#include "msg/send.h"
#include "msg/send_queue.h"
#include "msg/srq.h"
#include "util/lines.h"
#include "util/log.h"

#define TX_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | KEEL_MSG_REMOTE_LEVELS)

/* The orders that RC keeps. A write or a send may pass a read. */
#define ORDERS                                                                                     \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW | FI_ORDER_WAS | FI_ORDER_SAW | \
	 FI_ORDER_SAS | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW)
/* FI_ORDER_STRICT, which libfabric 2 deprecates. */
#define COMPLETES_IN_ORDER 0x1ffULL

enum {
	DEFAULT_DEPTH = 256,
	/* Devices report depths that they grant only to the smallest work requests. */
	LARGEST_WINDOW = 4096,
	/* With the QP's drain work request. */
	SPARE_SENDS = KEEL_MSG_SPARE_SLOTS + 1,
};

/* Where completions do not prove arrival, an empty read may have to follow each operation. */
static size_t slots_per_send(const struct keel_nic_caps *caps)
{
	return caps->quirks & KEEL_QUIRK_NO_REMOTE_ACK ? 2 : 1;
}

/* Half of a CQ is for each direction. */
static size_t largest_hw_depth(const struct keel_nic_caps *caps)
{
	return keel_min(caps->attr.max_qp_wr, (caps->attr.max_cqe - SPARE_SENDS) / 2);
}

static size_t largest_window(const struct keel_nic_caps *caps, size_t segments)
{
	return keel_min(largest_hw_depth(caps) - SPARE_SENDS,
			LARGEST_WINDOW * KEEL_IOV_LIMIT / keel_max(segments, KEEL_IOV_LIMIT));
}

/* One limit has to hold for every call that transmits. Some drivers leave max_sge_rd at 0. */
static struct keel_call_limits most_per_call(const struct keel_nic_caps *caps)
{
	size_t segments = keel_min(caps->attr.max_sge, KEEL_MOST_SGES);

	return (struct keel_call_limits){
		.tx_iov = caps->attr.max_sge_rd ? keel_min(segments, caps->attr.max_sge_rd)
						: segments,
		.rx_iov = segments,
		.inject = KEEL_MSG_LARGEST_INJECT,
	};
}

static void describe(struct fi_info *info, const struct keel_port_addr *port_addr)
{
	const struct keel_nic_caps *caps = &port_addr->caps;
	size_t max_msg_size = keel_min(port_addr->port_attr.max_msg_sz, caps->max_region);
	bool has_data = !(caps->quirks & KEEL_QUIRK_NO_SEND_IMM);
	bool has_atomics = !(caps->quirks & KEEL_QUIRK_NO_ATOMICS);
	uint64_t orders = ORDERS | (has_atomics ? KEEL_ATOMIC_ORDERS : 0);

	info->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ |
		     FI_REMOTE_WRITE | FI_FENCE | (has_atomics ? FI_ATOMIC : 0);
	info->mode = has_data ? FI_RX_CQ_DATA : 0;
	info->tx_attr->op_flags = TX_FLAGS;
	info->tx_attr->msg_order = orders;
	info->tx_attr->comp_order = COMPLETES_IN_ORDER;
	info->tx_attr->inject_size = most_per_call(caps).inject;
	info->tx_attr->size = caps->attr.max_qp_wr;
	info->tx_attr->iov_limit = most_per_call(caps).tx_iov;
	info->tx_attr->rma_iov_limit = KEEL_IOV_LIMIT;
	info->rx_attr->op_flags = FI_COMPLETION;
	info->rx_attr->msg_order = orders;
	info->rx_attr->comp_order = COMPLETES_IN_ORDER;
	info->rx_attr->size = largest_hw_depth(caps);
	info->rx_attr->iov_limit = most_per_call(caps).rx_iov;
	info->ep_attr->protocol = caps->iwarp ? FI_PROTO_IWARP : FI_PROTO_RDMA_CM_IB_RC;
	info->ep_attr->protocol_version = KEEL_PROTOCOL_VERSION;
	info->ep_attr->max_msg_size = max_msg_size;
	info->ep_attr->max_order_raw_size = max_msg_size;
	info->ep_attr->max_order_war_size = has_atomics ? sizeof(uint64_t) : 0;
	info->ep_attr->max_order_waw_size = max_msg_size;
	info->domain_attr->mr_mode |= FI_MR_LOCAL;
	info->domain_attr->cq_data_size = has_data ? sizeof(uint32_t) : 0;
	info->domain_attr->max_err_data = KEEL_PRIVATE_DATA_SIZE;
	if (!(caps->quirks & KEEL_QUIRK_NO_SRQ))
		info->domain_attr->max_ep_srx_ctx = info->domain_attr->ep_cnt;
	if (caps->quirks & KEEL_QUIRK_NO_RNR)
		info->domain_attr->resource_mgmt = FI_RM_DISABLED;
}

static size_t cq_entries(const struct keel_msg *msg)
{
	return msg->tx.window + (msg->ep.shared_rx ? 0 : msg->rx.depth) + SPARE_SENDS;
}

static struct keel_msg *msg_of_qp(struct keel_qp *qp)
{
	return keel_container_of(qp, struct keel_msg, qp);
}

static void handle_broken(struct keel_qp *qp, int cause)
{
	keel_connection_fail(&msg_of_qp(qp)->connection, cause);
}

/* A QP that was never connected, or a dead device, flushes nothing. */
static void handle_retired(struct keel_qp *qp)
{
	keel_msg_tx_cancel(msg_of_qp(qp));
	keel_msg_rx_cancel(msg_of_qp(qp));
	keel_srq_leave(msg_of_qp(qp));
}

static void stop(struct keel_ep *ep)
{
	struct keel_msg *msg = keel_msg_of(ep);

	keel_msg_tx_stop(msg);
	msg->rx.limit = 0;
	if (msg->qp.verbs)
		keel_qp_retire(&msg->qp);
}

static int enable(struct keel_ep *ep)
{
	static const struct keel_qp_ops qp_ops = { .broken = handle_broken,
						   .retired = handle_retired };
	struct keel_msg *msg = keel_msg_of(ep);
	struct keel_worker *worker = ep->worker;
	struct keel_qp_attr attr = {
		.type = IBV_QPT_RC,
		.send_depth = msg->tx.window + SPARE_SENDS - 1,
		.recv_depth = msg->rx.depth,
		.max_sge = msg->limits.tx_iov,
		.max_recv_sge = msg->limits.rx_iov,
		.inline_size = worker->domain->settings.inline_size,
	};
	int ret = keel_connection_check(&msg->connection);

	if (ret)
		return ret;
	attr.port = msg->connection.cm_id->port;
	/* For the peer's FI_DELIVERY_COMPLETE writes. */
	if ((ep->caps & FI_RMA) && keel_nic_open_scratch(&worker->nic))
		return -FI_ENOMEM;
	ret = keel_nic_max_message(&worker->nic, attr.port, &msg->max_msg_size);
	if (!ret && !msg->hw_cq)
		ret = keel_poller_reserve(&worker->poller, &worker->nic, cq_entries(msg),
					  &msg->hw_cq);
	if (ret)
		return ret;
	attr.cq = msg->hw_cq;
	ret = ep->shared_rx ? keel_srq_create_qp(msg, &attr, &qp_ops)
			    : keel_qp_create(&msg->qp, &attr, &qp_ops);
	if (!ret && !ep->shared_rx)
		msg->rx.limit = msg->rx.depth;
	return ret;
}

static int close_ep(struct fid *fid)
{
	struct keel_msg *msg = keel_container_of(fid, struct keel_msg, ep.fid.fid);
	struct keel_worker *worker = msg->ep.worker;
	int ret;

	if (atomic_load(&msg->ep.sharers))
		return -FI_EBUSY;
	keel_worker_lock_slow(worker);
	keel_deferred_forget(&msg->ep);
	keel_ep_mark_closing(&msg->ep);
	ret = keel_linger_result(&msg->connection.local, keel_connection_hang_up(&msg->connection));
	keel_qp_destroy(&msg->qp);
	keel_srq_leave(msg);
	keel_msg_tx_destroy(msg);
	if (msg->hw_cq)
		keel_poller_release(msg->hw_cq, cq_entries(msg));
	keel_worker_unlock_slow(worker);

	keel_ep_destroy(&msg->ep);
	free(msg->rx.ring);
	free(msg);
	return ret;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_ep, keel_ep_bind, keel_ep_control);
/* A work request cannot be taken back from the adapter. */
static struct fi_ops_ep ep_ops =
	KEEL_EP_OPS(keel_no_cancel, keel_connection_get_option, keel_no_setopt);

static struct fi_ops_msg msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = keel_msg_recv_buffer,
	.recvv = keel_recvv,
	.recvmsg = keel_recvmsg,
	.send = keel_msg_send_buffer,
	.sendv = keel_sendv,
	.sendmsg = keel_sendmsg,
	.inject = keel_msg_inject,
	.senddata = keel_senddata,
	.injectdata = keel_injectdata,
};

static const struct keel_ep_class class = {
	.send = keel_msg_send,
	.recv = keel_msg_recv,
	.rma = keel_msg_rma,
	.atomic_count = keel_msg_atomic_count,
	.atomic = keel_msg_atomic,
	.enable = enable,
	.lose_device = keel_connection_lose_device,
	.shared_rx = &keel_srq_class,
};

static const struct keel_connection_ops connection_ops = {
	.service = KEEL_SERVICE_MSG,
	.start = keel_msg_tx_start,
	.linger = keel_msg_tx_linger,
	.stop = stop,
};

static int check_keys(const struct keel_domain *domain, const struct fi_info *info)
{
	if (!(info->caps & (FI_RMA | FI_ATOMIC)) || !keel_keys_need_translation(&domain->keys))
		return 0;
	keel_warn(EP_CTRL,
		  "RMA on this endpoint needs a domain with FI_MR_PROV_KEY and FI_MR_VIRT_ADDR");
	return -FI_EINVAL;
}

static int open_ep(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		   void *context)
{
	const struct keel_nic_caps *caps = &domain->worker.nic.caps;
	struct keel_msg *msg = keel_calloc_lines(sizeof(*msg));
	uint32_t tx_depth, rx_depth;
	int ret;

	if (!msg)
		return -FI_ENOMEM;
	msg->ep.tx.supported = TX_FLAGS | FI_MORE | FI_FENCE | FI_REMOTE_CQ_DATA;
	msg->ep.rx.supported = FI_COMPLETION;
	ret = keel_choose_depth(&tx_depth, info->tx_attr ? info->tx_attr->size : 0, DEFAULT_DEPTH,
				caps->attr.max_qp_wr);
	if (!ret)
		ret = keel_choose_depth(&rx_depth, info->rx_attr ? info->rx_attr->size : 0,
					DEFAULT_DEPTH, largest_hw_depth(caps));
	if (!ret)
		ret = keel_choose_call_limits(&msg->limits, info, KEEL_MSG_INJECT_SIZE,
					      most_per_call(caps));
	if (!ret)
		ret = check_keys(domain, info);
	if (!ret)
		ret = keel_ep_init(&msg->ep, domain, info, &class, &fid_ops, context);
	if (ret) {
		free(msg);
		return ret;
	}
	msg->ep.fid.ops = &ep_ops;
	keel_connection_init(&msg->connection, &msg->ep, &msg->qp, &connection_ops);
	msg->ep.fid.msg = &msg_ops;
	msg->ep.fid.tagged = &keel_no_tagged_ops;
	tx_depth *= slots_per_send(caps);
	ret = keel_msg_tx_init(msg, tx_depth,
			       keel_min(tx_depth, largest_window(caps, msg->limits.tx_iov)));
	if (!ret)
		ret = keel_msg_rx_init(msg, rx_depth);
	if (!ret)
		ret = keel_connection_find(&msg->connection, info);
	if (ret)
		close_ep(&msg->ep.fid.fid);
	else
		*fid = &msg->ep.fid;
	return ret;
}

static int open_pep(struct keel_fabric *fabric, const struct fi_info *info, struct fid_pep **pep,
		    void *context)
{
	return keel_listener_open(fabric, KEEL_SERVICE_MSG, info, pep, context);
}

static int open_srx(struct keel_domain *domain, const struct fi_rx_attr *attr, struct fid_ep **fid,
		    void *context)
{
	const struct keel_nic_caps *caps = &domain->worker.nic.caps;
	uint32_t depth;
	int ret = keel_nic_has_quirk(&domain->worker.nic, KEEL_QUIRK_NO_SRQ)
			  ? -FI_ENOSYS
			  : keel_choose_depth(
				    &depth, attr->size, DEFAULT_DEPTH,
				    keel_min(largest_hw_depth(caps), caps->attr.max_srq_wr));

	return ret ? ret : keel_srq_open(domain, attr, depth, fid, context);
}

const struct keel_kind keel_msg_kind = {
	.type = FI_EP_MSG,
	.default_tx_size = DEFAULT_DEPTH,
	.default_rx_size = DEFAULT_DEPTH,
	.default_inject_size = KEEL_MSG_INJECT_SIZE,
	.describe = describe,
	.atomic_count = keel_msg_atomic_count,
	.open_ep = open_ep,
	.open_pep = open_pep,
	.open_srx = open_srx,
};
