/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/cm.h"

#include "nic/self_test.h"
#include "proto/closing.h"
#include "rdm/peer.h"
#include "util/clock.h"

/* How long a peer that has sent CLOSE, and waits for the ack, may take to disconnect. */
#define CLOSE_WAIT KEEL_SECOND

static struct keel_peer *peer_of(struct keel_link *link)
{
	return keel_container_of(link, struct keel_peer, remote.link);
}

static void set_timer(struct keel_peer *peer, uint64_t delay)
{
	keel_timer_start(&peer->cm.timer, &peer->rdm->ep.domain->reactor, delay);
}

/* The two ways of being CONNECTING: this side has accepted the peer's request, or makes its own. */
static bool is_accepting(const struct keel_peer *peer)
{
	return keel_peer_state(peer) == KEEL_CHANNEL_CONNECTING && peer->cm.cm_id &&
	       peer->cm.cm_id->accepted;
}

static bool is_requesting(const struct keel_peer *peer)
{
	return keel_peer_state(peer) == KEEL_CHANNEL_CONNECTING && !is_accepting(peer);
}

/* When requests cross, both sides must pick the same one. That side also probes the first path. */
static bool takes_precedence(const struct keel_peer *peer)
{
	int order = keel_name_compare(&peer->rdm->name, &peer->name);

	return order ? order > 0 : !peer->loopback;
}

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

void keel_cm_reject(struct keel_cm_id *request, enum keel_rejection rejection)
{
	keel_cm_id_reject(request, &(uint8_t){ rejection }, 1);
}

static void reject_waiting_request(struct keel_cm *cm)
{
	if (cm->request)
		keel_cm_reject(cm->request, KEEL_REJECT_BUSY);
	cm->request = NULL;
}

/* One that was quiesced ends in order to return to the first path. */
static void note_connection_lost(struct keel_peer *peer)
{
	bool returns =
		!keel_path_is_first(peer, &peer->cm.path) && peer->remote.link.flow.quiescing;

	keel_path_probe_stop(&peer->path_probe);
	peer->cm.report_loss = !returns;
	if (returns) {
		peer->cm.path = keel_path_first(peer);
		keel_reconnect_reset(&peer->reconnect);
	}
}

static void note_parked(struct keel_peer *peer)
{
	keel_path_probe_stop(&peer->path_probe);
	keel_reconnect_note_parked(&peer->reconnect);
	/* A peer that was removed from the AV may yet come back for a large message. */
	if (keel_list_empty(&peer->remote.ops.list))
		keel_parking_want(peer, false);
	peer->cm.parked = true;
	/* The peer may forget them. */
	peer->session->rails_sent = false;
}

static void note_failure(struct keel_peer *peer, int cause)
{
	struct keel_cm *cm = &peer->cm;

	keel_reconnect_note_failure(peer, cause);
	/* The next attempt gets a new path record. */
	if (keel_cm_id_suspect_path(cm->cm_id, cause) && !keel_peer_is_up(peer) &&
	    peer->reconnect.attempts == 1)
		keel_reconnect_note_inconclusive(&peer->reconnect);
	if (keel_peer_is_up(peer))
		note_connection_lost(peer);
	else
		cm->report_loss = keel_cause_is_path(cause) || cause == KEEL_CAUSE_DEVICE_GONE ||
				  cause == KEEL_CAUSE_NO_PORT_NUMBER;
	/* Reconnect even when idle, to detect a failure and to be able to send CLOSE. */
	cm->want_conn |= peer->session->peer_id && !cm->parked;
}

/* Any state -> DRAINING. */
static void drain(struct keel_peer *peer, bool answered)
{
	struct keel_cm *cm = &peer->cm;

	keel_timer_stop(&cm->timer);
	keel_turn_end(&cm->turn, answered);
	keel_link_disconnect(&peer->remote.link);
	keel_cm_id_close(cm->cm_id);
	cm->cm_id = NULL;
}

