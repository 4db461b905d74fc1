/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/scalable.h"

#include <stdlib.h>
#include <string.h>

#include "core/calls.h"
#include "core/ep_control.h"
#include "core/unsupported.h"
#include "proto/atomic.h"
#include "proto/caps.h"
#include "rdm/close.h"
#include "rdm/context.h"
#include "util/log.h"

static struct keel_pairs *pairs_of(struct fid *fid)
{
	return keel_container_of(fid, struct keel_pairs, ep.fid.fid);
}

static struct fid *first_of(struct fid *fid)
{
	return &pairs_of(fid)->group.first->ep.fid.fid;
}

/* Pair 0 goes last, since the others' peers reconnect through it. */
static int close_scalable(struct fid *fid)
{
	struct keel_pairs *pairs = pairs_of(fid);
	int ret = 0;

	if (pairs->open_tx || pairs->open_rx)
		return -FI_EBUSY;
	for (size_t i = 0; i < pairs->group.count; i++) {
		if (pairs->pair[i])
			keel_rdm_stop_receiving(pairs->pair[i]);
	}
	for (size_t i = pairs->group.count; i--;) {
		int closed = pairs->pair[i] ? keel_rdm_close(&pairs->pair[i]->ep.fid.fid) : 0;

		ret = ret ? ret : closed;
	}
	keel_ep_destroy(&pairs->ep);
	pthread_mutex_destroy(&pairs->lock);
	fi_freeinfo(pairs->info);
	free(pairs);
	return ret;
}

static int bind_scalable(struct fid *fid, struct fid *other, uint64_t flags)
{
	int ret;

	if (other && other->fclass != FI_CLASS_AV && other->fclass != FI_CLASS_EQ) {
		keel_warn(EP_CTRL, "a scalable endpoint takes an AV and an EQ; bind CQs and "
				   "counters to its contexts");
		return -FI_EINVAL;
	}
	pthread_mutex_lock(&pairs_of(fid)->lock);
	ret = keel_ep_bind(fid, other, flags);
	pthread_mutex_unlock(&pairs_of(fid)->lock);
	return ret;
}

/* Every field of the struct is a count. */
static int sum_totals(struct keel_pairs *pairs, const struct fi_fid_var *var)
{
	uint64_t sums[sizeof(struct fi_keel_peer_totals) / sizeof(uint64_t)] = { 0 };
	uint64_t counts[KEEL_ARRAY_SIZE(sums)];

	if (!var || !var->val)
		return -FI_EINVAL;
	if (var->name != FI_KEEL_PEER_TOTALS)
		return -FI_ENOPROTOOPT;
	for (size_t i = 0; i < pairs->group.count; i++) {
		if (!pairs->pair[i] || fi_get_val(&pairs->pair[i]->ep.fid.fid, var->name, counts))
			continue;
		for (size_t j = 0; j < KEEL_ARRAY_SIZE(sums); j++)
			sums[j] += counts[j];
	}
	memcpy(var->val, sums, sizeof(sums));
	return 0;
}

static int control_scalable(struct fid *fid, int command, void *arg)
{
	struct keel_pairs *pairs = pairs_of(fid);
	int ret = -FI_ENOSYS;

	pthread_mutex_lock(&pairs->lock);
	if (command == FI_ENABLE)
		ret = keel_pairs_enable(pairs, pairs->group.first);
	else if (command == FI_GET_VAL)
		ret = sum_totals(pairs, arg);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		ret = keel_ep_access_op_flags(&pairs->ep, arg, command == FI_SETOPSFLAG, 0);
	pthread_mutex_unlock(&pairs->lock);
	return ret;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return fi_getopt(first_of(fid), level, name, value, len);
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t len)
{
	struct keel_pairs *pairs = pairs_of(fid);
	int ret = 0;

	pthread_mutex_lock(&pairs->lock);
	for (size_t i = 0; i < pairs->group.count && !ret; i++) {
		if (pairs->pair[i])
			ret = fi_setopt(&pairs->pair[i]->ep.fid.fid, level, name, value, len);
	}
	pthread_mutex_unlock(&pairs->lock);
	return ret;
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	struct keel_pairs *pairs = pairs_of(fid);
	int ret = -FI_EOPBADSTATE;
	size_t opened = 0;

	pthread_mutex_lock(&pairs->lock);
	for (size_t i = 0; i < pairs->group.count; i++)
		opened += !!pairs->pair[i];
	if (opened == 1)
		ret = fi_setname(first_of(fid), addr, len);
	else
		keel_warn(EP_CTRL, "name a scalable endpoint before opening its contexts");
	pthread_mutex_unlock(&pairs->lock);
	return ret;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return fi_getname(first_of(fid), addr, len);
}

