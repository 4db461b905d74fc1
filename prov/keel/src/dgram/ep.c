/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/ep.h"

#include <stdlib.h>
#include <string.h>

#include "core/calls.h"
#include "core/ep_control.h"
#include "core/linger.h"
#include "core/unsupported.h"
#include "dgram/peer.h"
#include "dgram/queue.h"
#include "dgram/recv.h"
#include "dgram/send.h"
#include "dgram/srq.h"
#include "nic/cause.h"
#include "util/clock.h"
#include "util/iov.h"
#include "util/lines.h"
#include "util/log.h"

/* Nothing is acknowledged, so a datagram is transmitted when it has left. */
#define TX_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)
#define LINGER_LIMIT KEEL_SECOND

enum {
	/* Devices report depths that they grant only to the smallest work requests. */
	LARGEST_WINDOW = 4096,
};

/* Half of a CQ is for each direction. */
static size_t largest_hw_depth(const struct keel_nic_caps *caps)
{
	return keel_min(caps->attr.max_qp_wr, caps->attr.max_cqe / 2);
}

static size_t largest_window(const struct keel_nic_caps *caps, size_t segments)
{
	return keel_min(largest_hw_depth(caps) - 1,
			LARGEST_WINDOW * KEEL_IOV_LIMIT / keel_max(segments, KEEL_IOV_LIMIT));
}

static struct keel_call_limits most_per_call(const struct keel_nic_caps *caps)
{
	size_t segments = keel_dgram_most_segments(caps->attr.max_sge);

	return (struct keel_call_limits){ segments, segments, KEEL_DGRAM_LARGEST_INJECT };
}

void keel_dgram_describe(struct fi_info *info, const struct keel_port_addr *port_addr,
			 size_t max_payload)
{
	info->caps = FI_MSG | FI_SEND | FI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID;
	info->tx_attr->op_flags = TX_FLAGS;
	info->tx_attr->inject_size = keel_min(KEEL_DGRAM_LARGEST_INJECT, max_payload);
	info->tx_attr->size = port_addr->caps.attr.max_qp_wr;
	info->tx_attr->iov_limit = most_per_call(&port_addr->caps).tx_iov;
	info->rx_attr->op_flags = FI_COMPLETION;
	info->rx_attr->size = largest_hw_depth(&port_addr->caps);
	info->rx_attr->iov_limit = most_per_call(&port_addr->caps).rx_iov;
	info->ep_attr->max_msg_size = max_payload;
	info->domain_attr->mr_mode |= FI_MR_LOCAL;
	info->domain_attr->max_err_data = keel_family_size(port_addr->addr.sa.sa_family);
}

static struct keel_dgram *dgram_of_fid(struct fid *fid)
{
	return keel_container_of(fid, struct keel_dgram, ep.fid.fid);
}

/* Called whenever `local` or `csum_wanted` changes. */
static void choose_framing(struct keel_dgram *dgram)
{
	enum fi_keel_csum csum =
		dgram->local.can_offload ? FI_KEEL_CSUM_ADAPTER : FI_KEEL_CSUM_SOFTWARE;

	dgram->csum = dgram->csum_wanted ? csum : FI_KEEL_CSUM_OFF;
	dgram->framing = dgram->csum_wanted ? dgram->transport->framing : KEEL_FRAMING_NONE;
	dgram->max_payload = dgram->local.mtu - keel_frame_header_size(dgram->framing);
	dgram->rx.max_payload = dgram->max_payload;
	dgram->rx.header_room = dgram->transport->grh_size + keel_frame_header_size(dgram->framing);
}

static void resume(struct keel_dgram *dgram)
{
	keel_dgram_rx_resume(&dgram->rx);
	keel_dgram_tx_resume(dgram);
}

static void close_queues(struct keel_dgram *dgram)
{
	keel_dgram_queue_close(&dgram->tx);
	keel_dgram_rx_close(&dgram->rx);
}

static int enable(struct keel_ep *ep)
{
	struct keel_dgram *dgram = keel_dgram_of(ep);
	int ret = keel_ep_check_av(ep, &dgram->local.addr);

	if (!ret)
		ret = dgram->transport->prepare(dgram);
	if (ret)
		return ret;
	dgram->subscription = ep->eq ? keel_eq_subscription(ep->eq) : NULL;
	ret = keel_dgram_tx_open(dgram);
	if (!ret)
		ret = ep->shared_rx ? keel_dgram_srq_join(dgram) : keel_dgram_rx_open(&dgram->rx);
	if (!ret)
		ret = keel_dgram_create_qp(dgram);
	if (!ret)
		ret = dgram->transport->start(dgram);
	if (ret) {
		keel_dgram_destroy_qp(dgram);
		close_queues(dgram);
		return ret;
	}
	return 0;
}

