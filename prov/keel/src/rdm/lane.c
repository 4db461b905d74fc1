/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/lane.h"

#include "nic/self_test.h"
#include "util/clock.h"
#include "util/lines.h"
#include "util/log.h"

#define LONGEST_ATTEMPT (5 * KEEL_SECOND)
/* Until then its QP takes memory, and every poll visits its adapter. */
#define IDLE_LIMIT (10 * KEEL_SECOND)
#define SHORTEST_PAUSE (10 * KEEL_MILLISECOND)
#define PAUSE KEEL_SECOND
/* A path that fails holds its fragments up for all the adapter's retries, so its pause doubles. */
#define LONGEST_PAUSE (64 * KEEL_SECOND)
#define PROVEN_AFTER (30 * KEEL_SECOND)

static struct keel_lane *lane_of(struct keel_link *link)
{
	return keel_container_of(link, struct keel_lane, remote.link);
}

static enum keel_channel_state state_of(const struct keel_lane *lane)
{
	return lane->remote.link.primary.state;
}

static struct keel_admission *admission_of(const struct keel_lane *lane)
{
	return keel_rdm_admission(lane->peer->rdm);
}

static void set_timer(struct keel_lane *lane, uint64_t delay)
{
	keel_timer_start(&lane->timer, &lane->peer->rdm->ep.worker->reactor, delay);
}

static void count_as(struct keel_lane *lane, bool is_open, bool is_connecting)
{
	struct keel_lane_totals *totals = &lane->peer->rdm->lanes;

	totals->open += (size_t)is_open - lane->is_open;
	totals->connecting += (size_t)is_connecting - lane->is_connecting;
	lane->is_open = is_open;
	lane->is_connecting = is_connecting;
}

static bool is_current(const struct keel_lane *lane)
{
	return lane->peer_sessions_ended == lane->peer->remote.sessions_ended;
}

static void begin_session(struct keel_lane *lane, uint32_t epoch)
{
	lane->epoch = epoch;
	lane->peer_sessions_ended = lane->peer->remote.sessions_ended;
}

static void end_session(struct keel_lane *lane)
{
	keel_remote_reset(&lane->remote, lane->cause ? lane->cause : KEEL_CAUSE_CANCELED, false);
	lane->epoch = 0;
	lane->is_fatal = false;
	lane->resume.is_due = false;
}

static unsigned int listener_bit(const struct keel_lane *lane)
{
	return 1U << (lane->path.listener - lane->peer->rdm->listeners);
}

/* A fault of the peer's own path is reported by its primary channel. */
static void warn_of_path(const struct keel_lane *lane, int cause)
{
	const struct keel_rail *rail = &lane->path.listener->rail;
	struct keel_lane_totals *totals = &lane->peer->rdm->lanes;
	const union keel_addr dest = keel_path_dest(&lane->path);

	if (keel_path_equal(&lane->path, &lane->peer->cm.path) ||
	    (totals->warned & listener_bit(lane)))
		return;
	totals->warned |= listener_bit(lane);
	keel_warn(EP_CTRL,
		  "%s port %u does not reach %s: %s; large transfers do without it until it does, "
		  "and FI_KEEL_INTERFACES can leave it out",
		  keel_rail_nic(rail)->caps.name, rail->port, keel_addr_text(&dest).text,
		  keel_cause_text(cause));
}

static uint64_t backoff(unsigned int attempts)
{
	return keel_min(SHORTEST_PAUSE << keel_min(attempts, 8), PAUSE);
}

/* A loss that was seen at once has cost little, and an attempt holds nothing up. */
static uint64_t pause_after(struct keel_lane *lane, int cause)
{
	struct keel_lane_retry *retry = &lane->retry;

	if (cause == KEEL_CAUSE_REJECTED)
		return PAUSE;
	if (!keel_link_is_up(&lane->remote.link))
		return backoff(retry->attempts++);
	if (!keel_cause_is_path(cause) ||
	    !keel_keepalive_idle_time(&lane->keepalive, &lane->remote))
		return cause ? SHORTEST_PAUSE : 0;
	if (keel_peer_now(lane->peer) - retry->up_since >= PROVEN_AFTER)
		retry->losses = 0;
	return keel_min(PAUSE << keel_min(retry->losses++, 8), LONGEST_PAUSE);
}

static void plan_retry(struct keel_lane *lane, int cause)
{
	if (keel_cause_is_path(cause))
		warn_of_path(lane, cause);
	lane->retry.due =
		keel_max(lane->retry.due, keel_peer_now(lane->peer) + pause_after(lane, cause));
}

