/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ep_control.h"

#include "core/calls.h"
#include "core/cntr_parts.h"
#include "core/cq_parts.h"
#include "core/proxy.h"
#include "core/shared_tx.h"
#include "util/log.h"

static void bind_direction(struct keel_direction *direction, struct keel_cq *cq, uint64_t flags)
{
	direction->cq = cq;
	direction->implied = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	direction->flags = direction->op_flags | direction->implied;
	atomic_fetch_add(&cq->sink.users, 1);
}

static int bind_cq(struct keel_ep *ep, struct keel_cq *cq, uint64_t flags)
{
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
	if (!flags || (flags & ~(KEEL_TX_EVENTS | KEEL_RX_EVENTS)))
		return -FI_EBADFLAGS;
	/* Allowed without RMA and atomics: there is nothing to count, and fi_ubertest does it. */
	if ((flags & (FI_REMOTE_READ | FI_REMOTE_WRITE)) && (ep->caps & (FI_RMA | FI_ATOMIC)) &&
	    !(ep->caps & FI_RMA_EVENT)) {
		keel_warn(EP_CTRL,
			  "counting peers' reads and writes needs the capability FI_RMA_EVENT");
		return -FI_EBADFLAGS;
	}
	for (uint64_t left = flags; left; left &= left - 1) {
		if (*keel_ep_cntr_slot(ep, left & -left))
			return -FI_EINVAL;
	}

	for (uint64_t left = flags; left; left &= left - 1) {
		*keel_ep_cntr_slot(ep, left & -left) = cntr;
		atomic_fetch_add(&cntr->sink.users, 1);
	}
	return 0;
}

int keel_ep_bind_sink(struct keel_ep *ep, struct fid *other, uint64_t flags)
{
	struct keel_cntr *cntr = keel_cntr_of(other);
	struct keel_cq *cq = keel_cq_of(other);
	int ret;

	if (!cq && !cntr)
		return -FI_EINVAL;
	if ((cq ? cq->worker : cntr->worker)->domain != ep->domain)
		return -FI_EDOMAIN;
	ret = cq ? keel_cq_get_part(cq, ep->worker, &cq)
		 : keel_cntr_get_part(cntr, ep->worker, &cntr);
	if (ret)
		return ret;

	keel_worker_lock_slow(ep->worker);
	ret = cq ? bind_cq(ep, cq, flags) : bind_cntr(ep, cntr, flags);
	if (ep->enabled && keel_list_empty(&ep->deferred_items))
		keel_ep_set_reader_cq(ep);
	keel_worker_unlock_slow(ep->worker);
	return ret;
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

static int bind_shared_tx(struct keel_ep *ep, struct keel_shared_tx *shared)
{
	if (!shared || shared->domain != ep->domain)
		return -FI_EDOMAIN;
	if (ep->has_shared_tx)
		return -FI_EINVAL;
	ep->has_shared_tx = true;
	return 0;
}

static int bind_object(struct keel_ep *ep, struct fid *other)
{
	if (other->fclass == FI_CLASS_STX_CTX)
		return bind_shared_tx(ep, keel_shared_tx_of(other));
	if (ep->enabled)
		return -FI_EOPBADSTATE;
	if (other->fclass == FI_CLASS_SRX_CTX)
		return bind_shared_rx(ep, keel_ep_of_fid(other));
	if (keel_av_of(other))
		return bind_av(ep, keel_av_of(other));
	return keel_eq_bind(&ep->eq, other);
}

/* Sandia OpenSHMEM binds counters and a shared transmit context after fi_enable(). */
int keel_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of_fid(fid);
	int ret;

	if (!other)
		return -FI_EINVAL;
	if (keel_cntr_of(other) || (keel_cq_of(other) && !ep->enabled))
		return keel_ep_bind_sink(ep, other, flags);

	keel_worker_lock_slow(ep->worker);
	ret = bind_object(ep, other);
	keel_worker_unlock_slow(ep->worker);
	return ret;
}

int keel_ep_control(struct fid *fid, int command, void *arg)
{
	struct keel_ep *ep = keel_ep_of_fid(fid);
	int ret = -FI_ENOSYS;

	keel_worker_lock_slow(ep->worker);
	if (command == FI_ENABLE)
		ret = keel_ep_enable(ep);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		ret = keel_ep_access_op_flags(ep, arg, command == FI_SETOPSFLAG, 0);
	else if (command == FI_ALIAS)
		ret = keel_alias_open(ep, arg);
	else if (command == FI_GET_VAL && ep->class->get_value)
		ret = arg ? ep->class->get_value(ep, arg) : -FI_EINVAL;
	keel_worker_unlock_slow(ep->worker);
	return ret;
}
