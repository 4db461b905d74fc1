/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/context.h"

#include <stdlib.h>

#include "core/ep_control.h"
#include "core/forward.h"
#include "core/unsupported.h"
#include "proto/rma_event.h"
#include "rdm/close.h"
#include "util/lines.h"
#include "util/log.h"

struct context {
	struct keel_proxy proxy;
	struct keel_pairs *pairs;
	struct keel_rdm *rdm;
	bool transmits;
};

static struct context *context_of(struct fid *fid)
{
	return keel_container_of(keel_proxy_of(fid), struct context, proxy);
}

static uint64_t events_of(const struct context *context)
{
	return context->transmits ? KEEL_TX_EVENTS : KEEL_RX_EVENTS;
}

static uint64_t *open_bits(struct keel_pairs *pairs, bool transmits)
{
	return transmits ? &pairs->open_tx : &pairs->open_rx;
}

static int close_context(struct fid *fid)
{
	struct context *context = context_of(fid);
	struct keel_pairs *pairs = context->pairs;
	int ret = 0;

	if (atomic_load(&context->proxy.ep.sharers))
		return -FI_EBUSY;
	if (context->transmits)
		ret = keel_rdm_close_tx(context->rdm);
	else
		keel_rdm_close_rx(context->rdm);
	keel_proxy_destroy(&context->proxy);
	pthread_mutex_lock(&pairs->lock);
	*open_bits(pairs, context->transmits) &= ~(1ULL << context->rdm->context);
	pthread_mutex_unlock(&pairs->lock);
	free(context);
	return ret;
}

/* Programs bind with one set of flags for both directions, and each context takes its own. */
static int bind_context(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct context *context = context_of(fid);
	const struct keel_av *av = context->pairs->ep.av;
	uint64_t others = (KEEL_TX_EVENTS | KEEL_RX_EVENTS) & ~events_of(context);

	if (!other)
		return -FI_EINVAL;
	if (keel_av_of(other) && keel_av_of(other) == av)
		return 0;
	if (!keel_cq_of(other) && !keel_cntr_of(other))
		return fi_scalable_ep_bind(&context->pairs->ep.fid, other, flags);
	if (keel_cq_of(other) && context->proxy.ep.enabled)
		return -FI_EOPBADSTATE;
	if (!(flags & events_of(context))) {
		keel_warn(EP_CTRL,
			  "bind a %s context's CQ or counter with a flag of that direction",
			  context->transmits ? "transmit" : "receive");
		return -FI_EBADFLAGS;
	}
	return keel_ep_bind_sink(&context->rdm->ep, other, flags & ~others);
}

static int enable(struct context *context)
{
	struct keel_proxy *proxy = &context->proxy;
	int ret = keel_ep_check_reporting(&context->rdm->ep, events_of(context));

	if (ret)
		return ret;
	pthread_mutex_lock(&context->pairs->lock);
	ret = keel_pairs_enable(context->pairs, context->rdm);
	pthread_mutex_unlock(&context->pairs->lock);
	if (ret)
		return ret;
	if (!context->transmits) {
		keel_worker_lock_slow(context->rdm->ep.worker);
		keel_rma_event_flush_early_data(&context->rdm->engine);
		keel_worker_unlock_slow(context->rdm->ep.worker);
	}
	proxy->ep.enabled = true;
	*(context->transmits ? &proxy->tx_error : &proxy->rx_error) = 0;
	(context->transmits ? keel_forward_transmits : keel_forward_receives)(proxy);
	return 0;
}

/* The pair has the same defaults, because the fastest calls go straight to it. */
static int set_op_flags(struct context *context, uint64_t flags)
{
	int ret;

	flags = (flags & ~(FI_TRANSMIT | FI_RECV)) | (context->transmits ? FI_TRANSMIT : FI_RECV);
	ret = fi_control(&context->rdm->ep.fid.fid, FI_SETOPSFLAG, &flags);
	return ret ? ret : keel_ep_access_op_flags(&context->proxy.ep, &flags, true, 0);
}

