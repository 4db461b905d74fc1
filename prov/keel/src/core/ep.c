/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ep.h"

#include <string.h>

#include "core/atomic_calls.h"
#include "core/calls.h"
#include "core/unsupported.h"
#include "nic/cause.h"
#include "nic/self_test.h"
#include "util/iov.h"
#include "util/log.h"

int keel_set_op_flags(struct keel_direction *direction, uint64_t op_flags, uint64_t defaults)
{
	uint64_t refused = op_flags & ~(defaults & direction->supported);
	char text[160];

	if (refused) {
		keel_warn(EP_CTRL, "op_flags [%s] cannot be defaults of this endpoint",
			  fi_tostr_r(text, sizeof(text), &refused, FI_TYPE_OP_FLAGS));
		return -FI_EBADFLAGS;
	}
	direction->op_flags = op_flags;
	direction->flags = op_flags | direction->implied;
	return 0;
}

int keel_ep_init(struct keel_ep *ep, struct keel_domain *domain, const struct fi_info *info,
		 const struct keel_ep_class *class, struct fi_ops *fid_ops, void *context)
{
	int ret = keel_set_op_flags(&ep->tx, info->tx_attr ? info->tx_attr->op_flags : 0,
				    KEEL_TX_DEFAULTS);

	if (!ret)
		ret = keel_set_op_flags(&ep->rx, info->rx_attr ? info->rx_attr->op_flags : 0,
					KEEL_RX_DEFAULTS);
	if (ret)
		return ret;
	ep->needs_shared_rx = info->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;
	ep->needs_shared_tx = info->ep_attr->tx_ctx_cnt == FI_SHARED_CONTEXT;
	if (ep->needs_shared_rx && !class->shared_rx)
		return -FI_ENOSYS;
	if ((!ep->needs_shared_tx && info->ep_attr->tx_ctx_cnt > 1) ||
	    (!ep->needs_shared_rx && info->ep_attr->rx_ctx_cnt > 1)) {
		keel_warn(EP_CTRL, "an info with several contexts is for fi_scalable_ep");
		return -FI_ENOSYS;
	}
	ep->fid.fid = (struct fid){ FI_CLASS_EP, context, fid_ops };
	ep->fid.rma = &keel_rma_ops;
	ep->fid.atomic = &keel_atomic_ops;
	ep->fid.collective = &keel_no_collective_ops;
	ep->domain = domain;
	ep->worker = &domain->worker;
	ep->reader_cq = &keel_cq_without_room;
	ep->class = class;
	ep->caps = info->caps;
	keel_list_init(&ep->deferred_items);
	keel_list_init(&ep->triggers);
	keel_list_init(&ep->node);
	atomic_fetch_add(&domain->users, 1);
	return 0;
}

static void unbind_cq(struct keel_direction *direction)
{
	if (direction->cq)
		atomic_fetch_sub(&direction->cq->sink.users, 1);
	direction->cq = NULL;
	direction->implied = 0;
	direction->flags = direction->op_flags;
}

void keel_ep_unbind_sinks(struct keel_ep *ep, uint64_t events)
{
	for (uint64_t left = events; left; left &= left - 1) {
		struct keel_cntr **slot = keel_ep_cntr_slot(ep, left & -left);

		if (*slot)
			atomic_fetch_sub(&(*slot)->sink.users, 1);
		*slot = NULL;
	}
	if (events & FI_RECV) {
		ep->reader_cq = &keel_cq_without_room;
		unbind_cq(&ep->rx);
	}
	if (!(events & FI_SEND))
		return;
	/* A program that only injects need never read its CQ. */
	if (ep->lost_inject && ep->tx.cq && keel_cq_has_error(ep->tx.cq, ep->lost_inject))
		ep->loss = ep->lost_inject;
	unbind_cq(&ep->tx);
}

void keel_ep_mark_closing(struct keel_ep *ep)
{
	keel_list_detach(&ep->node);
	keel_ep_unbind_sinks(ep, KEEL_TX_EVENTS | KEEL_RX_EVENTS);
}

struct keel_cntr **keel_ep_cntr_slot(struct keel_ep *ep, uint64_t event)
{
	switch (event) {
	case FI_SEND:
		return &ep->send_cntr;
	case FI_RECV:
		return &ep->recv_cntr;
	case FI_READ:
		return &ep->read_cntr;
	case FI_WRITE:
		return &ep->write_cntr;
	case FI_REMOTE_READ:
		return &ep->remote_read_cntr;
	default:
		return &ep->remote_write_cntr;
	}
}

bool keel_ep_is_of(const struct fid *fid, const struct keel_domain *domain)
{
	const struct keel_ep *ep = keel_container_of(fid, struct keel_ep, fid.fid);

	return keel_fid_is_endpoint(fid) && ep->fid.collective == &keel_no_collective_ops &&
	       ep->domain == domain;
}

