/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/cm.h"

#include "proto/closing.h"
#include "rdm/cm_steps.h"
#include "util/clock.h"

/* How long a peer that has sent CLOSE, and waits for the ack, may take to disconnect. */
#define CLOSE_WAIT KEEL_SECOND

/* Without CLOSE the peer would take this endpoint for failed. That is worth a short wait. */
static bool owes_close(const struct keel_peer *peer)
{
	return peer->session->peer_id && !peer->session->gone_cause &&
	       keel_reconnect_is_recent(peer) &&
	       peer->remote.link.close_state != KEEL_LINK_CLOSE_SENT;
}

static bool needs_connection(const struct keel_peer *peer)
{
	if (keel_ep_is_closing(&peer->rdm->ep))
		return keel_remote_has_work(&peer->remote) || owes_close(peer);
	/* An operation that only waits for a parked peer goes on when that connects. */
	return peer->cm.want_conn || (peer->cm.parked ? keel_link_has_work(&peer->remote.link)
						      : keel_remote_has_work(&peer->remote));
}

void keel_cm_try_local(struct keel_peer *peer)
{
	if (keel_peer_is_idle(peer))
		keel_cm_send_local_request(peer);
}

/* A first request by the adapter may come from a local peer that had found no socket yet. */
static bool prefers_local(const struct keel_peer *peer)
{
	return !peer->cm.request || (!keel_session_has_heard(peer->session) &&
				     peer->cm.request_path.listener == peer->rdm->listeners);
}

static void begin_turn(struct keel_turn *turn, uint64_t excused)
{
	struct keel_peer *peer = keel_container_of(turn, struct keel_peer, cm.turn);

	keel_reconnect_note_wait(peer, excused);
	keel_cm_make_attempt(peer);
}

/* An accept costs nothing more as it waits, and on iWARP a request cannot be withdrawn. */
static void lose_turn(struct keel_turn *turn)
{
	struct keel_peer *peer = keel_container_of(turn, struct keel_peer, cm.turn);

	if (!keel_cm_is_requesting(peer) || keel_cm_id_is_tied_to_request(peer->cm.cm_id))
		return;
	keel_reconnect_note_inconclusive(&peer->reconnect);
	keel_cm_drain(peer, false);
}

/* While CLOSED: makes the next attempt, now or in its turn. */
static void ask_for_turn(struct keel_peer *peer)
{
	struct keel_admission *admission = keel_rdm_admission(peer->rdm);
	struct keel_cm *cm = &peer->cm;
	struct keel_turn_queue *queue = cm->request ? &admission->accepts : &admission->requests;

	if (peer->local.request) {
		keel_cm_accept_local_request(peer);
		return;
	}
	/* A request that replaces another keeps its place. */
	if ((cm->request && cm->turn.queue == queue) ||
	    (prefers_local(peer) && keel_cm_send_local_request(peer)))
		return;
	/* Even if this attempt fails, another must follow; but the peer repeats its own request. */
	if (!cm->request)
		cm->parked = false;
	keel_timer_stop(&cm->timer);
	keel_turn_end(&cm->turn, false);
	if (keel_turn_ask(&cm->turn, queue, cm->request || keel_reconnect_is_urgent(peer))) {
		keel_cm_make_attempt(peer);
		return;
	}
	keel_path_probe_forget_host(&peer->path_probe);
	/* The attempts in front of it may all be on a path that has failed. */
	if (peer->reconnect.since && !cm->request)
		keel_path_probe_start(peer, keel_reconnect_probe_delay(peer));
}

