/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/connect.h"

#include "rdm/fate.h"
#include "util/clock.h"

#define FAREWELL_WAIT KEEL_SECOND

static void start_attempt(struct keel_peer *peer);
static void answer_request(struct keel_peer *peer);

static struct keel_peer *peer_of(struct keel_link *link)
{
	return keel_container_of(link, struct keel_peer, link);
}

static void set_timer(struct keel_peer *peer, uint64_t delay)
{
	keel_timer_start(&peer->timer, &peer->rdm->ep.domain->reactor, delay);
}

void keel_connect_reject(struct keel_cm_id *request, enum keel_rejection rejection)
{
	keel_cm_id_reject(request, &(uint8_t){ rejection }, 1);
}

static void reject_waiting_request(struct keel_peer *peer)
{
	if (peer->request)
		keel_connect_reject(peer->request, KEEL_REJECT_BUSY);
	peer->request = NULL;
}

/* When requests cross, both sides must pick the same one. That side also leads a return. */
static bool takes_precedence(const struct keel_peer *peer)
{
	struct keel_name own = keel_addr_name(&peer->rdm->addr);
	int order = keel_name_compare(&own, &peer->name);

	return order ? order > 0 : !peer->mirror;
}

/* Without it the peer would take this endpoint for failed. That is worth a short wait. */
static bool owes_goodbye(struct keel_peer *peer)
{
	return peer->its_session && !peer->gone_cause && keel_outage_is_young(&peer->outage) &&
	       !keel_session_has_said_goodbye(&peer->link);
}

static bool needs_connection(struct keel_peer *peer)
{
	return keel_session_has_work(&peer->link) ||
	       (keel_ep_is_closing(&peer->rdm->ep) ? owes_goodbye(peer) : peer->sought);
}

/* The link has no QP. This is the one place that decides what comes next. */
static void plan_next_step(struct keel_peer *peer)
{
	peer->state = KEEL_PEER_IDLE;
	if (!peer->fatal_cause && !peer->request && needs_connection(peer))
		peer->fatal_cause = keel_outage_judge(peer);
	if (peer->fatal_cause) {
		keel_fate_give_up(peer, peer->fatal_cause);
		keel_outage_forget(&peer->outage);
		peer->fatal_cause = KEEL_CAUSE_NONE;
		peer->sought = false;
	} else if (peer->in_trouble && needs_connection(peer)) {
		keel_news_suspended(peer, peer->outage.cause);
	}
	peer->in_trouble = false;

	if (peer->request) {
		answer_request(peer);
	} else if (needs_connection(peer)) {
		peer->state = KEEL_PEER_WAITING;
		set_timer(peer, keel_outage_backoff(peer));
	} else {
		keel_outage_forget(&peer->outage);
		keel_scout_stop(&peer->scout);
	}
}

/* With no cause, or after the peer's knock on the first path, it ends in order to return there. */
static void note_loss(struct keel_peer *peer, int cause)
{
	bool returns = !keel_path_is_first(peer, &peer->path) &&
		       (!cause || keel_outage_expects_return(&peer->outage));

	keel_scout_stop(&peer->scout);
	peer->in_trouble = !returns;
	if (returns) {
		peer->path = keel_path_first(peer);
		keel_outage_forget(&peer->outage);
	}
}

void keel_connect_drop(struct keel_peer *peer, int cause)
{
	if (cause == IBV_WC_WR_FLUSH_ERR)
		cause = KEEL_CAUSE_QP_FAILED;
	/* The completion that says why a QP failed may come after the news that it has. */
	if (peer->state == KEEL_PEER_STOPPING && peer->outage.cause == KEEL_CAUSE_QP_FAILED)
		peer->outage.cause = cause;
	if (peer->state == KEEL_PEER_STOPPING || peer->rdm->closing)
		return;
	keel_cm_id_suspect_port(cause);
	keel_outage_note_failure(peer, cause);
	if (peer->state == KEEL_PEER_UP)
		note_loss(peer, cause);
	else
		peer->in_trouble = keel_cause_is_path(cause) || cause == KEEL_CAUSE_DEVICE_GONE;
	/* Or an idle peer's fate would stay unknown, and it could be sent no goodbye. */
	peer->sought |= peer->its_session != 0;
	peer->state = KEEL_PEER_STOPPING;
	if (keel_session_stop(&peer->link))
		keel_timer_stop(&peer->timer);
	else
		set_timer(peer, 0);
	keel_cm_id_close(peer->cm_id);
	peer->cm_id = NULL;
}

