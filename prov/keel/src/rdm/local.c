/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/local.h"

#include "proto/order.h"
#include "rdm/peer.h"
#include "transport/shm/iface.h"
#include "util/log.h"

#define FIRST_BACKOFF KEEL_MILLISECOND

enum {
	/*
	 * They take some seconds, in which the ranks of a starting job take their descriptors in.
	 */
	MOST_FAILURES = 12
};

static const char *describe(int error)
{
	switch (error) {
	case -FI_EACCES:
		return "the peer is another user's, or this user namespace cannot tell";
	case -FI_EMFILE:
	case -FI_EBUSY:
		return "descriptors have run short: raise `ulimit -n`";
	case -EFBIG:
		return "its size is above the limit: raise `ulimit -f`";
	case -FI_ECONNRESET:
		return "the peer has declined it: its log says why";
	case -FI_EADDRINUSE:
		return "another process has the name of this endpoint's socket";
	default:
		return fi_strerror(-error);
	}
}

void keel_local_explain(struct keel_rdm *rdm, int error)
{
	uint64_t bit = UINT64_C(1) << -error % 64;

	if (!(rdm->shm.errors_logged & bit))
		keel_warn(EP_CTRL, "%s uses the adapter in place of shared memory: %s",
			  keel_addr_text(&rdm->addr).text, describe(error));
	rdm->shm.errors_logged |= bit;
}

/* A link that has been given writes or reads needs the adapter until they are done. */
static bool has_rma(const struct keel_peer *peer)
{
	const struct keel_op *op;

	keel_list_for_each(op, &peer->remote.ops.list, node) {
		if (op->flags & FI_RMA)
			return true;
	}
	return keel_link_has_rdma(&peer->remote.link);
}

static bool prepare(struct keel_peer *peer)
{
	struct keel_link_group *links = &peer->rdm->engine.links;
	struct keel_worker *worker = peer->rdm->ep.worker;
	int ret;

	if (has_rma(peer))
		return false;
	ret = links->shm ? 0 : keel_shm_iface_get(&worker->poller, &worker->reg_ctx, &links->shm);
	if (ret) {
		keel_local_note_failure(peer, ret);
		return false;
	}
	if (!peer->local.in_use)
		keel_order_begin(&peer->remote);
	peer->local.in_use = true;
	return true;
}

bool keel_local_connect(struct keel_peer *peer)
{
	const struct keel_shm_name name = { keel_peer_addr(peer), peer->context };
	struct keel_shm_conn *conn;
	int ret;

	if (!peer->rdm->shm.listener.ops || keel_peer_is_companion(peer) || peer->local.is_refused)
		return false;
	ret = keel_shm_conn_connect(&conn, &peer->rdm->ep.worker->reactor, &name);
	if (ret && ret != -FI_ECONNREFUSED)
		keel_local_note_failure(peer, ret);
	if (ret || !prepare(peer)) {
		keel_shm_conn_close(conn);
		return false;
	}
	keel_link_open_shm(&peer->remote.link, conn);
	return true;
}

void keel_local_defer(struct keel_shm_conn *request)
{
	if (request)
		keel_shm_conn_defer(request);
	keel_shm_conn_close(request);
}

void keel_local_defer_kept(struct keel_local *local)
{
	keel_local_defer(local->request);
	local->request = NULL;
}

bool keel_local_keep_request(struct keel_peer *peer, struct keel_shm_conn *request)
{
	if (!prepare(peer)) {
		keel_shm_conn_close(request);
		return false;
	}
	keel_local_defer_kept(&peer->local);
	peer->local.request = request;
	return true;
}

void keel_local_open_request(struct keel_peer *peer)
{
	keel_link_open_shm(&peer->remote.link, peer->local.request);
	peer->local.request = NULL;
}

void keel_local_note_failure(struct keel_peer *peer, int error)
{
	if (error == -FI_EBUSY && ++peer->local.failures < MOST_FAILURES)
		return;
	peer->local.failures = 0;
	peer->local.is_refused = true;
	keel_local_explain(peer->rdm, error);
}

uint64_t keel_local_backoff(struct keel_peer *peer)
{
	unsigned int failures = peer->local.failures;

	return failures ? keel_rdm_jitter(peer->rdm, FIRST_BACKOFF << failures) : 0;
}

void keel_local_end_session(struct keel_peer *peer)
{
	peer->local = (struct keel_local){ .request = peer->local.request,
					   .in_use = peer->local.request };
	keel_order_forget(&peer->remote);
}