/* DRAINING -> CLOSED. This is the one place that decides what comes next. */
static void handle_disconnected(struct keel_link *link)
{
	struct keel_peer *peer = keel_peer_of_link(link);
	struct keel_cm *cm = &peer->cm;
	bool has_request = cm->request || peer->local.request;

	keel_admission_put_qp(keel_rdm_admission(peer->rdm), &peer->parking.qp_user);
	/* Only a receive asked for this attempt, and the sweep will ask again. */
	if (cm->want_conn && !keel_session_has_heard(peer->session)) {
		cm->want_conn = false;
		keel_reconnect_reset(&peer->reconnect);
	}
	if (!cm->fatal_cause && !has_request && needs_connection(peer))
		cm->fatal_cause = keel_reconnect_verdict(peer);
	if (cm->fatal_cause) {
		keel_session_give_up(peer, cm->fatal_cause);
		keel_local_end_session(peer);
		keel_reconnect_reset(&peer->reconnect);
		keel_path_choose_first(peer);
		cm->path = keel_path_first(peer);
		cm->fatal_cause = KEEL_CAUSE_NONE;
		cm->want_conn = false;
		cm->parked = false;
	} else if (cm->report_loss && needs_connection(peer)) {
		keel_peer_event_suspended(peer, peer->reconnect.cause);
	}
	cm->report_loss = false;

	if (has_request) {
		ask_for_turn(peer);
	} else if (needs_connection(peer)) {
		keel_cm_set_timer(peer,
				  keel_max(keel_reconnect_backoff(peer), keel_local_backoff(peer)));
	} else {
		keel_reconnect_reset(&peer->reconnect);
		keel_path_probe_stop(&peer->path_probe);
	}
}

static void handle_timer(struct keel_timer *timer)
{
	struct keel_peer *peer = keel_container_of(timer, struct keel_peer, cm.timer);

	if (keel_peer_state(peer) == KEEL_CHANNEL_CLOSED)
		ask_for_turn(peer);
	else
		keel_cm_disconnect(peer, KEEL_CAUSE_NO_ANSWER);
	keel_rdm_run_tasks(peer->rdm);
}

static bool is_stale(const struct keel_peer *peer, const struct keel_hello *hello)
{
	return (keel_peer_is_up(peer) || keel_cm_is_accepting(peer)) &&
	       hello->session == peer->session->peer_id &&
	       !keel_epoch_is_after(hello->epoch, peer->cm.epoch);
}

/* Returns why a request is rejected, or 0 if it is to replace whatever the peer has now. */
static int check_request(const struct keel_peer *peer, const struct keel_hello *hello,
			 const struct keel_path *path)
{
	const struct keel_cm *cm = &peer->cm;

	if (peer->local.request || (keel_cm_is_requesting(peer) && keel_peer_is_shm(peer)))
		return KEEL_REJECT_CROSSING;
	/* A request of this side's that is slow on another path has probably been lost. */
	if (keel_cm_is_requesting(peer) && cm->cm_id->requested && keel_cm_takes_precedence(peer) &&
	    (keel_path_equal(path, &cm->path) || !keel_reconnect_attempt_is_slow(peer)))
		return KEEL_REJECT_CROSSING;
	return is_stale(peer, hello) ? KEEL_REJECT_STALE : 0;
}

/* It beats any attempt on the adapter. */
void keel_cm_handle_local_request(struct keel_peer *peer, struct keel_shm_conn *request,
				  const struct keel_hello *hello)
{
	if (is_stale(peer, hello) || (keel_cm_is_requesting(peer) && keel_peer_is_shm(peer) &&
				      keel_cm_takes_precedence(peer))) {
		keel_local_defer(request);
		return;
	}
	if (!keel_local_keep_request(peer, request))
		return;
	if (keel_peer_state(peer) == KEEL_CHANNEL_CLOSED)
		ask_for_turn(peer);
	else
		keel_cm_disconnect(peer, KEEL_CAUSE_DISCONNECTED);
}

/* This side's request has crossed the peer's and lost, but on iWARP it cannot be withdrawn. */
static bool awaits_rejection(const struct keel_peer *peer)
{
	return keel_cm_is_requesting(peer) && keel_cm_id_is_tied_to_request(peer->cm.cm_id) &&
	       !keel_cm_takes_precedence(peer) &&
	       (keel_path_equal(&peer->cm.request_path, &peer->cm.path) ||
		!keel_reconnect_attempt_is_slow(peer));
}

