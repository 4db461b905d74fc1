/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/transfer.h"

#include "core/calls.h"
#include "proto/atomic.h"
#include "proto/recv.h"
#include "proto/rma.h"
#include "proto/send.h"
#include "proto/submit.h"
#include "rdm/connect.h"

#define NOT_PLAIN (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)

/* Finds the link, and room on it. */
static int prepare_link(struct keel_rdm *rdm, fi_addr_t addr, uint64_t flags,
			struct keel_link **link)
{
	struct keel_peer *peer;
	int ret = rdm->ep.enabled ? keel_peer_resolve(rdm, addr, &peer) : -FI_EOPBADSTATE;

	if (ret)
		return ret;
	if (rdm->engine.stranded)
		return -FI_ENODEV;
	*link = &peer->link;
	return keel_submit_prepare(*link, flags);
}

/* The link, if the message can go the express way; else NULL. */
KEEL_INLINE struct keel_link *express_link(struct keel_rdm *rdm, const void *buf, size_t len,
					   fi_addr_t dest, uint64_t flags)
{
	struct keel_peer *peer = keel_peer_cached(rdm, dest);

	if (unlikely(!peer || !keel_send_can_express(&rdm->engine, &peer->link, buf, len, flags)))
		return NULL;
	return &peer->link;
}

static KEEL_NOINLINE ssize_t leave_after_post(struct keel_rdm *rdm, int answer)
{
	if (unlikely(answer))
		keel_link_handle_refused_express(&rdm->engine, answer);
	keel_domain_unlock(rdm->ep.domain);
	return 0;
}

static KEEL_NOINLINE ssize_t copy_post_and_leave(struct keel_rdm *rdm, const void *buf, size_t len,
						 struct keel_tx *tx)
{
	keel_copy(keel_tx_embedded_body(tx), buf, len);
	return leave_after_post(rdm, keel_link_post_express(&rdm->engine, tx->link));
}

ssize_t keel_rdm_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct iovec *iov = msg->iov_count == 1 ? msg->msg_iov : NULL;
	struct keel_rdm *rdm = keel_rdm_of(ep);
	struct keel_link *link;
	ssize_t ret;

	keel_domain_lock(ep->domain);
	link = iov ? express_link(rdm, iov->iov_base, iov->iov_len, msg->addr, flags) : NULL;
	if (link) {
		struct keel_tx *tx = keel_send_prepare_express(
			&rdm->engine, link, iov->iov_len, msg->tag, msg->data, msg->context, flags,
			keel_eager_traits(ep, msg->context, flags));

		return copy_post_and_leave(rdm, iov->iov_base, iov->iov_len, tx);
	}
	ret = prepare_link(rdm, msg->addr, flags, &link);
	return keel_submit_finish(&rdm->engine, ret ? ret : keel_send_start(link, msg, flags),
				  flags);
}

static KEEL_FALLBACK ssize_t enter_and_send(struct fid_ep *fid, const void *buf, size_t len,
					    fi_addr_t dest, uint64_t tag, uint64_t data,
					    void *context, uint64_t flags)
{
	const struct iovec iov = { (void *)buf, len };

	return keel_rdm_send(keel_ep_of(fid),
			     &(struct fi_msg_tagged){ &iov, NULL, 1, dest, tag, 0, context, data },
			     flags);
}

/* With a short payload and a biased gate, it makes no call but the driver's. */
KEEL_INLINE ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
				uint64_t tag, uint64_t data, void *context, uint64_t flags)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	struct keel_link *link;
	struct keel_tx *tx;
	uint32_t traits;
	int answer;

	if (unlikely(!keel_ep_try_lock_biased(&rdm->ep)))
		return enter_and_send(fid, buf, len, dest, tag, data, context, flags);
	link = express_link(rdm, buf, len, dest, flags);
	traits = keel_eager_traits(&rdm->ep, context, flags);
	/* Without counted injects, the compiler can drop all that concerns traits. */
	if (unlikely(!link || ((flags & FI_INJECT) && traits)))
		return enter_and_send(fid, buf, len, dest, tag, data, context, flags);
	keel_forget_loads();
	tx = keel_send_prepare_express(&rdm->engine, link, len, tag, data, context, flags, traits);
	if (!keel_copy_is_short(len))
		return copy_post_and_leave(rdm, buf, len, tx);
	keel_copy(keel_tx_embedded_body(tx), buf, len);
	answer = keel_link_post_express(&rdm->engine, link);
	if (unlikely(answer))
		return leave_after_post(rdm, answer);
	keel_ep_unlock_biased(&rdm->ep);
	return 0;
}

ssize_t keel_rdm_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	struct keel_link *link;
	ssize_t ret;

	keel_domain_lock(ep->domain);
	ret = prepare_link(rdm, msg->addr, flags, &link);
	return keel_submit_finish(&rdm->engine, ret ? ret : keel_rma_start(link, msg, flags),
				  flags);
}

ssize_t keel_rdm_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	struct keel_link *link;
	ssize_t ret;

	keel_domain_lock(ep->domain);
	ret = prepare_link(rdm, call->peer, flags, &link);
	return keel_submit_finish(&rdm->engine, ret ? ret : keel_atomic_start(link, call, flags),
				  flags);
}

KEEL_INLINE bool is_directed(const struct keel_rdm *rdm, fi_addr_t source)
{
	return source != FI_ADDR_UNSPEC && (rdm->ep.caps & FI_DIRECTED_RECV);
}

