/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/transfer.h"

#include "core/calls.h"
#include "proto/atomic.h"
#include "proto/order.h"
#include "proto/rndv_send.h"
#include "proto/send.h"
#include "proto/short_rma.h"
#include "proto/submit.h"
#include "rdm/peer_table.h"
#include "transport/shm/recv.h"

/* For a peer that may be in shared memory, where writes and reads take its companion. */
static KEEL_NOINLINE int prepare_local(struct keel_peer *peer, uint64_t flags,
				       struct keel_remote **remote)
{
	int ret;

	keel_cm_try_local(peer);
	if (keel_peer_is_shm(peer) && !(flags & KEEL_TRIGGERED))
		keel_shm_receive_each_lap(&peer->remote.link.shm);
	if (!peer->local.in_use)
		return keel_submit_prepare(*remote, flags);
	if (flags & FI_RMA) {
		if (!peer->sibling)
			keel_peer_get(peer->rdm, &peer->name, peer->context, KEEL_ROLE_COMPANION);
		if (!peer->sibling)
			return -FI_ENOMEM;
		*remote = &peer->sibling->remote;
	}
	ret = keel_submit_prepare(*remote, flags & ~FI_FENCE);
	return ret ? ret
		   : keel_order_prepare(&peer->remote,
					peer->sibling ? &peer->sibling->remote : NULL, flags);
}

/* Finds the peer, and room in its pending queue. */
static KEEL_NOINLINE int prepare_any_remote(struct keel_rdm *rdm, fi_addr_t addr, uint64_t flags,
					    struct keel_remote **remote)
{
	struct keel_peer *peer = keel_peer_cached(rdm, addr);
	int ret = 0;

	if (unlikely(!peer))
		ret = rdm->ep.enabled ? keel_peer_resolve(rdm, addr, &peer) : -FI_EOPBADSTATE;
	if (ret)
		return ret;
	if (rdm->engine.no_device)
		return -FI_ENODEV;
	*remote = &peer->remote;
	if (unlikely(peer->local.in_use || !keel_peer_is_up(peer)))
		return prepare_local(peer, flags, remote);
	return keel_submit_prepare(*remote, flags);
}

KEEL_INLINE int prepare_remote(struct keel_rdm *rdm, fi_addr_t addr, uint64_t flags,
			       struct keel_remote **remote)
{
	struct keel_peer *peer = keel_peer_cached(rdm, addr);

	if (unlikely(!peer || (flags & FI_FENCE) || !keel_link_can_post_now(&peer->remote.link) ||
		     peer->remote.ops.atomics >= keel_min(rdm->engine.queue_limit, KEEL_RC_DEPTH)))
		return prepare_any_remote(rdm, addr, flags, remote);
	*remote = &peer->remote;
	return 0;
}

/* False, with nothing done, unless the peer is in shared memory and the message can go at once. */
KEEL_INLINE bool try_send_in_place(struct keel_rdm *rdm, struct keel_peer *peer, const void *buf,
				   size_t len, uint64_t tag, uint64_t data, void *context,
				   uint64_t flags)
{
	if (!keel_peer_is_shm(peer))
		return false;
	keel_shm_receive_each_lap(&peer->remote.link.shm);
	return keel_eager_can_send_in_place(&rdm->engine, &peer->remote, buf, len, flags) &&
	       keel_eager_send_in_place(&rdm->engine, &peer->remote, buf, len, tag, data, context,
					flags);
}

/* The general path, which ends by unlocking the domain. */
static KEEL_NOINLINE ssize_t send_and_unlock(struct keel_rdm *rdm, const struct fi_msg_tagged *msg,
					     uint64_t flags)
{
	struct keel_remote *remote;
	ssize_t ret = prepare_remote(rdm, msg->addr, flags, &remote);

	return keel_submit_finish(rdm->ep.worker, ret ? ret : keel_send_start(remote, msg, flags),
				  flags);
}