void keel_cm_handle_request(struct keel_peer *peer, struct keel_cm_id *request,
			    const struct keel_hello *hello, struct keel_path path)
{
	int rejection = check_request(peer, hello, &path);

	if (rejection) {
		keel_cm_reject(request, rejection);
		return;
	}
	keel_cm_reject_waiting_request(&peer->cm);
	peer->cm.request = request;
	peer->cm.request_path = path;
	if (keel_peer_state(peer) == KEEL_CHANNEL_CLOSED)
		ask_for_turn(peer);
	else if (!awaits_rejection(peer))
		keel_cm_disconnect(peer, KEEL_CAUSE_DISCONNECTED);
}

/* A probe has found the peer: on the first path if it is connected, and otherwise on another. */
static void handle_path_found(struct keel_peer *peer, const struct keel_path *path)
{
	if (peer->cm.fatal_cause || peer->cm.request)
		return;
	if (keel_peer_is_up(peer)) {
		keel_reconnect_note_return(peer);
		if (!keel_ep_is_closing(&peer->rdm->ep))
			keel_link_quiesce(&peer->remote.link);
		return;
	}
	if (keel_reconnect_is_overdue(peer) ||
	    (keel_cm_is_accepting(peer) && !keel_reconnect_attempt_is_slow(peer)))
		return;
	if (keel_peer_state(peer) == KEEL_CHANNEL_CLOSED && !keel_peer_is_idle(peer))
		keel_cm_set_timer(peer, 0);
	else
		keel_cm_disconnect(peer, KEEL_CAUSE_NO_ANSWER);
	peer->cm.path = *path;
	keel_reconnect_note_new_path(&peer->reconnect);
}

static void handle_needs_connection(struct keel_link *link)
{
	struct keel_peer *peer = keel_peer_of_link(link);

	if (keel_peer_is_idle(peer) && !peer->rdm->destroying && needs_connection(peer))
		ask_for_turn(peer);
}

void keel_cm_want_connection(struct keel_peer *peer)
{
	peer->cm.want_conn = !keel_peer_is_up(peer) && !peer->rdm->engine.no_device;
	handle_needs_connection(&peer->remote.link);
}

/* The peer has the response. Until rdma_cm says so, its packets would get no ack and no PAUSE. */
static void handle_early_packet(struct keel_link *link)
{
	struct keel_peer *peer = keel_peer_of_link(link);

	if (!keel_cm_is_accepting(peer))
		return;
	if (peer->cm.cm_id && !peer->cm.cm_id->connected)
		keel_cm_id_note_data(peer->cm.cm_id);
	keel_cm_start_link(peer);
}

static void handle_failed(struct keel_link *link, int cause)
{
	if (!keel_cm_id_will_explain(keel_peer_of_link(link)->cm.cm_id, cause))
		keel_cm_disconnect(keel_peer_of_link(link), cause);
}

static void handle_ended(struct keel_link *link, int cause)
{
	struct keel_peer *peer = keel_peer_of_link(link);

	/* A peer that waits for the ack of its CLOSE disconnects when it has that. */
	if (cause == KEEL_CAUSE_PEER_CLOSED && (link->flow.due & KEEL_DUE_ACK) &&
	    keel_peer_is_up(peer)) {
		peer->cm.fatal_cause = cause;
		keel_cm_set_timer(peer, CLOSE_WAIT);
	} else {
		keel_cm_give_up(peer, cause);
	}
	if (cause == KEEL_CAUSE_PEER_EXITED && peer->sibling)
		keel_cm_give_up(peer->sibling, cause);
}

static bool handle_rails(struct keel_link *link, const struct keel_header *header, size_t len)
{
	struct keel_peer *peer = keel_peer_of_link(link);

	peer->spare_names.unstriped = (uint8_t)le64toh(header->arg);
	if (!keel_path_learn_rails(peer, header + 1, len))
		return false;
	keel_path_correct(peer, &peer->cm.path);
	return true;
}

static void handle_quiesced(struct keel_link *link)
{
	if (keel_link_is_up(link))
		keel_cm_disconnect(keel_peer_of_link(link), KEEL_CAUSE_NONE);
}

static bool handle_may_park(struct keel_link *link)
{
	return keel_parking_is_allowed(keel_peer_of_link(link));
}