void keel_connect_give_up(struct keel_peer *peer, int cause)
{
	if (!peer->fatal_cause)
		peer->fatal_cause = cause;
	keel_session_deafen(&peer->link);
	keel_connect_drop(peer, cause);
}

static void handle_timer(struct keel_timer *timer)
{
	struct keel_peer *peer = keel_container_of(timer, struct keel_peer, timer);

	if (peer->state == KEEL_PEER_WAITING)
		start_attempt(peer);
	else if (peer->state == KEEL_PEER_STOPPING)
		plan_next_step(peer);
	else
		keel_connect_drop(peer, KEEL_CAUSE_NO_ANSWER);
	keel_poller_run_tasks(peer->rdm->engine.poller);
}

static struct keel_private_data own_hello(const struct keel_peer *peer)
{
	return keel_hello_encode(&(struct keel_hello){
		.session = peer->session,
		.your_session = peer->its_session,
		.epoch = peer->epoch,
		.terms = keel_session_terms(&peer->link),
		.name = keel_addr_name(&peer->rdm->addr),
		.mirror = peer->mirror,
		.from_spare_rail = peer->path.door != peer->rdm->doors,
	});
}

/* A count is of use only if both sides still mean the same session. */
static void take_hello(struct keel_peer *peer, const struct keel_hello *hello)
{
	keel_fate_follow_hello(peer, hello);
	peer->its_session = hello->session;
	peer->terms = hello->terms;
	if (hello->your_session != peer->session)
		peer->terms.received = 0;
	if ((int32_t)(hello->epoch - peer->epoch) > 0)
		peer->epoch = hello->epoch;
	keel_session_agree(&peer->link, &peer->terms);
}

static void go_up(struct keel_peer *peer)
{
	bool was_on_first = keel_path_is_first(peer, &peer->news.path);
	int cause = keel_session_start(&peer->link, &peer->terms);

	if (cause) {
		keel_connect_give_up(peer, cause);
		return;
	}
	keel_timer_stop(&peer->timer);
	peer->state = KEEL_PEER_UP;
	peer->sought = false;
	peer->gone_cause = KEEL_CAUSE_NONE;
	keel_news_connected(peer);
	keel_outage_note_connection(peer);
	keel_scout_stop(&peer->scout);
	if (!keel_path_is_first(peer, &peer->path) && takes_precedence(peer))
		keel_scout_start(peer, keel_outage_return_delay(&peer->outage, was_on_first));
	if (!peer->knows_doors && peer->terms.moves) {
		peer->knows_doors = true;
		keel_path_tell_doors(peer);
	}
}

static void handle_established(void *owner, struct keel_cm_id *cm_id)
{
	struct keel_peer *peer = owner;
	struct keel_hello hello;

	if (peer->state == KEEL_PEER_CONNECTING) {
		if (!keel_hello_decode(&hello, &cm_id->data)) {
			keel_connect_give_up(peer, KEEL_CAUSE_PROTOCOL);
			return;
		}
		/* A spare door's port number may have gone to another endpoint since. */
		if (!keel_path_is_first(peer, &peer->path) &&
		    keel_name_compare(&hello.name, &peer->name)) {
			keel_connect_drop(peer, KEEL_CAUSE_NO_LISTENER);
			return;
		}
		take_hello(peer, &hello);
		reject_waiting_request(peer);
	} else if (peer->state == KEEL_PEER_UP || (peer->link.qp.nic->caps.iwarp && !peer->heard)) {
		/* On iWARP the peer's QP would take our messages in before our hello. */
		return;
	}
	go_up(peer);
	keel_poller_run_tasks(peer->rdm->engine.poller);
}

static void handle_conn_ended(void *owner, struct keel_cm_id *cm_id, int cause)
{
	keel_connect_drop(owner, cause);
}

static const struct keel_cm_id_ops conn_ops = { NULL, handle_established, handle_conn_ended };

static void begin(struct keel_peer *peer, enum keel_peer_state state)
{
	peer->state = state;
	peer->heard = false;
	set_timer(peer, keel_outage_begin_attempt(peer));
	keel_scout_start(peer, keel_outage_scout_delay(peer));
}

