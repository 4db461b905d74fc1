/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/connect.h"

#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"

/* rdma_cm repeats a request every four or five seconds, for over a minute. */
#define LONGEST_ATTEMPT (10 * KEEL_SECOND)
#define SHORTEST_ATTEMPT KEEL_SECOND
/* A listener is also absent for a moment while its endpoint starts, or its address moves. */
#define REFUSAL_LIMIT (4 * KEEL_SECOND)
#define FAREWELL_WAIT KEEL_SECOND
#define FIRST_BACKOFF (2 * KEEL_MILLISECOND)
#define LONGEST_BACKOFF KEEL_SECOND
/* A connection that lasted this long has worked, even if no work got done on it. */
#define PROVEN_AFTER (30 * KEEL_SECOND)

static void start_attempt(struct keel_peer *peer);
static void answer_request(struct keel_peer *peer);

static struct keel_peer *peer_of(struct keel_link *link)
{
	return keel_container_of(link, struct keel_peer, link);
}

static struct keel_addr_text describe(const struct keel_peer *peer)
{
	union keel_addr addr = keel_peer_addr(peer);

	return keel_addr_text(&addr);
}

static uint64_t draw_random(struct keel_rdm *rdm)
{
	uint64_t mixed = keel_hash_mix(++rdm->random);

	return keel_hash_mix(mixed ^ mixed >> 32);
}

static void set_timer(struct keel_peer *peer, uint64_t delay)
{
	keel_timer_start(&peer->timer, &peer->rdm->ep.domain->reactor, delay);
}

static void reject(struct keel_conn *request, enum keel_verdict verdict)
{
	keel_conn_reject(request, &(uint8_t){ verdict }, 1);
}

static void forget_outage(struct keel_peer *peer)
{
	peer->out_since = 0;
	peer->refused_since = 0;
	peer->attempts = 0;
}

/* Under a new name, so that a peer that comes back cannot take the old session up again. */
static void end_session(struct keel_peer *peer, int cause)
{
	bool lost_work = keel_session_has_work(&peer->link);

	if (cause != KEEL_CAUSE_PEER_CLOSED && (lost_work || cause == KEEL_CAUSE_PROTOCOL))
		keel_warn(EP_CTRL, "operations for peer %s fail: %s", describe(peer).text,
			  keel_cause_text(cause));
	else
		keel_info(EP_CTRL, "peer %s is gone: %s", describe(peer).text,
			  keel_cause_text(cause));
	keel_session_end(&peer->link, cause, false);
	peer->session = draw_random(peer->rdm) | 1;
	peer->its_session = 0;
	peer->fatal_cause = KEEL_CAUSE_NONE;
	peer->gone_cause = cause;
	peer->resumes = false;
	forget_outage(peer);
}

/* The cause for which the peer is not worth another attempt, if there is one. */
static int judge_outage(struct keel_peer *peer, uint64_t now)
{
	uint64_t timeout = peer->rdm->ep.domain->settings.peer_timeout;
	int cause = peer->last_cause;

	if (!peer->attempts)
		return KEEL_CAUSE_NONE;
	if (cause == KEEL_CAUSE_VERSION || cause == KEEL_CAUSE_FOREIGN)
		return cause;
	if (cause == KEEL_CAUSE_NO_LISTENER && peer->gone_cause == KEEL_CAUSE_PEER_CLOSED)
		return KEEL_CAUSE_PEER_CLOSED;
	/* A rejection by keel shows that the peer is back. */
	if (peer->gone_cause && peer->gone_cause != KEEL_CAUSE_PEER_CLOSED &&
	    cause != KEEL_CAUSE_REJECTED)
		return cause;
	if (peer->refused_since && now - peer->refused_since >= REFUSAL_LIMIT)
		return cause;
	return now - peer->out_since >= timeout ? cause : KEEL_CAUSE_NONE;
}

/* The first attempt is at once. Jitter keeps the ranks of a job from trying in step. */
static uint64_t backoff(struct keel_peer *peer)
{
	uint64_t span = keel_min(FIRST_BACKOFF << keel_min(peer->attempts, 16), LONGEST_BACKOFF);

	return peer->attempts ? span / 2 + draw_random(peer->rdm) % (span / 2) : 0;
}

