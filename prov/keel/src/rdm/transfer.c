/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/transfer.h"

#include "core/calls.h"
#include "proto/atomic.h"
#include "proto/recv.h"
#include "proto/rma.h"
#include "proto/send.h"
#include "proto/submit.h"
#include "rdm/peer_table.h"

#define NOT_PLAIN (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)

/* Finds the peer, and room in its pending queue. */
static int prepare_remote(struct keel_rdm *rdm, fi_addr_t addr, uint64_t flags,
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
	return keel_submit_prepare(*remote, flags);
}

/* The peer, if the message can take the fast path; else NULL. */
KEEL_INLINE struct keel_remote *find_fast_remote(struct keel_rdm *rdm, const void *buf, size_t len,
						 fi_addr_t dest, uint64_t flags)
{
	struct keel_peer *peer = keel_peer_cached(rdm, dest);

	if (unlikely(!peer ||
		     !keel_eager_can_send_fast(&rdm->engine, &peer->remote, buf, len, flags)))
		return NULL;
	return &peer->remote;
}

static KEEL_NOINLINE ssize_t unlock_after_post(struct keel_remote *remote, int error)
{
	if (unlikely(error))
		keel_rc_handle_post_error(&remote->link.rc, error);
	keel_domain_unlock(remote->engine->ep->domain);
	return 0;
}

static KEEL_NOINLINE ssize_t copy_post_and_unlock(void *payload, const void *buf, size_t len,
						  struct keel_remote *remote, struct keel_dp *dp)
{
	keel_copy(payload, buf, len);
	return unlock_after_post(remote, keel_rc_post_inline(dp, &remote->link.rc));
}

/* The general path, which ends by unlocking the domain. */
static KEEL_NOINLINE ssize_t send_and_unlock(struct keel_rdm *rdm, const struct fi_msg_tagged *msg,
					     uint64_t flags)
{
	struct keel_remote *remote;
	ssize_t ret = prepare_remote(rdm, msg->addr, flags, &remote);

	return keel_submit_finish(rdm->ep.domain, ret ? ret : keel_send_start(remote, msg, flags),
				  flags);
}

/* For one buffer, with any flags and either kind of lock. */
static KEEL_FALLBACK ssize_t lock_and_send(struct fid_ep *fid, const void *buf, size_t len,
					   void **desc, fi_addr_t dest, uint64_t tag, uint64_t data,
					   void *context, uint64_t flags)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	struct keel_dp *dp = &rdm->ep.domain->poller.dp;
	struct keel_remote *remote;
	void *payload;

	keel_domain_lock(rdm->ep.domain);
	remote = find_fast_remote(rdm, buf, len, dest, flags);
	if (!remote) {
		const struct iovec iov = { (void *)buf, len };

		return send_and_unlock(
			rdm, &(struct fi_msg_tagged){ &iov, desc, 1, dest, tag, 0, context, data },
			flags);
	}
	payload = keel_eager_prepare_fast(&rdm->engine, dp, remote, len, tag, data, context, flags,
					  keel_eager_tx_flags(&rdm->ep, flags));
	return copy_post_and_unlock(payload, buf, len, remote, dp);
}

ssize_t keel_rdm_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (msg->iov_count == 1 && msg->msg_iov)
		return lock_and_send(&ep->fid, msg->msg_iov->iov_base, msg->msg_iov->iov_len,
				     msg->desc, msg->addr, msg->tag, msg->data, msg->context,
				     flags);
	keel_domain_lock(ep->domain);
	return send_and_unlock(keel_rdm_of(ep), msg, flags);
}