ssize_t keel_rdm_send_buffer(struct fid_ep *fid, const void *buf, size_t len, void **desc,
			     fi_addr_t dest, uint64_t tag, uint64_t data, void *context,
			     uint64_t flags)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	const struct iovec iov = { (void *)buf, len };
	struct fi_msg_tagged msg;
	struct keel_peer *peer;
	ssize_t ret = 0;

	keel_worker_lock(rdm->ep.worker);
	peer = keel_peer_cached(rdm, dest);
	if (peer && keel_eager_can_send_now(&peer->remote, buf, len, flags)) {
		ret = keel_send_now(&peer->remote, buf, len, tag, data, context, flags);
	} else if (!peer || !try_send_in_place(rdm, peer, buf, len, tag, data, context, flags)) {
		msg = (struct fi_msg_tagged){ &iov, desc, 1, dest, tag, 0, context, data };
		if (!peer || !keel_rndv_can_start_now(&peer->remote, buf, len, flags))
			return send_and_unlock(rdm, &msg, flags);
		ret = keel_rndv_send_start(&peer->remote, &msg, len, flags);
	}
	keel_worker_unlock(rdm->ep.worker);
	return ret;
}

ssize_t keel_rdm_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (msg->iov_count == 1 && msg->msg_iov && !keel_names_device(ep->worker, msg->desc, 1))
		return keel_rdm_send_buffer(&ep->fid, msg->msg_iov->iov_base, msg->msg_iov->iov_len,
					    msg->desc, msg->addr, msg->tag, msg->data, msg->context,
					    flags);
	keel_worker_lock(ep->worker);
	return send_and_unlock(keel_rdm_of(ep), msg, flags);
}

static bool try_short_rma(struct keel_remote *remote, const struct fi_msg_rma *msg, uint64_t flags)
{
	const struct fi_rma_iov *target = msg->rma_iov;
	const struct iovec *local = msg->msg_iov;

	return msg->iov_count == 1 && msg->rma_iov_count == 1 && local && target &&
	       !keel_names_device(remote->engine->ep->worker, msg->desc, 1) &&
	       local->iov_len <= target->len &&
	       keel_short_rma_try(remote, local->iov_base, local->iov_len, target->addr,
				  target->key, msg->context, flags);
}

ssize_t keel_rdm_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct keel_remote *remote;
	ssize_t ret;

	keel_worker_lock(ep->worker);
	ret = prepare_remote(keel_rdm_of(ep), msg->addr, flags, &remote);
	if (!ret && !try_short_rma(remote, msg, flags))
		ret = keel_rma_start(remote, msg, flags);
	return keel_submit_finish(ep->worker, ret, flags);
}

ssize_t keel_rdm_rma_buffer(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t dest,
			    uint64_t addr, uint64_t key, void *context, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of(fid);
	struct keel_peer *peer;
	bool is_posted;

	keel_worker_lock(ep->worker);
	peer = keel_peer_cached(keel_rdm_of(ep), dest);
	is_posted = peer && keel_short_rma_try(&peer->remote, buf, len, addr, key, context, flags);
	keel_worker_unlock(ep->worker);
	if (likely(is_posted))
		return 0;
	return keel_rma_vector(fid, &(struct iovec){ buf, len }, &(void *){ desc }, 1, dest, addr,
			       key, context, 0, flags);
}

ssize_t keel_rdm_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags)
{
	struct keel_remote *remote;
	ssize_t ret;

	keel_worker_lock(ep->worker);
	ret = prepare_remote(keel_rdm_of(ep), call->peer, flags, &remote);
	return keel_submit_finish(ep->worker, ret ? ret : keel_atomic_start(remote, call, flags),
				  flags);
}

ssize_t keel_rdm_start_transmit(struct keel_rdm *rdm, const struct keel_call *call)
{
	const uint64_t flags = call->flags;
	struct keel_remote *remote;
	int ret = prepare_any_remote(rdm, keel_call_peer(call), flags, &remote);

	if (ret)
		return ret;
	if (flags & FI_ATOMIC)
		return keel_atomic_start(remote, &call->atomic, flags);
	return flags & FI_RMA ? keel_rma_start(remote, &call->rma, flags)
			      : keel_send_start(remote, &call->msg, flags);
}