void keel_cm_disconnect(struct keel_peer *peer, int cause)
{
	if (cause == KEEL_CAUSE_FLUSHED)
		cause = KEEL_CAUSE_QP_FAILED;
	if (keel_peer_state(peer) == KEEL_CHANNEL_DRAINING || peer->rdm->destroying) {
		keel_reconnect_refine_cause(&peer->reconnect, cause);
		return;
	}
	if (peer->remote.link.flow.park_agreed)
		note_parked(peer);
	else
		note_failure(peer, cause);
	drain(peer, cause == KEEL_CAUSE_REJECTED || cause == KEEL_CAUSE_NO_LISTENER);
}

void keel_cm_give_up(struct keel_peer *peer, int cause)
{
	if (!peer->cm.fatal_cause)
		peer->cm.fatal_cause = cause;
	keel_rc_stop_rx(&peer->remote.link.rc);
	keel_cm_disconnect(peer, cause);
}

/* For a spare adapter, or one whose port was down at fi_enable(). */
static void run_self_test(const struct keel_peer *peer)
{
	const struct keel_rail *rail = &peer->cm.path.listener->rail;

	keel_self_test_run(keel_rail_nic(rail), &rail->addr);
}

/* CONNECTING -> READY. */
static void start_link(struct keel_peer *peer)
{
	bool was_on_first = keel_path_is_first(peer, &peer->peer_event.path);
	bool had_worked = peer->first.has_worked;
	int cause;

	run_self_test(peer);
	cause = keel_remote_start(&peer->remote, &peer->cm.params);
	if (cause) {
		keel_cm_give_up(peer, cause);
		return;
	}
	keel_timer_stop(&peer->cm.timer);
	keel_turn_end(&peer->cm.turn, true);
	peer->cm.want_conn = false;
	peer->cm.parked = false;
	keel_session_note_connected(peer->session);
	keel_path_note_connected(peer, &peer->cm.path);
	/* The peer's choice of a first path is no move. */
	if (!had_worked && peer->first.has_worked && !peer->peer_event.state)
		keel_peer_event_init(peer);
	keel_peer_event_connected(peer);
	keel_reconnect_note_connection(peer);
	keel_path_probe_stop(&peer->path_probe);
	if (peer->first.has_worked && !keel_path_is_first(peer, &peer->cm.path) &&
	    takes_precedence(peer))
		keel_path_probe_start(peer, keel_reconnect_return_delay(peer, was_on_first));
	if (!peer->session->rails_sent)
		keel_path_send_rails(peer);
	peer->session->rails_sent = true;
}

static struct keel_private_data own_hello(const struct keel_peer *peer)
{
	return keel_hello_encode(&(struct keel_hello){
		.session = peer->session->own_id,
		.your_session = peer->session->peer_id,
		.epoch = peer->cm.epoch,
		.params = keel_remote_own_params(&peer->remote),
		.name = peer->rdm->name,
		.loopback = peer->loopback,
		.from_spare_rail = peer->cm.path.listener != peer->rdm->listeners,
	});
}

static void apply_hello(struct keel_peer *peer, const struct keel_hello *hello)
{
	keel_session_apply_hello(peer, hello);
	peer->cm.params = hello->params;
	/* An ack counts only if both sides still mean the same session. */
	if (hello->your_session != peer->session->own_id)
		peer->cm.params.link.ack = 0;
	if ((int32_t)(hello->epoch - peer->cm.epoch) > 0)
		peer->cm.epoch = hello->epoch;
}