/* With a short payload and a biased lock, it makes no call but the driver's. */
KEEL_INLINE ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				fi_addr_t dest, uint64_t tag, uint64_t data, void *context,
				uint64_t kind)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	uint64_t flags = FI_SEND | kind | (kind & FI_INJECT ? 0 : rdm->ep.tx.flags);
	unsigned int tx_flags = KEEL_TX_MESSAGE | (kind & FI_INJECT ? 0 : KEEL_TX_SIGNALED);
	struct keel_remote *remote;
	struct keel_dp *dp;
	void *payload;
	int error;

	if (unlikely(!keel_ep_try_lock_biased(&rdm->ep)))
		return lock_and_send(fid, buf, len, kind & FI_INJECT ? NULL : &(void *){ desc },
				     dest, tag, data, context, flags);
	remote = find_fast_remote(rdm, buf, len, dest, flags);
	/* Only the usual completion is handled here, so that the packet's flags are constant. */
	if (unlikely(!remote || tx_flags != keel_eager_tx_flags(&rdm->ep, flags)))
		return lock_and_send(fid, buf, len, kind & FI_INJECT ? NULL : &(void *){ desc },
				     dest, tag, data, context, flags);
	keel_forget_loads();
	dp = &rdm->ep.domain->poller.dp;
	payload = keel_eager_prepare_fast(&rdm->engine, dp, remote, len, tag, data, context, flags,
					  tx_flags);
	if (!keel_copy_is_short(len))
		return copy_post_and_unlock(payload, buf, len, remote, dp);
	keel_copy(payload, buf, len);
	error = keel_rc_post_inline(dp, &remote->link.rc);
	if (unlikely(error))
		return unlock_after_post(remote, error);
	keel_ep_unlock_biased(&rdm->ep);
	return 0;
}

ssize_t keel_rdm_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct keel_remote *remote;
	ssize_t ret;

	keel_domain_lock(ep->domain);
	ret = prepare_remote(keel_rdm_of(ep), msg->addr, flags, &remote);
	return keel_submit_finish(ep->domain, ret ? ret : keel_rma_start(remote, msg, flags),
				  flags);
}

ssize_t keel_rdm_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags)
{
	struct keel_remote *remote;
	ssize_t ret;

	keel_domain_lock(ep->domain);
	ret = prepare_remote(keel_rdm_of(ep), call->peer, flags, &remote);
	return keel_submit_finish(ep->domain, ret ? ret : keel_atomic_start(remote, call, flags),
				  flags);
}

KEEL_INLINE bool is_directed(const struct keel_rdm *rdm, fi_addr_t source)
{
	return source != FI_ADDR_UNSPEC && (rdm->ep.caps & FI_DIRECTED_RECV);
}

/* The general path, under the lock. */
static ssize_t post_recv(struct keel_rdm *rdm, const struct fi_msg_tagged *msg, uint64_t flags)
{
	bool claims = (flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM;
	struct keel_peer_entry *entry = NULL;
	ssize_t ret = rdm->ep.enabled ? 0 : -FI_EOPBADSTATE;

	/* A claim goes by its context alone: Open MPI passes the address of some other peer. */
	if (!ret && !claims && is_directed(rdm, msg->addr))
		ret = keel_peer_entry_resolve(rdm, msg->addr, &entry);
	if (ret)
		return ret;
	ret = keel_recv_post(rdm->engine.queue, msg, entry ? &entry->source : NULL, flags);
	/* The receive fails, unless the peer is back. */
	if (!ret && entry && !(flags & FI_PEEK) && keel_session_has_failed(&entry->session) &&
	    keel_peer_wake(rdm, entry))
		keel_cm_want_connection(entry->peer);
	keel_rdm_run_tasks(rdm);
	return ret;
}

/* False, with nothing done, if the receive needs the general path; or a call, unless `may_call`. */
KEEL_INLINE bool try_post_fast(struct keel_rdm *rdm, void *buf, size_t len, void *desc,
			       fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context,
			       uint64_t flags, bool may_call)
{
	struct keel_peer_entry *entry;

	if (!is_directed(rdm, addr))
		return keel_recv_try_post_fast(&rdm->engine, buf, len, desc, tag, ignore, NULL,
					       context, flags, may_call);
	entry = keel_peer_entry_cached(rdm, addr);
	return likely(entry && !entry->session.gone_cause) &&
	       keel_recv_try_post_fast(&rdm->engine, buf, len, desc, tag, ignore, &entry->source,
				       context, flags, may_call);
}

ssize_t keel_rdm_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct iovec *iov = !(flags & NOT_PLAIN) && msg->iov_count == 1 ? msg->msg_iov : NULL;
	struct keel_rdm *rdm = keel_rdm_of(ep);
	ssize_t ret = 0;

	keel_domain_lock(ep->domain);
	if (!iov || !try_post_fast(rdm, iov->iov_base, iov->iov_len,
				   keel_desc_at(&ep->domain->regions.by_desc, msg->desc, 0),
				   msg->addr, msg->tag, msg->ignore, msg->context, flags, true))
		ret = post_recv(rdm, msg, flags);
	keel_domain_unlock(ep->domain);
	return ret;
}