static int cause_of(const struct keel_peer *peer, int error)
{
	if (keel_rail_nic(&peer->path.door->rail)->failed)
		return KEEL_CAUSE_DEVICE_GONE;
	/* rdma_cm gives the second for an address whose GID is missing. */
	if (error == -FI_EADDRNOTAVAIL || error == -FI_ENODEV)
		return KEEL_CAUSE_NO_ROUTE;
	return error == -FI_ENOMEM ? KEEL_CAUSE_NO_MEMORY : KEEL_CAUSE_DEVICE;
}

static void start_attempt(struct keel_peer *peer)
{
	union keel_addr dest = keel_path_dest(&peer->path);
	struct keel_private_data hello;
	int ret;

	begin(peer, KEEL_PEER_CONNECTING);
	peer->epoch++;
	peer->rdm->totals.attempts++;
	ret = keel_path_open(&peer->path, &peer->cm_id);
	if (!ret) {
		keel_cm_id_own(peer->cm_id, &conn_ops, peer);
		ret = keel_session_attach(&peer->link, &peer->path.door->rail);
	}
	if (ret) {
		keel_connect_drop(peer, cause_of(peer, ret));
		return;
	}
	hello = own_hello(peer);
	if (keel_cm_id_connect(peer->cm_id, &peer->link.qp, &dest, hello.bytes, hello.len))
		keel_connect_drop(peer, KEEL_CAUSE_NO_ROUTE);
}

static void answer_request(struct keel_peer *peer)
{
	struct keel_cm_id *request = peer->request;
	struct keel_private_data answer;
	struct keel_hello hello;
	int ret;

	peer->request = NULL;
	peer->path = peer->request_path;
	begin(peer, KEEL_PEER_ACCEPTING);
	/* Its sender may have given up while the old QP drained. */
	ret = request->ended ? -FI_ECONNABORTED
			     : keel_session_attach(&peer->link, &peer->path.door->rail);
	if (ret) {
		keel_connect_reject(request, KEEL_REJECT_BUSY);
		keel_connect_drop(peer, ret == -FI_ECONNABORTED ? KEEL_CAUSE_REJECTED
								: cause_of(peer, ret));
		return;
	}
	keel_hello_decode(&hello, &request->data);
	take_hello(peer, &hello);
	answer = own_hello(peer);
	peer->cm_id = request;
	keel_cm_id_own(request, &conn_ops, peer);
	if (keel_cm_id_accept(request, &peer->link.qp, answer.bytes, answer.len))
		keel_connect_drop(peer, KEEL_CAUSE_DISCONNECTED);
}

/* Returns why a request is rejected, or 0 if it is to replace whatever the peer has now. */
static int judge_request(const struct keel_peer *peer, const struct keel_hello *hello,
			 const struct keel_path *path)
{
	bool connected = peer->state == KEEL_PEER_UP || peer->state == KEEL_PEER_ACCEPTING;

	/* A request of ours that is slow on another path has probably been lost. */
	if (peer->state == KEEL_PEER_CONNECTING && peer->cm_id->requested &&
	    takes_precedence(peer) &&
	    (keel_path_equal(path, &peer->path) || !keel_outage_attempt_is_slow(&peer->outage)))
		return KEEL_REJECT_CROSSING;
	if (connected && hello->session == peer->its_session &&
	    (int32_t)(hello->epoch - peer->epoch) <= 0)
		return KEEL_REJECT_STALE;
	return 0;
}

/* Its request has crossed the peer's, which wins, and cannot be withdrawn. The peer will end it. */
static bool awaits_rejection(const struct keel_peer *peer)
{
	return peer->state == KEEL_PEER_CONNECTING && keel_cm_id_is_tied_to_request(peer->cm_id) &&
	       !takes_precedence(peer) && keel_path_equal(&peer->request_path, &peer->path);
}

void keel_connect_take_request(struct keel_peer *peer, struct keel_cm_id *request,
			       const struct keel_hello *hello, struct keel_path path)
{
	int rejection = judge_request(peer, hello, &path);

	if (rejection) {
		keel_connect_reject(request, rejection);
		return;
	}
	reject_waiting_request(peer);
	peer->request = request;
	peer->request_path = path;
	if (peer->state == KEEL_PEER_IDLE || peer->state == KEEL_PEER_WAITING)
		answer_request(peer);
	else if (!awaits_rejection(peer))
		keel_connect_drop(peer, KEEL_CAUSE_DISCONNECTED);
}