/* The link has no QP. This is the one place that decides what comes next. */
static void plan_next_step(struct keel_peer *peer)
{
	uint64_t now = keel_now();

	peer->state = KEEL_PEER_IDLE;
	if (!peer->fatal_cause && !peer->request && keel_session_has_work(&peer->link))
		peer->fatal_cause = judge_outage(peer, now);
	if (peer->fatal_cause)
		end_session(peer, peer->fatal_cause);

	if (peer->request) {
		answer_request(peer);
	} else if (keel_session_has_work(&peer->link)) {
		if (!peer->out_since)
			peer->out_since = now;
		peer->state = KEEL_PEER_WAITING;
		set_timer(peer, backoff(peer));
	} else {
		forget_outage(peer);
	}
}

static void note_failure(struct keel_peer *peer, int cause)
{
	struct keel_link *link = &peer->link;
	uint64_t now = keel_now();

	peer->last_cause = cause;
	keel_conn_suspect_port(cause);
	if (cause != KEEL_CAUSE_NO_LISTENER)
		peer->refused_since = 0;
	else if (!peer->refused_since)
		peer->refused_since = now;
	if (peer->state != KEEL_PEER_UP)
		return;
	/* Connections that keep failing with nothing done are one outage, so that it ends. */
	if (link->headway != peer->headway_when_up ||
	    now - peer->up_since >=
		    keel_min(PROVEN_AFTER, peer->rdm->ep.domain->settings.peer_timeout / 2))
		forget_outage(peer);
	if (!peer->fatal_cause) {
		peer->resumes = true;
		keel_info(EP_CTRL, "the connection to %s is lost: %s", describe(peer).text,
			  keel_cause_text(cause));
	}
}

/* Gives up the present connection or attempt. Completion handlers call this, so it ends no work. */
static void stop(struct keel_peer *peer, int cause)
{
	if (peer->state == KEEL_PEER_STOPPING || peer->rdm->closing)
		return;
	note_failure(peer, cause);
	peer->state = KEEL_PEER_STOPPING;
	if (keel_session_stop(&peer->link))
		keel_timer_stop(&peer->timer);
	else
		set_timer(peer, 0);
	keel_conn_close(peer->conn);
	peer->conn = NULL;
}

void keel_connect_give_up(struct keel_peer *peer, int cause)
{
	if (!peer->fatal_cause)
		peer->fatal_cause = cause;
	keel_session_deafen(&peer->link);
	stop(peer, cause);
}

static void handle_timer(struct keel_timer *timer)
{
	struct keel_peer *peer = keel_container_of(timer, struct keel_peer, timer);

	if (peer->state == KEEL_PEER_WAITING)
		start_attempt(peer);
	else if (peer->state == KEEL_PEER_STOPPING)
		plan_next_step(peer);
	else
		stop(peer, KEEL_CAUSE_NO_ANSWER);
	keel_poller_run_tasks(peer->rdm->engine.poller);
}

static struct keel_conn_data own_hello(const struct keel_peer *peer)
{
	return keel_hello_encode(&(struct keel_hello){
		.session = peer->session,
		.your_session = peer->its_session,
		.epoch = peer->epoch,
		.terms = keel_session_terms(&peer->link),
		.name = keel_addr_name(&peer->rdm->addr),
		.mirror = peer->mirror,
	});
}

/* A count is of use only if both sides still mean the same session. */
static void take_hello(struct keel_peer *peer, const struct keel_hello *hello)
{
	if (peer->its_session && peer->its_session != hello->session) {
		if (keel_session_has_work(&peer->link))
			keel_warn(EP_CTRL, "peer %s has restarted; what was under way to it fails",
				  describe(peer).text);
		keel_session_end(&peer->link, KEEL_CAUSE_PEER_RESTARTED, true);
	}
	peer->its_session = hello->session;
	peer->terms = hello->terms;
	if (hello->your_session != peer->session)
		peer->terms.received = 0;
	if ((int32_t)(hello->epoch - peer->epoch) > 0)
		peer->epoch = hello->epoch;
}

static void go_up(struct keel_peer *peer)
{
	int cause = keel_session_start(&peer->link, &peer->terms);

	if (cause) {
		keel_connect_give_up(peer, cause);
		return;
	}
	if (peer->resumes)
		keel_info(EP_CTRL, "the connection to %s is back, with %zu operations to post",
			  describe(peer).text, peer->link.queued_count);
	keel_timer_stop(&peer->timer);
	peer->state = KEEL_PEER_UP;
	peer->resumes = false;
	peer->gone_cause = KEEL_CAUSE_NONE;
	peer->up_since = keel_now();
	peer->headway_when_up = peer->link.headway;
	if (!peer->link.queued_count)
		forget_outage(peer);
}

