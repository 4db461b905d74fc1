/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ep.h"

#include <string.h>

#include "core/atomic_calls.h"
#include "core/calls.h"
#include "core/unsupported.h"
#include "nic/cause.h"
#include "nic/self_test.h"
#include "util/log.h"

#define TX_DEFAULTS (FI_COMPLETION | FI_INJECT | KEEL_COMPLETION_LEVELS)
#define RX_DEFAULTS (FI_COMPLETION | FI_MULTI_RECV)
#define COUNTED_EVENTS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

static int set_op_flags(struct keel_direction *direction, uint64_t op_flags, uint64_t defaults)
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
	int ret = set_op_flags(&ep->tx, info->tx_attr ? info->tx_attr->op_flags : 0, TX_DEFAULTS);

	if (!ret)
		ret = set_op_flags(&ep->rx, info->rx_attr ? info->rx_attr->op_flags : 0,
				   RX_DEFAULTS);
	if (ret)
		return ret;
	ep->needs_shared_rx = info->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;
	if (info->ep_attr->tx_ctx_cnt > 1 ||
	    (ep->needs_shared_rx ? !class->shared_rx : info->ep_attr->rx_ctx_cnt > 1))
		return -FI_ENOSYS;
	ep->fid.fid = (struct fid){ FI_CLASS_EP, context, fid_ops };
	ep->fid.rma = &keel_rma_ops;
	ep->fid.atomic = &keel_atomic_ops;
	ep->fid.collective = &keel_no_collective_ops;
	ep->domain = domain;
	ep->reader_cq = &keel_cq_without_room;
	ep->class = class;
	ep->caps = info->caps;
	keel_list_init(&ep->deferred_items);
	keel_list_init(&ep->node);
	atomic_fetch_add(&domain->users, 1);
	return 0;
}

void keel_ep_mark_closing(struct keel_ep *ep)
{
	struct keel_cntr **cntrs[] = { &ep->send_cntr,	      &ep->recv_cntr,
				       &ep->read_cntr,	      &ep->write_cntr,
				       &ep->remote_read_cntr, &ep->remote_write_cntr };
	struct keel_cq **cqs[] = { &ep->tx.cq, &ep->rx.cq };

	/* A program that only injects need never read its CQ. */
	if (ep->lost_inject && ep->tx.cq && keel_cq_has_error(ep->tx.cq, ep->lost_inject))
		ep->loss = ep->lost_inject;
	keel_list_detach(&ep->node);
	ep->reader_cq = &keel_cq_without_room;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(cntrs); i++) {
		if (*cntrs[i])
			atomic_fetch_sub(&(*cntrs[i])->users, 1);
		*cntrs[i] = NULL;
	}
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(cqs); i++) {
		if (*cqs[i])
			atomic_fetch_sub(&(*cqs[i])->users, 1);
		*cqs[i] = NULL;
	}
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

static void bind_direction(struct keel_direction *direction, struct keel_cq *cq, uint64_t flags)
{
	direction->cq = cq;
	direction->implied = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	direction->flags = direction->op_flags | direction->implied;
	atomic_fetch_add(&cq->users, 1);
}

static int bind_cq(struct keel_ep *ep, struct keel_cq *cq, uint64_t flags)
{
	if (cq->domain != ep->domain)
		return -FI_EDOMAIN;
	if (!(flags & (FI_TRANSMIT | FI_RECV)) ||
	    (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)))
		return -FI_EBADFLAGS;
	if (((flags & FI_TRANSMIT) && ep->tx.cq) || ((flags & FI_RECV) && ep->rx.cq))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT)
		bind_direction(&ep->tx, cq, flags);
	if (flags & FI_RECV)
		bind_direction(&ep->rx, cq, flags);
	return 0;
}