static ssize_t rdm_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
			void *context)
{
	return send_buffer(fid, buf, len, desc, dest, 0, 0, context, FI_MSG);
}

static ssize_t rdm_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t dest, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, 0, data, context, FI_MSG | FI_REMOTE_CQ_DATA);
}

static ssize_t rdm_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, dest, 0, 0, NULL, FI_MSG | FI_INJECT);
}

static ssize_t rdm_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, dest, 0, data, NULL,
			   FI_MSG | FI_INJECT | FI_REMOTE_CQ_DATA);
}

static ssize_t rdm_tsend(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, tag, 0, context, FI_TAGGED);
}

static ssize_t rdm_tsenddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, tag, data, context,
			   FI_TAGGED | FI_REMOTE_CQ_DATA);
}

static ssize_t rdm_tinject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			   uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, dest, tag, 0, NULL, FI_TAGGED | FI_INJECT);
}

static ssize_t rdm_tinjectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			       fi_addr_t dest, uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, dest, tag, data, NULL,
			   FI_TAGGED | FI_INJECT | FI_REMOTE_CQ_DATA);
}

static KEEL_FALLBACK ssize_t lock_and_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc,
					    fi_addr_t source, uint64_t tag, uint64_t ignore,
					    void *context)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	uint64_t flags = (rdm->ep.rx.flags & FI_COMPLETION) | FI_RECV | FI_TAGGED;
	ssize_t ret = 0;

	keel_domain_lock(rdm->ep.domain);
	if (unlikely(!try_post_fast(rdm, buf, len, desc, source, tag, ignore, context, flags,
				    true))) {
		const struct iovec iov = { buf, len };

		ret = post_recv(rdm,
				&(struct fi_msg_tagged){ &iov, &(void *){ desc }, 1, source, tag,
							 ignore, context, 0 },
				flags);
	}
	keel_domain_unlock(rdm->ep.domain);
	return ret;
}

/* With a biased lock, and no unexpected message, a receive like the last makes no call. */
static ssize_t rdm_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			 uint64_t tag, uint64_t ignore, void *context)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	const struct keel_match *match = keel_match_of(&rdm->engine.own_queue, FI_TAGGED);

	if (!keel_ep_try_lock_biased(&rdm->ep) || match->unexpected_count ||
	    !try_post_fast(rdm, buf, len, desc, source, tag, ignore, context,
			   (rdm->ep.rx.flags & FI_COMPLETION) | FI_RECV | FI_TAGGED, false))
		return lock_and_trecv(fid, buf, len, desc, source, tag, ignore, context);
	keel_ep_unlock_biased(&rdm->ep);
	return 0;
}

struct fi_ops_msg keel_rdm_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = keel_recv,
	.recvv = keel_recvv,
	.recvmsg = keel_recvmsg,
	.send = rdm_send,
	.sendv = keel_sendv,
	.sendmsg = keel_sendmsg,
	.inject = rdm_inject,
	.senddata = rdm_senddata,
	.injectdata = rdm_injectdata,
};

struct fi_ops_tagged keel_rdm_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = rdm_trecv,
	.recvv = keel_trecvv,
	.recvmsg = keel_trecvmsg,
	.send = rdm_tsend,
	.sendv = keel_tsendv,
	.sendmsg = keel_tsendmsg,
	.inject = rdm_tinject,
	.senddata = rdm_tsenddata,
	.injectdata = rdm_tinjectdata,
};