void keel_ep_destroy(struct keel_ep *ep)
{
	keel_eq_forget(ep->eq, &ep->fid.fid, NULL);
	keel_eq_unbind(&ep->eq);
	if (ep->shared_rx)
		atomic_fetch_sub(&ep->shared_rx->sharers, 1);
	if (ep->av)
		atomic_fetch_sub(&ep->av->users, 1);
	atomic_fetch_sub(&ep->domain->users, 1);
}

/* A direction in use needs a CQ, or at least a counter. Naming no direction means both. */
int keel_ep_check_reporting(const struct keel_ep *ep, uint64_t events)
{
	bool messages = ep->caps & (FI_MSG | FI_TAGGED), rma = ep->caps & (FI_RMA | FI_ATOMIC);
	bool sends = (ep->caps & (FI_SEND | FI_READ | FI_WRITE)) ||
		     (messages && !(ep->caps & FI_RECV)) ||
		     (rma && !(ep->caps & (FI_REMOTE_READ | FI_REMOTE_WRITE)));
	bool receives = (ep->caps & FI_RECV) || (messages && !(ep->caps & FI_SEND));

	if ((events & FI_SEND) && sends && !ep->tx.cq && !ep->send_cntr && !ep->read_cntr &&
	    !ep->write_cntr) {
		keel_warn(EP_CTRL, "bind a CQ with FI_TRANSMIT before enabling the endpoint");
		return -FI_ENOCQ;
	}
	if ((events & FI_RECV) && receives && !ep->rx.cq && !ep->recv_cntr) {
		keel_warn(EP_CTRL, "bind a CQ with FI_RECV before enabling the endpoint");
		return -FI_ENOCQ;
	}
	return 0;
}

int keel_ep_enable_with(struct keel_ep *ep, uint64_t events)
{
	int ret;

	if (ep->enabled)
		return 0;
	if ((ep->needs_shared_rx && !ep->shared_rx) ||
	    (ep->needs_shared_tx && !ep->has_shared_tx)) {
		keel_warn(EP_CTRL, "bind a shared %s context before enabling the endpoint",
			  ep->needs_shared_rx && !ep->shared_rx ? "receive" : "transmit");
		return -FI_EOPBADSTATE;
	}
	if (!ep->eq)
		keel_eq_share(&ep->eq, ep->domain->eq);
	ret = ep->worker->nic.failed ? -FI_ENODEV : keel_ep_check_reporting(ep, events);
	if (!ret && keel_self_test_decides_inline(&ep->worker->nic))
		keel_self_test_run(&ep->worker->nic, &ep->domain->addr);
	if (!ret)
		ret = ep->class->enable(ep);
	ep->enabled = !ret;
	if (ret)
		return ret;
	keel_list_append(&ep->worker->endpoints, &ep->node);
	keel_ep_set_reader_cq(ep);
	return 0;
}

int keel_ep_access_op_flags(struct keel_ep *ep, uint64_t *flags, bool set, uint64_t extra)
{
	bool transmit = flags && (*flags & FI_TRANSMIT);
	struct keel_direction *direction = transmit ? &ep->tx : &ep->rx;

	if (!flags || transmit == !!(*flags & FI_RECV))
		return -FI_EINVAL;
	if (set)
		return keel_set_op_flags(direction, *flags & ~(FI_TRANSMIT | FI_RECV),
					 (transmit ? KEEL_TX_DEFAULTS : KEEL_RX_DEFAULTS) | extra);
	*flags = direction->op_flags;
	return 0;
}

int keel_ep_check_av(const struct keel_ep *ep, const union keel_addr *addr)
{
	if (!ep->av) {
		keel_warn(EP_CTRL, "bind an address vector before enabling the endpoint");
		return -FI_ENOAV;
	}
	return addr->sa.sa_family == ep->av->table.family ? 0 : -FI_EINVAL;
}

int keel_ep_choose_address(const struct keel_ep *ep, const void *bytes, size_t len,
			   union keel_addr *addr)
{
	*addr = ep->domain->addr;
	if (bytes && !keel_addr_import(addr, bytes, len))
		return -FI_EINVAL;
	if (keel_addr_is_wildcard(addr) || keel_addr_is_loopback(addr)) {
		uint16_t port = keel_addr_name(addr).port;

		*addr = ep->domain->addr;
		keel_addr_set_port(addr, port);
	}
	return 0;
}

void keel_ep_explain_bind(const struct keel_ep *ep, const union keel_addr *addr, int error)
{
	keel_warn(EP_CTRL,
		  "%s: cannot bind to %s: %s; use a source address from fi_getinfo, with a free "
		  "port or 0",
		  ep->worker->nic.caps.name, keel_addr_text(addr).text, fi_strerror(-error));
}