static int bind_cntr(struct keel_ep *ep, struct keel_cntr *cntr, uint64_t flags)
{
	const struct {
		uint64_t event;
		struct keel_cntr **slot;
	} slots[] = { { FI_SEND, &ep->send_cntr },
		      { FI_RECV, &ep->recv_cntr },
		      { FI_READ, &ep->read_cntr },
		      { FI_WRITE, &ep->write_cntr },
		      { FI_REMOTE_READ, &ep->remote_read_cntr },
		      { FI_REMOTE_WRITE, &ep->remote_write_cntr } };

	if (cntr->domain != ep->domain)
		return -FI_EDOMAIN;
	if (!flags || (flags & ~COUNTED_EVENTS))
		return -FI_EBADFLAGS;
	/* Allowed without RMA and atomics: there is nothing to count, and fi_ubertest does it. */
	if ((flags & (FI_REMOTE_READ | FI_REMOTE_WRITE)) && (ep->caps & (FI_RMA | FI_ATOMIC)) &&
	    !(ep->caps & FI_RMA_EVENT)) {
		keel_warn(EP_CTRL,
			  "counting peers' reads and writes needs the capability FI_RMA_EVENT");
		return -FI_EBADFLAGS;
	}
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(slots); i++) {
		if ((flags & slots[i].event) && *slots[i].slot)
			return -FI_EINVAL;
	}
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(slots); i++) {
		if (flags & slots[i].event) {
			*slots[i].slot = cntr;
			atomic_fetch_add(&cntr->users, 1);
		}
	}
	return 0;
}

static int bind_av(struct keel_ep *ep, struct keel_av *av)
{
	if (av->domain != ep->domain)
		return -FI_EDOMAIN;
	if (ep->av)
		return -FI_EINVAL;
	ep->av = av;
	atomic_fetch_add(&av->users, 1);
	return 0;
}

static int bind_shared_rx(struct keel_ep *ep, struct keel_ep *shared)
{
	/* Another provider's context has other calls, and is in another domain too. */
	if (shared->fid.msg != &keel_msg_ops || shared->domain != ep->domain)
		return -FI_EDOMAIN;
	if (ep->shared_rx)
		return -FI_EINVAL;
	if (shared->class != ep->class->shared_rx || (ep->caps & FI_DIRECTED_RECV)) {
		keel_warn(EP_CTRL,
			  "the endpoint cannot use this receive context; open both it and the "
			  "domain with an info that has rx_ctx_cnt FI_SHARED_CONTEXT");
		return -FI_EINVAL;
	}
	ep->shared_rx = shared;
	atomic_fetch_add(&shared->sharers, 1);
	return 0;
}

static int bind_object(struct keel_ep *ep, struct fid *other, uint64_t flags)
{
	if (ep->enabled)
		return -FI_EOPBADSTATE;
	if (other->fclass == FI_CLASS_SRX_CTX)
		return bind_shared_rx(ep, keel_ep_of_fid(other));
	if (keel_cq_of(other))
		return bind_cq(ep, keel_cq_of(other), flags);
	if (keel_cntr_of(other))
		return bind_cntr(ep, keel_cntr_of(other), flags);
	if (keel_av_of(other))
		return bind_av(ep, keel_av_of(other));
	return keel_eq_bind(&ep->eq, other);
}

int keel_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of_fid(fid);
	int ret;

	if (!other)
		return -FI_EINVAL;
	keel_domain_lock_slow(ep->domain);
	ret = bind_object(ep, other, flags);
	keel_domain_unlock_slow(ep->domain);
	return ret;
}