static int control_context(struct fid *fid, int command, void *arg)
{
	struct context *context = context_of(fid);
	uint64_t *flags = arg;

	switch (command) {
	case FI_ENABLE:
		return enable(context);
	case FI_ALIAS:
		return keel_alias_open(&context->proxy.ep, arg);
	case FI_SETOPSFLAG:
		return flags ? set_op_flags(context, *flags) : -FI_EINVAL;
	case FI_GETOPSFLAG:
		if (!flags)
			return -FI_EINVAL;
		*flags =
			(context->transmits ? context->proxy.ep.tx : context->proxy.ep.rx).op_flags;
		return 0;
	default:
		return fi_control(&context->rdm->ep.fid.fid, command, arg);
	}
}

/* Marks the context as open, and finds its pair. */
static int claim(struct context *context, int index)
{
	struct keel_pairs *pairs = context->pairs;
	size_t count = context->transmits ? pairs->tx_count : pairs->group.rx_count;
	uint64_t *bits = open_bits(pairs, context->transmits);
	int ret;

	if (index < 0 || (size_t)index >= count) {
		keel_warn(EP_CTRL, "there is no context %d: ep_attr->%s_ctx_cnt is %zu", index,
			  context->transmits ? "tx" : "rx", count);
		return -FI_EINVAL;
	}
	pthread_mutex_lock(&pairs->lock);
	ret = *bits & (1ULL << index) ? -FI_EBUSY : keel_pairs_get(pairs, index, &context->rdm);
	if (!ret)
		*bits |= 1ULL << index;
	pthread_mutex_unlock(&pairs->lock);
	return ret;
}

static int open_context(struct context wanted, int index, uint64_t op_flags, struct fid_ep **fid,
			void *user_context)
{
	static struct fi_ops fid_ops = KEEL_FID_OPS(close_context, bind_context, control_context);
	struct context *context;
	int ret;

	if (!fid)
		return -FI_EINVAL;
	context = keel_calloc_lines(sizeof(*context));
	if (!context)
		return -FI_ENOMEM;
	*context = wanted;
	ret = claim(context, index);
	if (ret) {
		free(context);
		return ret;
	}
	keel_proxy_init(&context->proxy, &context->rdm->ep, &fid_ops, user_context);
	context->proxy.ep.fid.fid.fclass = wanted.transmits ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX;
	context->proxy.tx_error = wanted.transmits ? -FI_EOPBADSTATE : -FI_EOPNOTSUPP;
	context->proxy.rx_error = wanted.transmits ? -FI_EOPNOTSUPP : -FI_EOPBADSTATE;
	ret = set_op_flags(context, op_flags);
	if (ret)
		close_context(&context->proxy.ep.fid.fid);
	else
		*fid = &context->proxy.ep.fid;
	return ret;
}

static struct keel_pairs *pairs_of(struct fid_ep *sep)
{
	return keel_container_of(sep, struct keel_pairs, ep.fid);
}

static bool has_caps(const struct keel_pairs *pairs, uint64_t caps)
{
	uint64_t missing = caps & ~pairs->ep.caps & (FI_TRIGGER | FI_RMA_EVENT | FI_DIRECTED_RECV);
	char text[64];

	if (missing)
		keel_warn(EP_CTRL, "a context cannot have [%s], which its endpoint lacks",
			  fi_tostr_r(text, sizeof(text), &missing, FI_TYPE_CAPS));
	return !missing;
}

int keel_tx_context_open(struct fid_ep *sep, int index, struct fi_tx_attr *attr,
			 struct fid_ep **fid, void *user_context)
{
	struct keel_pairs *pairs = pairs_of(sep);

	if (attr && !has_caps(pairs, attr->caps))
		return -FI_EINVAL;
	return open_context((struct context){ .pairs = pairs, .transmits = true }, index,
			    attr ? attr->op_flags : pairs->ep.tx.op_flags, fid, user_context);
}

int keel_rx_context_open(struct fid_ep *sep, int index, struct fi_rx_attr *attr,
			 struct fid_ep **fid, void *user_context)
{
	struct keel_pairs *pairs = pairs_of(sep);

	if (attr && !has_caps(pairs, attr->caps))
		return -FI_EINVAL;
	return open_context((struct context){ .pairs = pairs }, index,
			    attr ? attr->op_flags : pairs->ep.rx.op_flags, fid, user_context);
}