static void handle_park_called_off(struct keel_link *link)
{
	struct keel_peer *peer = keel_peer_of_link(link);

	keel_qp_budget_keep(&keel_rdm_admission(peer->rdm)->budget, &peer->parking.qp_user);
}

bool keel_cm_save(struct keel_peer *peer)
{
	struct keel_saved_peer *saved = &peer->entry->saved;

	/* Its companion's work is yet to be ordered before what follows. */
	if (!keel_peer_is_idle(peer) || (peer->session->peer_id && !peer->cm.parked) ||
	    (peer->local.in_use && peer->sibling))
		return false;
	*saved = (struct keel_saved_peer){ .parked = peer->cm.parked,
					   .epoch = peer->cm.epoch,
					   .path = peer->cm.path,
					   .first = peer->first,
					   .peer_event = peer->peer_event };
	saved->valid = keel_remote_save(&peer->remote, &saved->remote);
	return saved->valid;
}

static void restore(struct keel_peer *peer, const struct keel_saved_peer *saved)
{
	keel_remote_restore(&peer->remote, &saved->remote);
	peer->cm.parked = saved->parked;
	peer->cm.epoch = saved->epoch;
	peer->peer_event = saved->peer_event;
	/* That of its last connection, which may have left a first path that is still down. */
	if (saved->parked)
		peer->cm.path = saved->path;
}

void keel_cm_init(struct keel_peer *peer, struct keel_source *source)
{
	static const struct keel_turn_ops turn_ops = { begin_turn, lose_turn };
	static const struct keel_link_cm_ops link_ops = {
		.needs_connection = handle_needs_connection,
		.early_packet = handle_early_packet,
		.failed = handle_failed,
		.ended = handle_ended,
		.disconnected = handle_disconnected,
		.rails = handle_rails,
		.quiesced = handle_quiesced,
		.may_park = handle_may_park,
		.park_called_off = handle_park_called_off,
	};
	const struct keel_saved_peer *saved = &peer->entry->saved;

	keel_remote_init(&peer->remote, &peer->rdm->engine, &link_ops, source);
	peer->remote.is_self = keel_peer_is_self(peer);
	keel_timer_init(&peer->cm.timer, handle_timer);
	peer->cm.turn.ops = &turn_ops;
	peer->first = saved->first;
	keel_path_choose_first(peer);
	peer->cm.path = keel_path_first(peer);
	keel_path_probe_init(&peer->path_probe, handle_path_found);
	keel_parking_init(peer);
	keel_peer_event_init(peer);
	if (saved->valid)
		restore(peer, saved);
}

bool keel_cm_close(struct keel_peer *peer)
{
	/* What an endpoint sent to itself can no longer be received. */
	if (keel_peer_is_self(peer))
		return true;
	if (keel_peer_is_up(peer))
		return keel_closing_send_close(&peer->remote);
	if (peer->cm.parked)
		handle_needs_connection(&peer->remote.link);
	if (keel_peer_is_idle(peer))
		return !keel_remote_has_work(&peer->remote);
	/* What the peer lacks is known once the QP is gone. */
	if (peer->cm.fatal_cause)
		return !keel_closing_owes_peer(&peer->remote);
	/* On iWARP an established connection is not READY until the peer's first packet. */
	return !needs_connection(peer) &&
	       !(keel_cm_is_accepting(peer) && peer->cm.cm_id && peer->cm.cm_id->connected);
}

void keel_cm_destroy(struct keel_peer *peer)
{
	keel_timer_stop(&peer->cm.timer);
	keel_turn_end(&peer->cm.turn, false);
	keel_path_probe_stop(&peer->path_probe);
	keel_local_defer_kept(&peer->local);
	keel_cm_id_close(peer->cm.request);
	keel_cm_id_close(peer->cm.cm_id);
	peer->cm.request = NULL;
	peer->cm.cm_id = NULL;
	keel_remote_destroy(&peer->remote);
	keel_admission_put_qp(keel_rdm_admission(peer->rdm), &peer->parking.qp_user);
}
