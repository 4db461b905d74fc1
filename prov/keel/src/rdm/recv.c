/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/recv.h"

#include "proto/recv.h"
#include "rdm/peer_table.h"

#define NOT_PLAIN (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)

KEEL_INLINE bool is_directed(const struct keel_rdm *rdm, fi_addr_t source)
{
	return source != FI_ADDR_UNSPEC && (rdm->ep.caps & FI_DIRECTED_RECV);
}

ssize_t keel_rdm_start_recv(struct keel_rdm *rdm, const struct fi_msg_tagged *msg, uint64_t flags)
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
	return ret;
}

/* The general path, under the lock. */
static ssize_t post_recv(struct keel_rdm *rdm, const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t ret = keel_rdm_start_recv(rdm, msg, flags);

	keel_rdm_run_tasks(rdm);
	return ret;
}

/* Sets `*source`, unless any will do. False if the receive needs the general path. */
KEEL_INLINE bool find_source(struct keel_rdm *rdm, fi_addr_t addr, struct keel_source **source)
{
	struct keel_peer_entry *entry;

	if (!is_directed(rdm, addr))
		return true;
	entry = keel_peer_entry_cached(rdm, addr);
	if (unlikely(!entry || entry->session.gone_cause))
		return false;
	*source = &entry->source;
	return true;
}

/* False, with nothing done, if the receive needs the general path. */
KEEL_INLINE bool try_post_fast(struct keel_rdm *rdm, void *buf, size_t len, void *desc,
			       fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context,
			       uint64_t flags)
{
	struct keel_source *source = NULL;

	return find_source(rdm, addr, &source) &&
	       keel_recv_try_post_fast(&rdm->engine, buf, len, desc, tag, ignore, source, context,
				       flags);
}

ssize_t keel_rdm_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct iovec *iov = !(flags & NOT_PLAIN) && msg->iov_count == 1 ? msg->msg_iov : NULL;
	struct keel_rdm *rdm = keel_rdm_of(ep);
	ssize_t ret = 0;

	keel_worker_lock(ep->worker);
	if (!iov || keel_names_device(ep->worker, msg->desc, 1) ||
	    !try_post_fast(rdm, iov->iov_base, iov->iov_len,
			   keel_desc_at(&ep->worker->regions.by_desc, msg->desc, 0), msg->addr,
			   msg->tag, msg->ignore, msg->context, flags))
		ret = post_recv(rdm, msg, flags);
	keel_worker_unlock(ep->worker);
	return ret;
}

static KEEL_FALLBACK ssize_t lock_and_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc,
					    fi_addr_t source, uint64_t tag, uint64_t ignore,
					    void *context)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	uint64_t flags = (rdm->ep.rx.flags & FI_COMPLETION) | FI_RECV | FI_TAGGED;
	ssize_t ret = 0;

	keel_worker_lock(rdm->ep.worker);
	if (unlikely(!try_post_fast(rdm, buf, len, desc, source, tag, ignore, context, flags))) {
		const struct iovec iov = { buf, len };

		ret = post_recv(rdm,
				&(struct fi_msg_tagged){ &iov, &(void *){ desc }, 1, source, tag,
							 ignore, context, 0 },
				flags);
	}
	keel_worker_unlock(rdm->ep.worker);
	return ret;
}

static KEEL_FALLBACK ssize_t take_and_unlock(struct keel_rdm *rdm, void *buf,
					     struct keel_message *message, void *context)
{
	keel_recv_take_short(&rdm->engine, &rdm->ep, message, buf, context);
	keel_ep_unlock_biased(&rdm->ep);
	return 0;
}

/* With a biased lock it makes no call, if no message waits or the oldest is short and fits. */
ssize_t keel_rdm_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
		       uint64_t tag, uint64_t ignore, void *context)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	struct keel_recv_queue *queue = &rdm->engine.own_queue;
	struct keel_pattern pattern = { tag, ~ignore, NULL };
	struct keel_message *message;

	if (unlikely(!keel_ep_try_lock_biased(&rdm->ep) ||
		     !find_source(rdm, source, &pattern.source) ||
		     !keel_is_surely_buffer(buf, len)))
		return lock_and_trecv(fid, buf, len, desc, source, tag, ignore, context);
	if (queue->match[1].unexpected_count) {
		message = keel_recv_find_short(&rdm->engine, &rdm->ep, len, &pattern);
		if (likely(message))
			return take_and_unlock(rdm, buf, message, context);
	} else if (likely(keel_recv_can_post_fast(queue))) {
		keel_recv_post_fast(queue, buf, len, desc, &pattern, context,
				    (rdm->ep.rx.flags & FI_COMPLETION) | FI_RECV | FI_TAGGED);
		keel_ep_unlock_biased(&rdm->ep);
		return 0;
	}
	return lock_and_trecv(fid, buf, len, desc, source, tag, ignore, context);
}