static void handle_established(void *owner, struct keel_conn *conn)
{
	struct keel_peer *peer = owner;
	struct keel_hello hello;

	if (peer->state == KEEL_PEER_CONNECTING) {
		if (!keel_hello_decode(&hello, &conn->data)) {
			keel_connect_give_up(peer, KEEL_CAUSE_PROTOCOL);
			return;
		}
		take_hello(peer, &hello);
	} else if (peer->rdm->ep.domain->nic.traits.iwarp && !peer->heard) {
		/* There the other side's QP would take our messages in before it has our hello. */
		return;
	}
	go_up(peer);
	keel_poller_run_tasks(peer->rdm->engine.poller);
}

static void handle_conn_ended(void *owner, struct keel_conn *conn, int cause)
{
	stop(owner, cause);
}

static const struct keel_conn_ops conn_ops = { NULL, handle_established, handle_conn_ended };

static void begin(struct keel_peer *peer, enum keel_peer_state state)
{
	uint64_t now = keel_now(), deadline;

	peer->state = state;
	peer->heard = false;
	peer->attempts++;
	if (!peer->out_since)
		peer->out_since = now;
	deadline = peer->out_since + peer->rdm->ep.domain->settings.peer_timeout;
	set_timer(peer,
		  keel_min(keel_max(deadline, now + SHORTEST_ATTEMPT) - now, LONGEST_ATTEMPT));
}

static int cause_of(int error)
{
	/* rdma_cm gives the second for an address whose GID is missing. */
	if (error == -FI_EADDRNOTAVAIL || error == -FI_ENODEV)
		return KEEL_CAUSE_NO_ROUTE;
	return error == -FI_ENOMEM ? KEEL_CAUSE_NO_MEMORY : KEEL_CAUSE_DEVICE;
}

static void start_attempt(struct keel_peer *peer)
{
	struct keel_rdm *rdm = peer->rdm;
	union keel_addr source = rdm->addr, dest = keel_peer_addr(peer);
	struct keel_conn_data hello;
	int ret;

	begin(peer, KEEL_PEER_CONNECTING);
	peer->epoch++;
	keel_addr_set_port(&source, 0);
	ret = keel_conn_open(&peer->conn, &rdm->ep.domain->reactor, KEEL_SERVICE_RDM, &source);
	if (ret) {
		stop(peer, cause_of(ret));
		return;
	}
	keel_conn_own(peer->conn, &conn_ops, peer);
	ret = keel_session_attach(&peer->link);
	if (ret) {
		stop(peer, cause_of(ret));
		return;
	}
	hello = own_hello(peer);
	if (keel_conn_connect(peer->conn, &peer->link.qp, &dest, hello.bytes, hello.len))
		stop(peer, KEEL_CAUSE_NO_ROUTE);
}

static void answer_request(struct keel_peer *peer)
{
	struct keel_conn *request = peer->request;
	struct keel_conn_data answer;
	struct keel_hello hello;
	int ret;

	peer->request = NULL;
	begin(peer, KEEL_PEER_ACCEPTING);
	/* Its sender may have given up while the old QP drained. */
	ret = request->ended ? -FI_ECONNABORTED : keel_session_attach(&peer->link);
	if (ret) {
		reject(request, KEEL_VERDICT_BUSY);
		stop(peer, ret == -FI_ECONNABORTED ? KEEL_CAUSE_REJECTED : cause_of(ret));
		return;
	}
	keel_hello_decode(&hello, &request->data);
	take_hello(peer, &hello);
	answer = own_hello(peer);
	peer->conn = request;
	keel_conn_own(request, &conn_ops, peer);
	if (keel_conn_accept(request, &peer->link.qp, answer.bytes, answer.len))
		stop(peer, KEEL_CAUSE_DISCONNECTED);
}

/* When requests cross, both sides must pick the same one. */
static bool own_request_wins(const struct keel_peer *peer)
{
	struct keel_name own = keel_addr_name(&peer->rdm->addr);
	int order = keel_name_compare(&own, &peer->name);

	return order ? order > 0 : !peer->mirror;
}