static ssize_t refuse_message(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return -FI_EOPNOTSUPP;
}

static ssize_t refuse_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return -FI_EOPNOTSUPP;
}

static ssize_t refuse_atomic(struct keel_ep *ep, const struct keel_atomic_call *call,
			     uint64_t flags)
{
	return -FI_EOPNOTSUPP;
}

static const struct keel_ep_class class = {
	.send = refuse_message,
	.recv = refuse_message,
	.rma = refuse_rma,
	.atomic = refuse_atomic,
	.atomic_count = keel_atomic_count,
};

static struct fi_ops fid_ops = KEEL_FID_OPS(close_scalable, bind_scalable, control_scalable);
static struct fi_ops_cm cm_ops = KEEL_CONNECTIONLESS_OPS(set_name, get_name);

static struct fi_ops_ep ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = keel_no_cancel,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = keel_tx_context_open,
	.rx_ctx = keel_rx_context_open,
	.rx_size_left = keel_no_size_left,
	.tx_size_left = keel_no_size_left,
};

static int init_pairs(struct keel_pairs *pairs, struct keel_domain *domain,
		      const struct fi_info *info, void *context)
{
	pairs->tx_count = keel_max(info->ep_attr->tx_ctx_cnt, 1);
	pairs->group.rx_count = keel_max(info->ep_attr->rx_ctx_cnt, 1);
	pairs->group.count = keel_max(pairs->tx_count, pairs->group.rx_count);
	pairs->group.fid = &pairs->ep.fid.fid;
	if (pairs->group.count > KEEL_MAX_CONTEXTS) {
		keel_warn(EP_CTRL,
			  "a scalable endpoint has at most %d contexts in each direction, "
			  "and none that is shared",
			  KEEL_MAX_CONTEXTS);
		return -FI_EINVAL;
	}
	pairs->info = fi_dupinfo(info);
	if (!pairs->info)
		return -FI_ENOMEM;
	pairs->info->ep_attr->tx_ctx_cnt = 1;
	pairs->info->ep_attr->rx_ctx_cnt = 1;
	keel_proto_set_flags(&pairs->ep);
	return keel_ep_init(&pairs->ep, domain, pairs->info, &class, &fid_ops, context);
}

int keel_scalable_open(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		       void *context)
{
	struct keel_pairs *pairs = calloc(1, sizeof(*pairs));
	int ret;

	if (!pairs)
		return -FI_ENOMEM;
	ret = init_pairs(pairs, domain, info, context);
	if (ret) {
		fi_freeinfo(pairs->info);
		free(pairs);
		return ret;
	}
	pthread_mutex_init(&pairs->lock, NULL);
	pairs->ep.fid.fid.fclass = FI_CLASS_SEP;
	pairs->ep.fid.ops = &ep_ops;
	pairs->ep.fid.cm = &cm_ops;
	pairs->ep.fid.msg = &keel_msg_ops;
	pairs->ep.fid.tagged = &keel_tagged_ops;
	ret = keel_pairs_get(pairs, 0, &pairs->group.first);
	if (ret)
		close_scalable(&pairs->ep.fid.fid);
	else
		*fid = &pairs->ep.fid;
	return ret;
}
