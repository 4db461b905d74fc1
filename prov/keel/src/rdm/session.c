/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/session.h"

#include "proto/unexpected.h"
#include "rdm/peer.h"
#include "util/log.h"

void keel_session_init(struct keel_session *session, struct keel_rdm *rdm)
{
	session->own_id = (uint64_t)rdm->incarnation << KEEL_INCARNATION_SHIFT |
			  keel_rdm_random(rdm) >> KEEL_INCARNATION_SHIFT;
	session->peer_id = 0;
	session->rails_sent = false;
}

/* A job that computes right through a long outage need not be harmed by it. */
static bool can_keep_session(const struct keel_peer *peer, int cause)
{
	return (keel_cause_is_path(cause) || cause == KEEL_CAUSE_ADDRESS) &&
	       !keel_remote_has_work(&peer->remote);
}

/* All of a peer's contexts are one source. While context 0 has a session, that speaks for it. */
static bool speaks_for_source(const struct keel_peer *peer)
{
	const struct keel_session *first = &peer->entry->origin->session;

	return !peer->context || !first->peer_id || first->gone_cause;
}

void keel_session_give_up(struct keel_peer *peer, int cause)
{
	struct keel_remote *remote = &peer->remote;
	bool lost_receives = false;

	if (cause == KEEL_CAUSE_PEER_CLOSED) {
		keel_peer_event_closed(peer);
	} else {
		keel_peer_event_failed(peer, cause);
		lost_receives = keel_session_has_heard(peer->session) && speaks_for_source(peer) &&
				keel_directed_fail(remote->source,
						   keel_directed_mark(remote->engine), cause);
	}
	if (lost_receives || !can_keep_session(peer, cause)) {
		keel_remote_reset(remote, cause, false);
		/* A new id, so that a peer that comes back cannot resume the old session. */
		keel_session_init(peer->session, peer->rdm);
	}
	peer->session->gone_cause = cause;
}

/*
 * Receives that were posted after the connection was found lost may be meant for the new session,
 * like work that was never posted. So may all receives, if a restart comes as a surprise.
 */
static struct keel_recv_mark end_of_old_receives(struct keel_peer *peer, bool restarted)
{
	if (peer->reconnect.found_lost)
		return peer->reconnect.receives_then;
	return restarted ? (struct keel_recv_mark){ { 0 } }
			 : keel_directed_mark(peer->remote.engine);
}

void keel_session_apply_hello(struct keel_peer *peer, const struct keel_hello *hello)
{
	struct keel_session *session = peer->session;
	struct keel_source *source = peer->remote.source;
	uint32_t incarnation = hello->session >> KEEL_INCARNATION_SHIFT;
	bool restarted = session->heard && session->peer_incarnation != incarnation;
	size_t dropped;

	if (session->peer_id && session->peer_id != hello->session) {
		keel_peer_event_failed(peer, KEEL_CAUSE_PEER_RESTARTED);
		if (speaks_for_source(peer))
			keel_directed_fail(source, end_of_old_receives(peer, restarted),
					   KEEL_CAUSE_PEER_RESTARTED);
		keel_remote_reset(&peer->remote, KEEL_CAUSE_PEER_RESTARTED, true);
		session->rails_sent = false;
	}
	session->peer_id = hello->session;
	session->peer_incarnation = incarnation;
	session->heard = true;
	peer->entry->origin->session.sibling_heard |= peer->context != 0;
	if (!restarted)
		return;
	keel_path_learn_rails(peer, NULL, 0);
	dropped = keel_unexpected_drop_orphans(source);
	if (dropped)
		keel_warn(
			EP_CTRL,
			"peer %s has restarted, so %zu earlier messages, whose payloads it had not "
			"sent, cannot be received",
			keel_peer_text(peer).text, dropped);
}