static ssize_t recv_inside(struct keel_rdm *rdm, const struct fi_msg_tagged *msg, uint64_t flags)
{
	bool claims = (flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM;
	struct keel_peer *source = NULL;
	ssize_t ret = rdm->ep.enabled ? 0 : -FI_EOPBADSTATE;

	/* A claim goes by its context alone: Open MPI passes the address of some other peer. */
	if (!ret && !claims && is_directed(rdm, msg->addr))
		ret = keel_peer_resolve(rdm, msg->addr, &source);
	if (ret)
		return ret;
	ret = keel_recv_post(rdm->engine.queue, msg, source ? &source->link : NULL, flags);
	/* The receive fails, unless the peer is back. */
	if (!ret && source && !(flags & FI_PEEK) && keel_peer_has_failed(source))
		keel_connect_seek(source);
	keel_poller_run_tasks(rdm->engine.poller);
	return ret;
}

/* Gives NULL for any source. False if the peer has to be looked up, or is gone. */
KEEL_INLINE bool find_source(struct keel_rdm *rdm, fi_addr_t addr, const struct keel_link **source)
{
	struct keel_peer *peer;

	*source = NULL;
	if (!is_directed(rdm, addr))
		return true;
	peer = keel_peer_cached(rdm, addr);
	if (unlikely(!peer || peer->gone_cause))
		return false;
	*source = &peer->link;
	return true;
}

KEEL_INLINE bool try_express_recv(struct keel_rdm *rdm, void *buf, size_t len, fi_addr_t addr,
				  uint64_t tag, uint64_t ignore, void *context, uint64_t flags)
{
	const struct keel_link *source;

	return find_source(rdm, addr, &source) &&
	       keel_recv_express(&rdm->engine, buf, len,
				 &(struct keel_pattern){ tag, ~ignore, source }, context, flags);
}

ssize_t keel_rdm_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct iovec *iov = !(flags & NOT_PLAIN) && msg->iov_count == 1 ? msg->msg_iov : NULL;
	struct keel_rdm *rdm = keel_rdm_of(ep);
	ssize_t ret = 0;

	keel_domain_lock(ep->domain);
	if (!iov || !try_express_recv(rdm, iov->iov_base, iov->iov_len, msg->addr, msg->tag,
				      msg->ignore, msg->context, flags))
		ret = recv_inside(rdm, msg, flags);
	keel_domain_unlock(ep->domain);
	return ret;
}

ssize_t keel_rdm_cancel(struct fid *fid, void *context)
{
	return keel_recv_cancel(keel_container_of(fid, struct keel_rdm, ep.fid.fid)->engine.queue,
				context);
}

static uint64_t send_flags(struct fid_ep *fid, uint64_t kind)
{
	return keel_ep_of(fid)->tx.flags | FI_SEND | kind;
}

static ssize_t rdm_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
			void *context)
{
	return send_buffer(fid, buf, len, dest, 0, 0, context, send_flags(fid, FI_MSG));
}

static ssize_t rdm_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t dest, void *context)
{
	return send_buffer(fid, buf, len, dest, 0, data, context,
			   send_flags(fid, FI_MSG | FI_REMOTE_CQ_DATA));
}

static ssize_t rdm_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	return send_buffer(fid, buf, len, dest, 0, 0, NULL, FI_SEND | FI_MSG | FI_INJECT);
}

static ssize_t rdm_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest)
{
	return send_buffer(fid, buf, len, dest, 0, data, NULL,
			   FI_SEND | FI_MSG | FI_INJECT | FI_REMOTE_CQ_DATA);
}

static ssize_t rdm_tsend(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, dest, tag, 0, context, send_flags(fid, FI_TAGGED));
}

static ssize_t rdm_tsenddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, dest, tag, data, context,
			   send_flags(fid, FI_TAGGED | FI_REMOTE_CQ_DATA));
}

static ssize_t rdm_tinject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			   uint64_t tag)
{
	return send_buffer(fid, buf, len, dest, tag, 0, NULL, FI_SEND | FI_TAGGED | FI_INJECT);
}

static ssize_t rdm_tinjectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			       fi_addr_t dest, uint64_t tag)
{
	return send_buffer(fid, buf, len, dest, tag, data, NULL,
			   FI_SEND | FI_TAGGED | FI_INJECT | FI_REMOTE_CQ_DATA);
}

static KEEL_FALLBACK ssize_t enter_and_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc,
					     fi_addr_t source, uint64_t tag, uint64_t ignore,
					     void *context)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	uint64_t flags = (rdm->ep.rx.flags & FI_COMPLETION) | FI_RECV | FI_TAGGED;
	ssize_t ret = 0;

	keel_domain_lock(rdm->ep.domain);
	if (unlikely(!try_express_recv(rdm, buf, len, source, tag, ignore, context, flags))) {
		const struct iovec iov = { buf, len };

		ret = recv_inside(
			rdm,
			&(struct fi_msg_tagged){ &iov, NULL, 1, source, tag, ignore, context, 0 },
			flags);
	}
	keel_domain_unlock(rdm->ep.domain);
	return ret;
}

/* With a biased gate, a lone receive makes no call. */
static ssize_t rdm_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			 uint64_t tag, uint64_t ignore, void *context)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	struct keel_recv_queue *queue = &rdm->engine.recv_queue;
	const struct keel_link *source;

	if (!keel_ep_try_lock_biased(&rdm->ep) ||
	    !keel_recv_would_be_lone(queue, buf, len, rdm->ep.rx.flags | FI_TAGGED) ||
	    !find_source(rdm, addr, &source))
		return enter_and_trecv(fid, buf, len, desc, addr, tag, ignore, context);
	keel_recv_post_lone(queue, buf, len, &(struct keel_pattern){ tag, ~ignore, source },
			    context, FI_TAGGED);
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