void keel_connect_take_path(struct keel_peer *peer, const struct keel_path *path)
{
	if (peer->fatal_cause || peer->request)
		return;
	if (peer->state == KEEL_PEER_UP) {
		peer->outage.returned_at = keel_now();
		if (!keel_ep_is_closing(&peer->rdm->ep))
			keel_connect_drop(peer, KEEL_CAUSE_NONE);
		return;
	}
	if (keel_outage_is_overdue(peer) ||
	    (peer->state == KEEL_PEER_ACCEPTING && !keel_outage_attempt_is_slow(&peer->outage)))
		return;
	if (peer->state == KEEL_PEER_WAITING)
		set_timer(peer, 0);
	else
		keel_connect_drop(peer, KEEL_CAUSE_NO_ANSWER);
	peer->path = *path;
	peer->outage.attempts = 0;
	peer->outage.refused_since = 0;
}

static void handle_needed(struct keel_link *link)
{
	struct keel_peer *peer = peer_of(link);

	if (peer->state == KEEL_PEER_IDLE && !peer->rdm->closing && needs_connection(peer))
		start_attempt(peer);
}

void keel_connect_seek(struct keel_peer *peer)
{
	peer->sought = peer->state != KEEL_PEER_UP && !peer->rdm->engine.stranded;
	handle_needed(&peer->link);
}

static void handle_heard(struct keel_link *link)
{
	struct keel_peer *peer = peer_of(link);

	if (peer->state != KEEL_PEER_ACCEPTING)
		return;
	peer->heard = true;
	if (!peer->cm_id->connected)
		keel_cm_id_note_data(peer->cm_id);
	/* The peer has our answer. Until the event it would go unanswered, and not held back. */
	go_up(peer);
}

static void handle_failed(struct keel_link *link, int cause)
{
	if (!keel_cm_id_will_explain(peer_of(link)->cm_id, cause))
		keel_connect_drop(peer_of(link), cause);
}

static void handle_ended(struct keel_link *link, int cause)
{
	struct keel_peer *peer = peer_of(link);

	/* A peer that waits for the count of its goodbye disconnects when it has it. */
	if (cause == KEEL_CAUSE_PEER_CLOSED && link->ack_due && peer->state == KEEL_PEER_UP) {
		peer->fatal_cause = cause;
		set_timer(peer, FAREWELL_WAIT);
	} else {
		keel_connect_give_up(peer, cause);
	}
}

static void handle_stopped(struct keel_link *link)
{
	plan_next_step(peer_of(link));
}

static bool handle_rails(struct keel_link *link, const void *body, size_t len)
{
	return keel_path_learn_doors(peer_of(link), body, len);
}

void keel_connect_init(struct keel_peer *peer)
{
	static const struct keel_link_ops link_ops = {
		handle_needed, handle_heard,   handle_failed,
		handle_ended,  handle_stopped, handle_rails
	};

	keel_session_init(&peer->link, &peer->rdm->engine, &link_ops);
	keel_timer_init(&peer->timer, handle_timer);
	keel_scout_init(&peer->scout);
	peer->session = keel_fate_draw_session(peer->rdm);
	peer->path = keel_path_first(peer);
	peer->news.path = peer->path;
}

bool keel_connect_take_leave(struct keel_peer *peer)
{
	struct keel_link *link = &peer->link;

	/* What an endpoint sent to itself can no longer be received. */
	if (keel_peer_is_self(peer))
		return true;
	if (peer->state == KEEL_PEER_UP)
		return keel_session_say_goodbye(link);
	if (peer->state == KEEL_PEER_IDLE)
		return !keel_session_has_work(link);
	/* A peer that has only just been accepted may already have been heard. */
	return peer->fatal_cause ||
	       (!needs_connection(peer) &&
		!(peer->state == KEEL_PEER_ACCEPTING && (peer->heard || peer->cm_id->connected)));
}

void keel_connect_abandon(struct keel_peer *peer)
{
	keel_timer_stop(&peer->timer);
	keel_scout_stop(&peer->scout);
	keel_cm_id_close(peer->request);
	keel_cm_id_close(peer->cm_id);
	peer->request = NULL;
	peer->cm_id = NULL;
	keel_session_destroy(&peer->link);
}