/* Any state -> DRAINING. */
void keel_lane_disconnect(struct keel_lane *lane, int cause)
{
	if (cause == KEEL_CAUSE_FLUSHED)
		cause = KEEL_CAUSE_QP_FAILED;
	if (state_of(lane) == KEEL_CHANNEL_DRAINING || lane->peer->rdm->destroying)
		return;
	lane->cause = cause;
	keel_cm_id_suspect_path(lane->cm_id, cause);
	if (lane->is_own && !lane->resume.is_due)
		plan_retry(lane, cause);
	keel_timer_stop(&lane->timer);
	keel_link_disconnect(&lane->remote.link);
	keel_cm_id_close(lane->cm_id);
	lane->cm_id = NULL;
}

static void give_up(struct keel_lane *lane, int cause)
{
	lane->is_fatal = true;
	keel_link_stop_rx(&lane->remote.link);
	keel_lane_disconnect(lane, cause);
}

/* On iWARP, closing the id of an unanswered request would block. */
static bool close_if_idle(struct keel_lane *lane)
{
	if (!lane->is_own || !lane->cm_id || !keel_list_empty(&lane->remote.ops.list) ||
	    keel_cm_id_is_tied_to_request(lane->cm_id))
		return false;
	keel_lane_disconnect(lane, KEEL_CAUSE_NONE);
	return true;
}

/* CONNECTING -> READY. */
static void start_link(struct keel_lane *lane)
{
	int cause;

	cause = keel_remote_start(&lane->remote, &lane->params);
	if (cause) {
		give_up(lane, cause);
		return;
	}
	keel_timer_stop(&lane->timer);
	count_as(lane, lane->is_open, false);
	lane->resume.is_due = false;
	lane->retry.up_since = keel_peer_now(lane->peer);
	lane->retry.attempts = 0;
	lane->keepalive.idle_since = 0;
	lane->peer->rdm->lanes.warned &= ~listener_bit(lane);
}

static struct keel_private_data own_hello(const struct keel_lane *lane, uint32_t epoch)
{
	const struct keel_peer *peer = lane->peer;

	return keel_hello_encode(&(struct keel_hello){
		.session = peer->session->own_id,
		.your_session = peer->session->peer_id,
		.epoch = epoch,
		.params = keel_remote_own_params(&lane->remote),
		.name = peer->rdm->name,
		.context = peer->rdm->context,
		.your_context = peer->context,
		.role = peer->role,
		.from_spare_rail = lane->path.listener != peer->rdm->listeners,
		.lane = lane->number,
	});
}

bool keel_lane_hello_is_current(const struct keel_peer *peer, const struct keel_hello *hello)
{
	return hello->session == peer->session->peer_id &&
	       hello->your_session == peer->session->own_id;
}

bool keel_lane_is_resumed_by(const struct keel_lane *lane, const struct keel_hello *hello)
{
	return lane->epoch && lane->epoch == hello->epoch && is_current(lane);
}

static void handle_response(struct keel_lane *lane)
{
	struct keel_hello hello;

	if (!keel_hello_decode(&hello, &lane->cm_id->data) || hello.lane != lane->number ||
	    !keel_lane_hello_is_current(lane->peer, &hello)) {
		keel_lane_disconnect(lane, KEEL_CAUSE_PROTOCOL);
	} else if (lane->resume.is_due && !keel_lane_is_resumed_by(lane, &hello)) {
		give_up(lane, KEEL_CAUSE_WRITE_IN_DOUBT);
	} else {
		lane->params = hello.params;
		start_link(lane);
	}
}

static void handle_established(void *owner, struct keel_cm_id *cm_id)
{
	struct keel_lane *lane = owner;

	if (lane->is_own)
		handle_response(lane);
	else if (!keel_link_is_up(&lane->remote.link) &&
		 !(lane->remote.link.primary.caps & KEEL_CHANNEL_ACTIVE_SENDS_FIRST))
		start_link(lane);
	keel_rdm_run_tasks(lane->peer->rdm);
}

static void handle_cm_id_ended(void *owner, struct keel_cm_id *cm_id, int cause)
{
	struct keel_lane *lane = owner;

	keel_lane_disconnect(lane, cause);
	keel_rdm_run_tasks(lane->peer->rdm);
}

static const struct keel_cm_id_ops cm_id_ops = { .established = handle_established,
						 .ended = handle_cm_id_ended };

/* CLOSED -> CONNECTING, once it has its id. */
static int open_channel(struct keel_lane *lane)
{
	const struct keel_rail *rail = &lane->path.listener->rail;
	int ret;

	keel_cm_id_own(lane->cm_id, &cm_id_ops, lane);
	keel_qp_budget_take(&admission_of(lane)->budget, &lane->qp_user);
	set_timer(lane, LONGEST_ATTEMPT);
	ret = keel_rc_channel_open(&lane->remote.link.rc, rail->reg_ctx, rail->port);
	if (!ret)
		keel_self_test_run(keel_rail_nic(rail), &rail->addr);
	return ret;
}