int keel_ep_bind_address(struct keel_ep *ep, enum keel_service service, const void *bytes,
			 size_t len, struct keel_cm_id **cm_id)
{
	struct keel_worker *worker = ep->worker;
	struct keel_cm_id *bound;
	union keel_addr addr;
	int ret = keel_ep_choose_address(ep, bytes, len, &addr);

	if (ret)
		return ret;
	/* Setting the address that the endpoint already has must not fail with EADDRINUSE. */
	if (*cm_id && keel_addr_same_host(&(*cm_id)->local, &addr) &&
	    keel_addr_name(&(*cm_id)->local).port == keel_addr_name(&addr).port)
		return 0;
	ret = keel_cm_id_open(&bound, &worker->reactor, service, &addr);
	if (!ret && !keel_cm_id_is_on(bound, &worker->nic)) {
		keel_cm_id_close(bound);
		ret = -FI_EADDRNOTAVAIL;
	}
	if (ret) {
		keel_ep_explain_bind(ep, &addr, ret);
		return ret;
	}
	keel_cm_id_close(*cm_id);
	*cm_id = bound;
	return 0;
}

int keel_choose_depth(uint32_t *depth, size_t asked, size_t usual, size_t largest)
{
	if (asked > largest) {
		keel_warn(EP_CTRL, "a queue of %zu is too deep; the most on this device is %zu",
			  asked, largest);
		return -FI_EINVAL;
	}
	*depth = asked ? asked : keel_min(usual, largest);
	return 0;
}

int keel_choose_call_limits(struct keel_call_limits *limits, const struct fi_info *info,
			    size_t usual_inject, struct keel_call_limits most)
{
	const struct fi_tx_attr tx = info->tx_attr ? *info->tx_attr : (struct fi_tx_attr){ 0 };
	size_t rx_iov = info->rx_attr ? info->rx_attr->iov_limit : 0;

	if (tx.iov_limit > most.tx_iov || rx_iov > most.rx_iov || tx.inject_size > most.inject) {
		keel_warn(EP_CTRL,
			  "iov_limit or inject_size is too large; this device takes %zu "
			  "segments to send, %zu to receive, and injects of %zu bytes",
			  most.tx_iov, most.rx_iov, most.inject);
		return -FI_EINVAL;
	}
	limits->tx_iov = keel_max(tx.iov_limit, keel_min(most.tx_iov, KEEL_IOV_LIMIT));
	limits->rx_iov = keel_max(rx_iov, keel_min(most.rx_iov, KEEL_IOV_LIMIT));
	limits->inject = keel_max(tx.inject_size, usual_inject);
	return 0;
}

int keel_return_option(const void *option, size_t size, void *value, size_t *len)
{
	size_t room;

	if (!len)
		return -FI_EINVAL;
	room = value ? *len : 0;
	*len = size;
	if (!value || room < size)
		return -FI_ETOOSMALL;
	memcpy(value, option, size);
	return 0;
}

/* Open MPI dereferences the context of every error entry, and a peer's clean close is no error. */
static bool goes_unreported(const void *context, uint64_t flags, int cause)
{
	return !context && !(flags & FI_COMPLETION) &&
	       (cause == KEEL_CAUSE_PEER_CLOSED || cause == IBV_WC_WR_FLUSH_ERR);
}

void keel_ep_report_tx(struct keel_ep *ep, void *context, uint64_t flags, int cause)
{
	const struct fi_cq_tagged_entry entry = { .op_context = context,
						  .flags = flags & KEEL_TX_ENTRY_FLAGS };

	if (likely(!cause)) {
		keel_cntr_count(keel_ep_tx_cntr(ep, flags));
		if ((flags & FI_COMPLETION) && ep->tx.cq)
			keel_cq_write(ep->tx.cq, &entry, FI_ADDR_NOTAVAIL);
		return;
	}
	/* A peer that closes also drops what it has taken and not received, and says nothing. */
	if (!(flags & FI_READ) && cause != KEEL_CAUSE_PEER_CLOSED) {
		keel_ep_note_loss(ep, cause);
		if (!(flags & FI_COMPLETION))
			ep->lost_inject = cause;
	}
	keel_cntr_count_error(keel_ep_tx_cntr(ep, flags));
	if (ep->tx.cq && !goes_unreported(context, flags, cause))
		keel_cq_queue(ep->tx.cq,
			      &(struct keel_completion){ .entry = entry, .cause = cause });
}

void keel_ep_fail_rx(struct keel_ep *ep, const struct fi_cq_tagged_entry *entry, size_t overflow,
		     int cause)
{
	/* A peek that finds nothing is no failed receive. */
	if (cause != KEEL_CAUSE_NO_MESSAGE)
		keel_cntr_count_error(ep->recv_cntr);
	if (ep->rx.cq)
		keel_cq_queue(ep->rx.cq, &(struct keel_completion){ .entry = *entry,
								    .overflow = overflow,
								    .cause = cause });
}
