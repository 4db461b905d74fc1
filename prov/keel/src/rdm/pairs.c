/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/pairs.h"

#include "core/ep_control.h"
#include "rdm/open.h"

/* Their counters are compared with thresholds, or bound to regions, under one lock. */
#define ONE_WORKER_CAPS (FI_TRIGGER | FI_RMA_EVENT)

int keel_pairs_get(struct keel_pairs *pairs, size_t index, struct keel_rdm **rdm)
{
	const struct keel_rdm *first = pairs->group.first;
	struct keel_worker *worker;
	int ret;

	*rdm = pairs->pair[index];
	if (*rdm)
		return 0;
	ret = keel_workers_get(pairs->ep.domain, pairs->ep.caps & ONE_WORKER_CAPS ? 0 : index,
			       &worker);
	if (!ret)
		ret = keel_rdm_open(worker, pairs->info, &pairs->group, index, rdm);
	if (ret)
		return ret;
	pairs->pair[index] = *rdm;
	(*rdm)->engine.awaits_rx_cq = index < pairs->group.rx_count;
	if (first) {
		(*rdm)->shm.is_permitted = first->shm.is_permitted;
		(*rdm)->engine.own_queue.min_multi_recv = first->engine.own_queue.min_multi_recv;
	}
	return 0;
}

static int enable(struct keel_pairs *pairs, struct keel_rdm *rdm)
{
	struct keel_ep *ep = &rdm->ep;
	int ret = 0;

	if (ep->enabled)
		return 0;
	if (pairs->ep.av && !ep->av)
		ret = keel_ep_bind(&ep->fid.fid, &pairs->ep.av->fid.fid, 0);
	if (ret)
		return ret;
	keel_worker_lock_slow(ep->worker);
	if (!ep->eq)
		keel_eq_share(&ep->eq, pairs->ep.eq);
	ret = keel_ep_enable_with(ep, 0);
	keel_worker_unlock_slow(ep->worker);
	if (!ret)
		keel_rdm_group_set(&pairs->group, rdm->context, rdm);
	return ret;
}

int keel_pairs_enable(struct keel_pairs *pairs, struct keel_rdm *rdm)
{
	int ret = enable(pairs, pairs->group.first);

	if (ret)
		return ret;
	if (!pairs->ep.eq)
		keel_eq_share(&pairs->ep.eq, pairs->group.first->ep.eq);
	pairs->ep.enabled = true;
	return enable(pairs, rdm);
}