static void handle_established(void *owner, struct keel_cm_id *cm_id)
{
	struct keel_peer *peer = owner;
	struct keel_hello hello;

	if (is_requesting(peer)) {
		if (!keel_hello_decode(&hello, &cm_id->data)) {
			keel_cm_give_up(peer, KEEL_CAUSE_PROTOCOL);
			return;
		}
		/* A spare listener's port number may have gone to another endpoint since. */
		if (keel_name_compare(&peer->cm.path.remote, &peer->name) &&
		    keel_name_compare(&hello.name, &peer->name)) {
			keel_cm_disconnect(peer, KEEL_CAUSE_NO_LISTENER);
			return;
		}
		apply_hello(peer, &hello);
		reject_waiting_request(&peer->cm);
	} else if (keel_peer_is_up(peer) ||
		   (peer->remote.link.primary.caps & KEEL_CHANNEL_ACTIVE_SENDS_FIRST)) {
		/* The peer's first packet has started the link, or has to. */
		return;
	}
	start_link(peer);
	keel_rdm_run_tasks(peer->rdm);
}

static void handle_cm_id_ended(void *owner, struct keel_cm_id *cm_id, int cause)
{
	struct keel_peer *peer = owner;

	if (cause == KEEL_CAUSE_REJECTED && cm_id->data.len &&
	    *cm_id->data.bytes == KEEL_REJECT_NO_QP) {
		cause = KEEL_CAUSE_PEER_HAS_NO_QP;
		/* Then the adapter that has run out is this side's too. */
		if (keel_addr_same_host(&cm_id->local, &cm_id->peer))
			keel_qp_budget_lower(&keel_rdm_admission(peer->rdm)->budget);
	}
	keel_cm_disconnect(peer, cause);
	keel_rdm_run_tasks(peer->rdm);
}

static const struct keel_cm_id_ops cm_id_ops = { .established = handle_established,
						 .ended = handle_cm_id_ended };

static void begin_attempt(struct keel_peer *peer)
{
	uint64_t limit = keel_reconnect_begin_attempt(peer);

	keel_qp_budget_take(&keel_rdm_admission(peer->rdm)->budget, &peer->parking.qp_user);
	peer->cm.turn.protected_for = keel_reconnect_protection(peer);
	set_timer(peer, limit);
	keel_path_probe_host_after(peer, limit / 2);
	keel_path_probe_start(peer, keel_reconnect_probe_delay(peer));
}

static int open_channel(struct keel_peer *peer)
{
	const struct keel_rail *rail = &peer->cm.path.listener->rail;
	int ret = keel_rc_channel_open(&peer->remote.link.rc, rail->reg_ctx, rail->port);

	if (ret == -FI_ENOMEM)
		keel_qp_budget_lower(&keel_rdm_admission(peer->rdm)->budget);
	return ret;
}

/* CLOSED -> CONNECTING, by a request of this side's. */
static void send_request(struct keel_peer *peer)
{
	struct keel_cm *cm = &peer->cm;
	union keel_addr dest = keel_path_dest(&cm->path);
	struct keel_private_data hello;
	int ret;

	begin_attempt(peer);
	cm->epoch++;
	peer->rdm->totals.attempts++;
	ret = keel_path_open(&cm->path, &cm->cm_id);
	if (!ret) {
		keel_cm_id_own(cm->cm_id, &cm_id_ops, peer);
		ret = open_channel(peer);
	}
	if (ret) {
		keel_cm_disconnect(peer, keel_path_cause_of(&cm->path, ret));
		return;
	}
	hello = own_hello(peer);
	ret = keel_cm_id_connect(cm->cm_id, &peer->remote.link.rc.qp, &dest, hello.bytes,
				 hello.len);
	if (ret)
		keel_cm_disconnect(peer, ret == -FI_EADDRINUSE ? KEEL_CAUSE_NO_PORT_NUMBER
							       : KEEL_CAUSE_NO_ROUTE);
}