static void send_request(struct keel_lane *lane)
{
	const union keel_addr dest = keel_path_dest(&lane->path);
	struct keel_private_data hello;
	int ret = keel_path_open(&lane->path, &lane->cm_id);

	if (!ret)
		ret = open_channel(lane);
	if (!ret) {
		hello = own_hello(lane, lane->epoch);
		ret = keel_cm_id_connect(lane->cm_id, &lane->remote.link.rc.qp, &dest, hello.bytes,
					 hello.len);
	}
	if (ret)
		keel_lane_disconnect(lane, keel_path_cause_of(&lane->path, ret));
}

/* The response has the epoch only if this side still had that session. */
static void accept_request(struct keel_lane *lane)
{
	struct keel_cm_id *request = lane->request;
	struct keel_private_data response;
	struct keel_hello hello;
	bool resumes;
	int ret;

	lane->request = NULL;
	/* A request that was withdrawn while it waited has lost its data. The session stays. */
	if (request->ended || !keel_hello_decode(&hello, &request->data) ||
	    !keel_lane_hello_is_current(lane->peer, &hello)) {
		keel_cm_reject(request, KEEL_REJECT_BUSY);
		return;
	}
	resumes = keel_lane_is_resumed_by(lane, &hello);
	if (!resumes)
		end_session(lane);
	begin_session(lane, hello.epoch);
	lane->cm_id = request;
	lane->path = lane->request_path;
	lane->params = hello.params;
	ret = open_channel(lane);
	if (!ret) {
		response = own_hello(lane, resumes ? hello.epoch : 0);
		ret = keel_cm_id_accept(lane->cm_id, &lane->remote.link.rc.qp, response.bytes,
					response.len);
	} else {
		keel_cm_reject(lane->cm_id, KEEL_REJECT_BUSY);
		lane->cm_id = NULL;
	}
	if (ret)
		keel_lane_disconnect(lane, KEEL_CAUSE_DISCONNECTED);
}

void keel_lane_handle_request(struct keel_lane *lane, struct keel_cm_id *request,
			      const struct keel_hello *hello, struct keel_path path)
{
	if (lane->epoch && is_current(lane) && keel_epoch_is_after(lane->epoch, hello->epoch)) {
		keel_cm_reject(request, KEEL_REJECT_STALE);
		return;
	}
	if (lane->request)
		keel_cm_reject(lane->request, KEEL_REJECT_BUSY);
	lane->request = request;
	lane->request_path = path;
	if (state_of(lane) == KEEL_CHANNEL_CLOSED)
		accept_request(lane);
	else
		keel_lane_disconnect(lane, KEEL_CAUSE_DISCONNECTED);
}

/* Only the time counts in which the primary channel is up: otherwise that decides for the peer. */
static bool resume_is_overdue(struct keel_lane *lane)
{
	struct keel_lane_resume *resume = &lane->resume;
	const struct keel_peer *peer = lane->peer;
	uint64_t now = keel_peer_now(peer);

	if (!resume->is_due || !keel_peer_is_up(peer) ||
	    resume->connections_ended != peer->remote.connections_ended)
		*resume = (struct keel_lane_resume){ true, resume->is_due ? resume->attempts : 0,
						     now, peer->remote.connections_ended };
	return now - resume->since >= peer->rdm->ep.domain->settings.peer_timeout;
}

static void plan_resume(struct keel_lane *lane)
{
	unsigned int attempts = lane->resume.attempts++;

	set_timer(lane, attempts ? backoff(attempts) : 0);
}

/* DRAINING -> CLOSED. The operations that are left have writes to settle. */
static void handle_disconnected(struct keel_link *link)
{
	struct keel_lane *lane = lane_of(link);
	bool is_unsettled = lane->is_own && !keel_list_empty(&lane->remote.ops.list);

	keel_admission_put_qp(admission_of(lane), &lane->qp_user);
	count_as(lane, false, false);
	if (is_unsettled && !lane->is_fatal && resume_is_overdue(lane)) {
		/* The primary channel can tell a peer that is stopped from one that has failed. */
		if (lane->cause == KEEL_CAUSE_NO_ANSWER)
			keel_cm_disconnect(lane->peer, lane->cause);
		else
			lane->is_fatal = true;
	}
	if (lane->is_fatal || (lane->is_own && !is_unsettled))
		end_session(lane);
	else if (is_unsettled)
		plan_resume(lane);
	if (lane->request)
		accept_request(lane);
}