/* Returns the verdict against a request, or 0 if it is to replace whatever the peer has now. */
static int judge_request(const struct keel_peer *peer, const struct keel_hello *hello)
{
	bool connected = peer->state == KEEL_PEER_UP || peer->state == KEEL_PEER_ACCEPTING;

	if (peer->state == KEEL_PEER_CONNECTING && peer->conn->requested && own_request_wins(peer))
		return KEEL_VERDICT_CROSSING;
	if (connected && hello->session == peer->its_session &&
	    (int32_t)(hello->epoch - peer->epoch) <= 0)
		return KEEL_VERDICT_STALE;
	return 0;
}

static void handle_request(void *owner, struct keel_conn *request)
{
	struct keel_rdm *rdm = owner;
	struct keel_name own = keel_addr_name(&rdm->addr);
	struct keel_hello hello;
	struct keel_peer *peer;
	int verdict;

	if (!keel_hello_decode(&hello, &request->data)) {
		reject(request, KEEL_VERDICT_MALFORMED);
		return;
	}
	/* A request from one end of the link to itself is for the other end. */
	peer = keel_peer_get(rdm, &hello.name,
			     !keel_name_compare(&own, &hello.name) && !hello.mirror);
	verdict = peer ? judge_request(peer, &hello) : KEEL_VERDICT_BUSY;
	if (!peer || verdict) {
		reject(request, verdict);
		return;
	}
	if (peer->request)
		reject(peer->request, KEEL_VERDICT_BUSY);
	peer->request = request;
	if (peer->state == KEEL_PEER_IDLE || peer->state == KEEL_PEER_WAITING)
		answer_request(peer);
	else
		stop(peer, KEEL_CAUSE_DISCONNECTED);
	keel_poller_run_tasks(rdm->engine.poller);
}

static void handle_needed(struct keel_link *link)
{
	struct keel_peer *peer = peer_of(link);

	if (peer->state == KEEL_PEER_IDLE && !peer->rdm->closing && keel_session_has_work(link))
		start_attempt(peer);
}

static void handle_heard(struct keel_link *link)
{
	struct keel_peer *peer = peer_of(link);

	if (peer->state != KEEL_PEER_ACCEPTING)
		return;
	peer->heard = true;
	if (peer->conn->connected)
		go_up(peer);
	else
		keel_conn_note_data(peer->conn);
}

static void handle_failed(struct keel_link *link, int cause)
{
	stop(peer_of(link), cause);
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

void keel_connect_init(struct keel_peer *peer)
{
	static const struct keel_link_ops link_ops = { handle_needed, handle_heard, handle_failed,
						       handle_ended, handle_stopped };

	keel_session_init(&peer->link, &peer->rdm->engine, &link_ops);
	keel_timer_init(&peer->timer, handle_timer);
	peer->session = draw_random(peer->rdm) | 1;
}

int keel_connect_listen(struct keel_rdm *rdm, int backlog)
{
	static const struct keel_conn_ops listener_ops = { .requested = handle_request };
	int ret;

	keel_conn_own(rdm->listener, &listener_ops, rdm);
	ret = keel_conn_listen(rdm->listener, backlog);
	if (ret)
		keel_warn(EP_CTRL, "cannot listen at %s: %s", keel_addr_text(&rdm->addr).text,
			  fi_strerror(-ret));
	return ret;
}

bool keel_connect_take_leave(struct keel_peer *peer)
{
	struct keel_link *link = &peer->link;

	/* What an endpoint sent to itself can no longer be received. */
	if (keel_peer_is_self(peer))
		return true;
	/* A peer that we have only just accepted may already have been heard, and needs a goodbye.
	 */
	if (peer->state != KEEL_PEER_UP)
		return peer->fatal_cause ||
		       (!keel_session_has_work(link) && !(peer->state == KEEL_PEER_ACCEPTING &&
							  (peer->heard || peer->conn->connected)));
	return keel_session_say_goodbye(link);
}

void keel_connect_abandon(struct keel_peer *peer)
{
	keel_timer_stop(&peer->timer);
	keel_conn_close(peer->request);
	keel_conn_close(peer->conn);
	peer->request = NULL;
	peer->conn = NULL;
	keel_session_destroy(&peer->link);
}