/* CLOSED -> CONNECTING, by the peer's request. */
static void accept_request(struct keel_peer *peer)
{
	struct keel_cm *cm = &peer->cm;
	struct keel_cm_id *request = cm->request;
	struct keel_private_data response;
	struct keel_hello hello;
	int ret;

	cm->request = NULL;
	cm->path = cm->request_path;
	begin_attempt(peer);
	/* The peer may have withdrawn it while the old QP drained, or it waited for its turn. */
	ret = request->ended ? -FI_ECONNABORTED : open_channel(peer);
	if (ret) {
		keel_cm_reject(request, ret == -FI_ENOMEM ? KEEL_REJECT_NO_QP : KEEL_REJECT_BUSY);
		keel_cm_disconnect(peer, ret == -FI_ECONNABORTED
						 ? KEEL_CAUSE_REJECTED
						 : keel_path_cause_of(&cm->path, ret));
		return;
	}
	/* The peer may write before this side has started, so the PSN must be trusted now. */
	run_self_test(peer);
	keel_hello_decode(&hello, &request->data);
	apply_hello(peer, &hello);
	response = own_hello(peer);
	cm->cm_id = request;
	keel_cm_id_own(request, &cm_id_ops, peer);
	if (keel_cm_id_accept(request, &peer->remote.link.rc.qp, response.bytes, response.len))
		keel_cm_disconnect(peer, KEEL_CAUSE_DISCONNECTED);
}

static void make_attempt(struct keel_peer *peer)
{
	if (peer->cm.request)
		accept_request(peer);
	else
		send_request(peer);
}

static void begin_turn(struct keel_turn *turn, uint64_t excused)
{
	struct keel_peer *peer = keel_container_of(turn, struct keel_peer, cm.turn);

	keel_reconnect_note_wait(peer, excused);
	make_attempt(peer);
}

/* An accept costs nothing more as it waits, and on iWARP a request cannot be withdrawn. */
static void lose_turn(struct keel_turn *turn)
{
	struct keel_peer *peer = keel_container_of(turn, struct keel_peer, cm.turn);

	if (!is_requesting(peer) || keel_cm_id_is_tied_to_request(peer->cm.cm_id))
		return;
	keel_reconnect_note_inconclusive(&peer->reconnect);
	drain(peer, false);
}