static void handle_timer(struct keel_timer *timer)
{
	struct keel_lane *lane = keel_container_of(timer, struct keel_lane, timer);

	if (state_of(lane) != KEEL_CHANNEL_CLOSED) {
		if (lane->resume.is_due || !keel_cm_id_is_tied_to_request(lane->cm_id))
			keel_lane_disconnect(lane, KEEL_CAUSE_NO_ANSWER);
	} else if (lane->resume.is_due && !keel_peer_is_up(lane->peer)) {
		plan_resume(lane);
	} else {
		if (lane->resume.is_due)
			lane->path = lane->peer->cm.path;
		send_request(lane);
	}
	keel_rdm_run_tasks(lane->peer->rdm);
}

/* On the control thread, because the caller may be in the middle of a poll. */
static bool connect_soon(struct keel_lane *lane, const struct keel_path *path)
{
	struct keel_lane_totals *totals = &lane->peer->rdm->lanes;

	if (!lane->retry.path.listener || !keel_path_equal(&lane->retry.path, path))
		lane->retry = (struct keel_lane_retry){ .path = *path };
	if (keel_peer_now(lane->peer) < lane->retry.due || !keel_path_is_open(path))
		return false;
	totals->last_epoch = keel_max(keel_epoch_next(totals->last_epoch), 1);
	begin_session(lane, totals->last_epoch);
	lane->path = *path;
	count_as(lane, true, true);
	set_timer(lane, 0);
	return true;
}

bool keel_lane_use(struct keel_lane *lane, const struct keel_path *path, bool may_connect)
{
	if (lane->resume.is_due || state_of(lane) == KEEL_CHANNEL_DRAINING)
		return false;
	if (!lane->epoch)
		return may_connect && connect_soon(lane, path);
	if (is_current(lane) && keel_path_equal(&lane->path, path))
		return true;
	close_if_idle(lane);
	return false;
}

void keel_lane_sweep(struct keel_lane *lane)
{
	const struct keel_peer *peer = lane->peer;
	uint64_t idle;

	if (lane->resume.is_due && lane->cm_id && keel_peer_is_up(peer) &&
	    !keel_path_equal(&lane->path, &peer->cm.path))
		keel_lane_disconnect(lane, KEEL_CAUSE_NO_ANSWER);
	if (lane->cm_id && !is_current(lane) && !keel_cm_id_is_tied_to_request(lane->cm_id))
		give_up(lane, KEEL_CAUSE_CANCELED);
	if (!keel_link_is_up(&lane->remote.link))
		return;
	idle = keel_keepalive_idle_time(&lane->keepalive, &lane->remote);
	if ((idle >= IDLE_LIMIT || peer->cm.parked) && close_if_idle(lane))
		return;
	/* The side that accepted sees no fragments, and may have missed the disconnect. */
	keel_keepalive_check(&lane->keepalive, &lane->remote, idle >= 2 * IDLE_LIMIT);
}

/* The peer has the response, and rdma_cm has yet to say so. */
static void handle_early_packet(struct keel_link *link)
{
	struct keel_lane *lane = lane_of(link);

	if (lane->is_own || state_of(lane) != KEEL_CHANNEL_CONNECTING)
		return;
	if (!lane->cm_id->connected)
		keel_cm_id_note_data(lane->cm_id);
	start_link(lane);
}

static void handle_failed(struct keel_link *link, int cause)
{
	if (!keel_cm_id_will_explain(lane_of(link)->cm_id, cause))
		keel_lane_disconnect(lane_of(link), cause);
}

static void handle_ended(struct keel_link *link, int cause)
{
	give_up(lane_of(link), cause);
}

static bool close_for_budget(struct keel_qp_user *user)
{
	return close_if_idle(keel_container_of(user, struct keel_lane, qp_user));
}

struct keel_lane *keel_lane_create(struct keel_peer *peer, uint8_t number, bool is_own)
{
	static const struct keel_link_cm_ops link_ops = { .early_packet = handle_early_packet,
							  .failed = handle_failed,
							  .ended = handle_ended,
							  .disconnected = handle_disconnected };
	struct keel_lane *lane = keel_calloc_lines(sizeof(*lane));

	if (!lane)
		return NULL;
	lane->peer = peer;
	lane->number = number;
	lane->is_own = is_own;
	keel_remote_init_lane(&lane->remote, &peer->remote, &link_ops);
	keel_timer_init(&lane->timer, handle_timer);
	keel_qp_user_init(&lane->qp_user, close_for_budget);
	return lane;
}

void keel_lane_destroy(struct keel_lane *lane)
{
	keel_timer_stop(&lane->timer);
	keel_cm_id_close(lane->request);
	keel_cm_id_close(lane->cm_id);
	lane->request = NULL;
	lane->cm_id = NULL;
	keel_remote_destroy(&lane->remote);
	keel_admission_put_qp(admission_of(lane), &lane->qp_user);
	count_as(lane, false, false);
}
