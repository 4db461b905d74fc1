/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/cm_steps.h"

#include "nic/self_test.h"
#include "transport/shm/channel.h"

void keel_cm_reject(struct keel_cm_id *request, enum keel_rejection rejection)
{
	keel_cm_id_reject(request, &(uint8_t){ rejection }, 1);
}

void keel_cm_reject_waiting_request(struct keel_cm *cm)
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
	peer->rdm->ep.worker->totals.parkings += !peer->role;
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

void keel_cm_drain(struct keel_peer *peer, bool answered)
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
	else if (keel_peer_is_shm(peer) && !keel_peer_is_up(peer))
		peer->cm.want_conn |= peer->session->peer_id && !peer->cm.parked;
	else
		note_failure(peer, cause);
	keel_cm_drain(peer, cause == KEEL_CAUSE_REJECTED || cause == KEEL_CAUSE_NO_LISTENER);
}

void keel_cm_give_up(struct keel_peer *peer, int cause)
{
	if (!peer->cm.fatal_cause)
		peer->cm.fatal_cause = cause;
	keel_link_stop_rx(&peer->remote.link);
	keel_cm_disconnect(peer, cause);
}

/* For a spare adapter, or one whose port was down at fi_enable(). */
static void run_self_test(const struct keel_peer *peer)
{
	const struct keel_rail *rail = &peer->cm.path.listener->rail;

	keel_self_test_run(keel_rail_nic(rail), &rail->addr);
}

/* What a connection on the adapter needs, so that the peer can be found on another path. */
static void prepare_for_failover(struct keel_peer *peer, bool was_on_first)
{
	if (peer->first.has_worked && !keel_path_is_first(peer, &peer->cm.path) &&
	    keel_cm_takes_precedence(peer))
		keel_path_probe_start(peer, keel_reconnect_return_delay(peer, was_on_first));
	if (!peer->session->rails_sent)
		keel_path_send_rails(peer);
	peer->session->rails_sent = true;
}

void keel_cm_start_link(struct keel_peer *peer)
{
	bool was_on_first = keel_path_is_first(peer, &peer->peer_event.path);
	bool had_worked = peer->first.has_worked, is_shm = keel_peer_is_shm(peer);
	int cause;

	if (!is_shm)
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
	peer->local.failures = 0;
	keel_session_note_connected(peer->session);
	if (!is_shm)
		keel_path_note_connected(peer, &peer->cm.path);
	/* The peer's choice of a first path is no move. */
	if (!had_worked && peer->first.has_worked && !peer->peer_event.state)
		keel_peer_event_init(peer);
	keel_peer_event_connected(peer);
	keel_reconnect_note_connection(peer);
	keel_path_probe_stop(&peer->path_probe);
	if (!is_shm)
		prepare_for_failover(peer, was_on_first);
}

static struct keel_private_data own_hello(const struct keel_peer *peer)
{
	return keel_hello_encode(&(struct keel_hello){
		.session = peer->session->own_id,
		.your_session = peer->session->peer_id,
		.epoch = peer->cm.epoch,
		.params = keel_remote_own_params(&peer->remote),
		.name = peer->rdm->name,
		.context = peer->rdm->context,
		.your_context = peer->context,
		.role = peer->role,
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
	if (keel_epoch_is_after(hello->epoch, peer->cm.epoch))
		peer->cm.epoch = hello->epoch;
}

static void handle_established(void *owner, struct keel_cm_id *cm_id)
{
	struct keel_peer *peer = owner;
	struct keel_hello hello;

	if (keel_cm_is_requesting(peer)) {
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
		keel_cm_reject_waiting_request(&peer->cm);
	} else if (keel_peer_is_up(peer) ||
		   (peer->remote.link.primary.caps & KEEL_CHANNEL_ACTIVE_SENDS_FIRST)) {
		/* The peer's first packet has started the link, or has to. */
		return;
	}
	keel_cm_start_link(peer);
	keel_rdm_run_tasks(peer->rdm);
}

static void handle_cm_id_ended(void *owner, struct keel_cm_id *cm_id, int cause)
{
	int rejection = cause == KEEL_CAUSE_REJECTED && cm_id->data.len ? *cm_id->data.bytes : 0;
	struct keel_peer *peer = owner;

	if (rejection == KEEL_REJECT_NO_CONTEXT)
		cause = KEEL_CAUSE_NO_CONTEXT;
	if (rejection == KEEL_REJECT_NO_QP) {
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

static void fail_local_attempt(struct keel_peer *peer, int error)
{
	keel_local_note_failure(peer, error);
	keel_cm_disconnect(peer, KEEL_CAUSE_REJECTED);
}

static void handle_local_response(struct keel_channel *channel, int error)
{
	struct keel_peer *peer = keel_peer_of_link(keel_link_of(channel));
	struct keel_hello hello;

	if (error) {
		fail_local_attempt(peer, error);
	} else if (!keel_hello_decode_local(&hello, &peer->remote.link.shm.conn->greeting.data)) {
		keel_cm_give_up(peer, KEEL_CAUSE_PROTOCOL);
	} else {
		apply_hello(peer, &hello);
		keel_cm_start_link(peer);
	}
}

/* It takes no turn, and has no time limit: the socket tells a stopped peer from a dead one. */
static void begin_local_attempt(struct keel_peer *peer)
{
	struct keel_cm *cm = &peer->cm;

	keel_cm_reject_waiting_request(cm);
	keel_timer_stop(&cm->timer);
	keel_turn_end(&cm->turn, false);
	keel_path_probe_stop(&peer->path_probe);
	keel_reconnect_reset(&peer->reconnect);
	cm->path = keel_path_first(peer);
}

bool keel_cm_send_local_request(struct keel_peer *peer)
{
	struct keel_private_data hello;
	int ret;

	if (!keel_local_connect(peer))
		return false;
	begin_local_attempt(peer);
	peer->cm.parked = false;
	peer->cm.epoch = keel_epoch_next(peer->cm.epoch);
	peer->rdm->totals.attempts++;
	hello = own_hello(peer);
	ret = keel_shm_channel_request(&peer->remote.link.shm, &hello, handle_local_response);
	if (ret)
		fail_local_attempt(peer, ret);
	return true;
}

void keel_cm_accept_local_request(struct keel_peer *peer)
{
	struct keel_private_data response;
	struct keel_hello hello;
	int ret;

	keel_hello_decode(&hello, &peer->local.request->greeting.data);
	keel_local_open_request(peer);
	begin_local_attempt(peer);
	apply_hello(peer, &hello);
	response = own_hello(peer);
	ret = keel_shm_channel_accept(&peer->remote.link.shm, &response);
	if (ret)
		fail_local_attempt(peer, ret);
}

static void begin_attempt(struct keel_peer *peer)
{
	uint64_t limit = keel_reconnect_begin_attempt(peer);

	keel_qp_budget_take(&keel_rdm_admission(peer->rdm)->budget, &peer->parking.qp_user);
	peer->cm.turn.protected_for = keel_reconnect_protection(peer);
	keel_cm_set_timer(peer, limit);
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
	cm->epoch = keel_epoch_next(cm->epoch);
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

void keel_cm_make_attempt(struct keel_peer *peer)
{
	if (peer->cm.request)
		accept_request(peer);
	else
		send_request(peer);
}