static void end_all_work(struct keel_dgram *dgram, int cause)
{
	dgram->transport->stop(dgram);
	keel_dgram_destroy_qp(dgram);
	keel_dgram_tx_fail(dgram, cause);
	keel_dgram_peers_cancel(dgram, cause);
	keel_dgram_rx_fail(&dgram->rx, &dgram->ep, cause);
}

static void lose_device(struct keel_ep *ep)
{
	struct keel_dgram *dgram = keel_dgram_of(ep);

	end_all_work(dgram, KEEL_CAUSE_DEVICE_GONE);
	/* A dead device flushes nothing. The context may have no CQ, so its last endpoint reports.
	 */
	if (dgram->shared_rx && !dgram->shared_rx->endpoints.count)
		keel_dgram_rx_fail(dgram->shared_rx, ep, KEEL_CAUSE_DEVICE_GONE);
}

static void gids_moved(struct keel_ep *ep)
{
	if (!ep->worker->nic.failed)
		keel_dgram_of(ep)->transport->gids_moved(keel_dgram_of(ep));
}

static int close_ep(struct fid *fid)
{
	struct keel_dgram *dgram = dgram_of_fid(fid);
	struct keel_worker *worker = dgram->ep.worker;

	if (atomic_load(&dgram->ep.sharers))
		return -FI_EBUSY;
	keel_worker_lock_slow(worker);
	keel_ep_mark_closing(&dgram->ep);
	dgram->subscription = NULL;
	/* The first datagrams to a peer wait for its route, and the caller may close at once. */
	if (dgram->ep.enabled)
		keel_linger(&dgram->ep, LINGER_LIMIT, keel_dgram_has_sends);
	end_all_work(dgram, KEEL_CAUSE_CANCELED);
	close_queues(dgram);
	keel_dgram_peers_destroy(dgram);
	keel_worker_unlock_slow(worker);
	keel_ep_destroy(&dgram->ep);
	free(dgram);
	return 0;
}

static int bind_address(struct keel_dgram *dgram, const void *addr, size_t len)
{
	int ret;

	keel_worker_lock_slow(dgram->ep.worker);
	ret = dgram->ep.enabled ? -FI_EOPBADSTATE : dgram->transport->bind(dgram, addr, len);
	if (!ret)
		choose_framing(dgram);
	keel_worker_unlock_slow(dgram->ep.worker);
	return ret;
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	return addr ? bind_address(dgram_of_fid(fid), addr, len) : -FI_EINVAL;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return keel_addr_export(&dgram_of_fid(fid)->local.addr, addr, len);
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	const struct keel_dgram *dgram = dgram_of_fid(fid);
	int number = dgram->csum_wanted;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	switch (name) {
	case FI_KEEL_OPT_MAX_PAYLOAD:
		return keel_return_size(dgram->max_payload, value, len);
	case FI_KEEL_OPT_IP_CSUM:
		if (len && *len == sizeof(bool))
			return keel_return_option(&dgram->csum_wanted, sizeof(bool), value, len);
		return keel_return_option(&number, sizeof(number), value, len);
	case FI_KEEL_OPT_TX_CSUM:
	case FI_KEEL_OPT_RX_CSUM:
		number = dgram->csum;
		return keel_return_option(&number, sizeof(number), value, len);
	default:
		return -FI_ENOPROTOOPT;
	}
}

static int set_csum(struct keel_dgram *dgram, bool wanted)
{
	if (wanted == dgram->csum_wanted)
		return 0;
	if (dgram->transport->qp_type == IBV_QPT_RAW_PACKET) {
		keel_warn(EP_CTRL, "FI_KEEL_OPT_IP_CSUM cannot be turned off in a UDP domain");
		return -FI_EOPNOTSUPP;
	}
	if (dgram->ep.enabled) {
		keel_warn(EP_CTRL, "set FI_KEEL_OPT_IP_CSUM before enabling the endpoint");
		return -FI_EOPBADSTATE;
	}
	dgram->csum_wanted = wanted;
	choose_framing(dgram);
	return 0;
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t len)
{
	static const uint64_t off;
	struct keel_dgram *dgram = dgram_of_fid(fid);
	int ret;

	if (level != FI_OPT_ENDPOINT || name != FI_KEEL_OPT_IP_CSUM)
		return -FI_ENOPROTOOPT;
	if (!value || (len != sizeof(bool) && len != sizeof(int) && len != sizeof(off)))
		return -FI_EINVAL;
	keel_worker_lock_slow(dgram->ep.worker);
	ret = set_csum(dgram, memcmp(value, &off, len) != 0);
	keel_worker_unlock_slow(dgram->ep.worker);
	return ret;
}