/* A direction in use needs a CQ, or at least a counter. Naming no direction means both. */
static int check_reporting(const struct keel_ep *ep)
{
	bool messages = ep->caps & (FI_MSG | FI_TAGGED), rma = ep->caps & (FI_RMA | FI_ATOMIC);
	bool sends = (ep->caps & (FI_SEND | FI_READ | FI_WRITE)) ||
		     (messages && !(ep->caps & FI_RECV)) ||
		     (rma && !(ep->caps & (FI_REMOTE_READ | FI_REMOTE_WRITE)));
	bool receives = (ep->caps & FI_RECV) || (messages && !(ep->caps & FI_SEND));

	if (sends && !ep->tx.cq && !ep->send_cntr && !ep->read_cntr && !ep->write_cntr) {
		keel_warn(EP_CTRL, "bind a CQ with FI_TRANSMIT before enabling the endpoint");
		return -FI_ENOCQ;
	}
	if (receives && !ep->rx.cq && !ep->recv_cntr) {
		keel_warn(EP_CTRL, "bind a CQ with FI_RECV before enabling the endpoint");
		return -FI_ENOCQ;
	}
	return 0;
}

int keel_ep_enable(struct keel_ep *ep)
{
	int ret;

	if (ep->enabled)
		return 0;
	if (ep->needs_shared_rx && !ep->shared_rx) {
		keel_warn(EP_CTRL, "bind a shared receive context before enabling the endpoint");
		return -FI_EOPBADSTATE;
	}
	if (!ep->eq)
		keel_eq_share(&ep->eq, ep->domain->eq);
	ret = ep->domain->nic.failed ? -FI_ENODEV : check_reporting(ep);
	if (!ret && keel_self_test_decides_inline(&ep->domain->nic))
		keel_self_test_run(&ep->domain->nic, &ep->domain->addr);
	if (!ret)
		ret = ep->class->enable(ep);
	ep->enabled = !ret;
	if (ret)
		return ret;
	keel_list_append(&ep->domain->endpoints, &ep->node);
	keel_ep_set_reader_cq(ep);
	return 0;
}

static int access_op_flags(struct keel_ep *ep, uint64_t *flags, bool set)
{
	bool transmit = flags && (*flags & FI_TRANSMIT);
	struct keel_direction *direction = transmit ? &ep->tx : &ep->rx;

	if (!flags || transmit == !!(*flags & FI_RECV))
		return -FI_EINVAL;
	if (set)
		return set_op_flags(direction, *flags & ~(FI_TRANSMIT | FI_RECV),
				    transmit ? TX_DEFAULTS : RX_DEFAULTS);
	*flags = direction->op_flags;
	return 0;
}

int keel_ep_control(struct fid *fid, int command, void *arg)
{
	struct keel_ep *ep = keel_ep_of_fid(fid);
	int ret = -FI_ENOSYS;

	keel_domain_lock_slow(ep->domain);
	if (command == FI_ENABLE)
		ret = keel_ep_enable(ep);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		ret = access_op_flags(ep, arg, command == FI_SETOPSFLAG);
	else if (command == FI_GET_VAL && ep->class->get_value)
		ret = arg ? ep->class->get_value(ep, arg) : -FI_EINVAL;
	keel_domain_unlock_slow(ep->domain);
	return ret;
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
	if (keel_addr_is_wildcard(addr)) {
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
		  ep->domain->nic.caps.name, keel_addr_text(addr).text, fi_strerror(-error));
}

int keel_ep_bind_address(struct keel_ep *ep, enum keel_service service, const void *bytes,
			 size_t len, struct keel_cm_id **cm_id)
{
	struct keel_domain *domain = ep->domain;
	struct keel_cm_id *bound;
	union keel_addr addr;
	int ret = keel_ep_choose_address(ep, bytes, len, &addr);

	if (ret)
		return ret;
	/* Setting the address that the endpoint already has must not fail with EADDRINUSE. */
	if (*cm_id && keel_addr_same_host(&(*cm_id)->local, &addr) &&
	    keel_addr_name(&(*cm_id)->local).port == keel_addr_name(&addr).port)
		return 0;
	ret = keel_cm_id_open(&bound, &domain->reactor, service, &addr);
	if (!ret && !keel_cm_id_is_on(bound, &domain->nic)) {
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