/* While CLOSED: makes the next attempt, now or in its turn. */
static void ask_for_turn(struct keel_peer *peer)
{
	struct keel_admission *admission = keel_rdm_admission(peer->rdm);
	struct keel_cm *cm = &peer->cm;
	struct keel_turn_queue *queue = cm->request ? &admission->accepts : &admission->requests;

	/* A request that replaces another keeps its place. */
	if (cm->request && cm->turn.queue == queue)
		return;
	/* Even if this attempt fails, another must follow; but the peer repeats its own request. */
	if (!cm->request)
		cm->parked = false;
	keel_timer_stop(&cm->timer);
	keel_turn_end(&cm->turn, false);
	if (keel_turn_ask(&cm->turn, queue, cm->request || keel_reconnect_is_urgent(peer))) {
		make_attempt(peer);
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
	struct keel_peer *peer = peer_of(link);
	struct keel_cm *cm = &peer->cm;

	keel_admission_put_qp(keel_rdm_admission(peer->rdm), &peer->parking.qp_user);
	/* Only a receive asked for this attempt, and the sweep will ask again. */
	if (cm->want_conn && !keel_session_has_heard(peer->session)) {
		cm->want_conn = false;
		keel_reconnect_reset(&peer->reconnect);
	}
	if (!cm->fatal_cause && !cm->request && needs_connection(peer))
		cm->fatal_cause = keel_reconnect_verdict(peer);
	if (cm->fatal_cause) {
		keel_session_give_up(peer, cm->fatal_cause);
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

	if (cm->request) {
		ask_for_turn(peer);
	} else if (needs_connection(peer)) {
		set_timer(peer, keel_reconnect_backoff(peer));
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

/* Returns why a request is rejected, or 0 if it is to replace whatever the peer has now. */
static int check_request(const struct keel_peer *peer, const struct keel_hello *hello,
			 const struct keel_path *path)
{
	const struct keel_cm *cm = &peer->cm;

	/* A request of this side's that is slow on another path has probably been lost. */
	if (is_requesting(peer) && cm->cm_id->requested && takes_precedence(peer) &&
	    (keel_path_equal(path, &cm->path) || !keel_reconnect_attempt_is_slow(peer)))
		return KEEL_REJECT_CROSSING;
	if ((keel_peer_is_up(peer) || is_accepting(peer)) &&
	    hello->session == peer->session->peer_id && (int32_t)(hello->epoch - cm->epoch) <= 0)
		return KEEL_REJECT_STALE;
	return 0;
}

/* This side's request has crossed the peer's and lost, but on iWARP it cannot be withdrawn. */
static bool awaits_rejection(const struct keel_peer *peer)
{
	return is_requesting(peer) && keel_cm_id_is_tied_to_request(peer->cm.cm_id) &&
	       !takes_precedence(peer) &&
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
	reject_waiting_request(&peer->cm);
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
	    (is_accepting(peer) && !keel_reconnect_attempt_is_slow(peer)))
		return;
	if (keel_peer_state(peer) == KEEL_CHANNEL_CLOSED && !keel_peer_is_idle(peer))
		set_timer(peer, 0);
	else
		keel_cm_disconnect(peer, KEEL_CAUSE_NO_ANSWER);
	peer->cm.path = *path;
	keel_reconnect_note_new_path(&peer->reconnect);
}

static void handle_needs_connection(struct keel_link *link)
{
	struct keel_peer *peer = peer_of(link);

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
	struct keel_peer *peer = peer_of(link);

	if (!is_accepting(peer))
		return;
	if (!peer->cm.cm_id->connected)
		keel_cm_id_note_data(peer->cm.cm_id);
	start_link(peer);
}

static void handle_failed(struct keel_link *link, int cause)
{
	if (!keel_cm_id_will_explain(peer_of(link)->cm.cm_id, cause))
		keel_cm_disconnect(peer_of(link), cause);
}

static void handle_ended(struct keel_link *link, int cause)
{
	struct keel_peer *peer = peer_of(link);

	/* A peer that waits for the ack of its CLOSE disconnects when it has that. */
	if (cause == KEEL_CAUSE_PEER_CLOSED && (link->flow.due & KEEL_DUE_ACK) &&
	    keel_peer_is_up(peer)) {
		peer->cm.fatal_cause = cause;
		set_timer(peer, CLOSE_WAIT);
	} else {
		keel_cm_give_up(peer, cause);
	}
}

static bool handle_rails(struct keel_link *link, const struct keel_header *header, size_t len)
{
	struct keel_peer *peer = peer_of(link);

	peer->spare_names.unstriped = (uint8_t)le64toh(header->arg);
	if (!keel_path_learn_rails(peer, header + 1, len))
		return false;
	keel_path_correct(peer, &peer->cm.path);
	return true;
}

static void handle_quiesced(struct keel_link *link)
{
	if (keel_link_is_up(link))
		keel_cm_disconnect(peer_of(link), KEEL_CAUSE_NONE);
}

static bool handle_may_park(struct keel_link *link)
{
	return keel_parking_is_allowed(peer_of(link));
}

static void handle_park_called_off(struct keel_link *link)
{
	struct keel_peer *peer = peer_of(link);

	keel_qp_budget_keep(&keel_rdm_admission(peer->rdm)->budget, &peer->parking.qp_user);
}

bool keel_cm_save(struct keel_peer *peer)
{
	struct keel_saved_peer *saved = &peer->entry->saved;

	if (!keel_peer_is_idle(peer) || (peer->session->peer_id && !peer->cm.parked))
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
	return !needs_connection(peer) && !(is_accepting(peer) && peer->cm.cm_id->connected);
}

void keel_cm_destroy(struct keel_peer *peer)
{
	keel_timer_stop(&peer->cm.timer);
	keel_turn_end(&peer->cm.turn, false);
	keel_path_probe_stop(&peer->path_probe);
	keel_cm_id_close(peer->cm.request);
	keel_cm_id_close(peer->cm.cm_id);
	peer->cm.request = NULL;
	peer->cm.cm_id = NULL;
	keel_remote_destroy(&peer->remote);
	keel_admission_put_qp(keel_rdm_admission(peer->rdm), &peer->parking.qp_user);
}