static int get_value(struct keel_ep *ep, const struct fi_fid_var *var)
{
	if (var->name != FI_KEEL_DGRAM_TOTALS)
		return -FI_ENOPROTOOPT;
	if (!var->val)
		return -FI_EINVAL;
	memcpy(var->val, &keel_dgram_of(ep)->totals, sizeof(struct fi_keel_dgram_totals));
	return 0;
}

static ssize_t post_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return ep->shared_rx ? ep->shared_rx->class->recv(ep->shared_rx, msg, flags)
			     : keel_dgram_rx_post(&keel_dgram_of(ep)->rx, msg, flags);
}

static ssize_t no_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return -FI_ENOSYS;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_ep, keel_ep_bind, keel_ep_control);
static struct fi_ops_ep ep_ops = KEEL_EP_OPS(keel_no_cancel, get_option, set_option);
static struct fi_ops_cm cm_ops = KEEL_CONNECTIONLESS_OPS(set_name, get_name);

static const struct keel_ep_class class = {
	.send = keel_dgram_send,
	.recv = post_recv,
	.rma = no_rma,
	.enable = enable,
	.lose_device = lose_device,
	.gids_moved = gids_moved,
	.get_value = get_value,
	.shared_rx = &keel_dgram_srq_class,
};

int keel_dgram_open(struct keel_domain *domain, const struct fi_info *info,
		    const struct keel_dgram_transport *transport, struct fid_ep **fid,
		    void *context)
{
	struct keel_dgram *dgram = keel_calloc_lines(transport->size);
	const struct keel_nic_caps *caps = &domain->worker.nic.caps;
	int ret;

	if (!dgram)
		return -FI_ENOMEM;
	dgram->ep.tx.supported = TX_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA;
	dgram->ep.rx.supported = FI_COMPLETION;
	ret = keel_choose_depth(&dgram->tx.depth, info->tx_attr ? info->tx_attr->size : 0,
				KEEL_DGRAM_DEFAULT_DEPTH, caps->attr.max_qp_wr);
	if (!ret)
		ret = keel_choose_depth(&dgram->rx.queue.depth,
					info->rx_attr ? info->rx_attr->size : 0,
					KEEL_DGRAM_DEFAULT_DEPTH, largest_hw_depth(caps));
	if (!ret)
		ret = keel_choose_call_limits(&dgram->limits, info, KEEL_DGRAM_INJECT_SIZE,
					      most_per_call(caps));
	if (!ret)
		ret = keel_ep_init(&dgram->ep, domain, info, &class, &fid_ops, context);
	if (ret) {
		free(dgram);
		return ret;
	}
	dgram->ep.fid.ops = &ep_ops;
	dgram->ep.fid.cm = &cm_ops;
	dgram->ep.fid.msg = &keel_msg_ops;
	dgram->ep.fid.tagged = &keel_no_tagged_ops;
	dgram->transport = transport;
	dgram->csum_wanted = domain->settings.ip_csum || transport->qp_type == IBV_QPT_RAW_PACKET;
	dgram->window = keel_min(dgram->tx.depth, largest_window(caps, dgram->limits.tx_iov));
	dgram->rx.ep = &dgram->ep;
	dgram->rx.iov_limit = dgram->limits.rx_iov;
	dgram->rx.max_sge =
		keel_min(dgram->limits.rx_iov + KEEL_DGRAM_OWN_SEGMENTS, caps->attr.max_sge);
	keel_dgram_queues_init(dgram, resume);
	ret = keel_dgram_tx_init(dgram);
	if (!ret)
		ret = bind_address(dgram, info->src_addr, info->src_addrlen);
	if (ret)
		close_ep(&dgram->ep.fid.fid);
	else
		*fid = &dgram->ep.fid;
	return ret;
}
