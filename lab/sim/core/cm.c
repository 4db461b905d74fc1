/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cm.h"

#include <errno.h>

#include "core/address.h"
#include "core/channel.h"
#include "core/transport.h"

enum {
	/* InfiniBand's reasons for a rejection. */
	REJECTED_TIMEOUT = 4,
	REJECTED_NO_SERVICE = 8,
	REJECTED_BY_CONSUMER = 28,
	/* Private data is padded to its message's size. rdma_cm's header takes 36 bytes. */
	REQUEST_DATA = 92,
	REQUEST_HEADER = 36,
	REPLY_DATA = 196,
	REJECT_DATA = 148,
	/* RDMA_PS_UDP has a question and an answer of its own, and these statuses in the answer. */
	QUESTION_DATA = 216,
	ANSWER_DATA = 136,
	ANSWER_UNSUPPORTED = 1,
	ANSWER_REJECT = 2,
	PSNS_BEFORE_WRAP = 64,
};

/* In microseconds: without a path, and for a peer that has one. A real one gives both a minute. */
#define PATH_PATIENCE 5000000
#define ANSWER_PATIENCE 60000000
/* siw gives up on the answer to its MPA request. */
#define MPA_PATIENCE 10000000

static bool is_iwarp(const struct sim_id *id)
{
	return sim_profile_of(&id->object)->link == SIM_IWARP;
}

static bool is_datagram(const struct sim_id *id)
{
	return id->space == RDMA_PS_UDP;
}

static void post(const struct sim_id *id, enum rdma_cm_event_type type, int status,
		 const struct sim_conn_param *params)
{
	sim_channel_post(id->channel, &(struct sim_event){ .type = type,
							   .status = status,
							   .kind = SIM_ID,
							   .about = id->object.ref,
							   .params = *params });
}

void sim_cm_post(const struct sim_id *id, enum rdma_cm_event_type type, int status)
{
	post(id, type, status, &(struct sim_conn_param){ 0 });
}

int sim_cm_resolve_addr(struct sim_id *id, const struct sim_address *dest)
{
	struct sim_address source;
	int error = 0;

	if (id->state == SIM_ID_NEW)
		sim_cm_bind(id, &(struct sim_address){ .family = dest->family });
	if (id->state != SIM_ID_BOUND || id->source.family != dest->family)
		return EINVAL;
	if (!id->port)
		error = sim_cm_choose_source(dest, &source) ? sim_cm_place(id, &source) : ENODEV;
	id->dest = *dest;
	if (sim_address_is_wildcard(dest) || sim_address_is_localhost(dest))
		id->dest.host = id->source.host;
	if (!error && !sim_cm_has_path(id))
		error = EHOSTUNREACH;
	if (!error)
		id->state = SIM_ID_ADDR_RESOLVED;
	sim_cm_post(id, error ? RDMA_CM_EVENT_ADDR_ERROR : RDMA_CM_EVENT_ADDR_RESOLVED, -error);
	return 0;
}

int sim_cm_set_route(struct sim_id *id, uint16_t dlid, enum ibv_mtu mtu)
{
	if (id->state != SIM_ID_ADDR_RESOLVED)
		return EINVAL;
	id->state = SIM_ID_ROUTE_RESOLVED;
	id->dlid = dlid;
	id->mtu = mtu;
	sim_cm_post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	return 0;
}

int sim_cm_resolve_route(struct sim_id *id)
{
	int error = sim_cm_set_route(id, sim_cm_remote_lid(id), sim_cm_path_mtu(id));

	sim_world->counts.path_queries += !error && id->dlid;
	return error;
}

void sim_cm_announce_move(const union ibv_gid *address)
{
	const struct sim_id *id;

	sim_for_each(SIM_ID, id) {
		if (id->port && sim_gid_equal(&id->source.host, address))
			sim_cm_post(id, RDMA_CM_EVENT_ADDR_CHANGE, 0);
	}
}

/* The sender's parameters as the receiver sees them: reads that one issues, the other serves. */
static struct sim_conn_param as_received(const struct sim_id *sender,
					 const struct sim_conn_param *params, uint8_t padded_len)
{
	struct sim_conn_param received = *params;

	received.responder_resources = params->initiator_depth;
	received.initiator_depth = params->responder_resources;
	if (!is_iwarp(sender))
		received.data_len = padded_len;
	return received;
}

static uint8_t request_room(const struct sim_id *id)
{
	if (is_iwarp(id))
		return REPLY_DATA;
	return (is_datagram(id) ? QUESTION_DATA : REQUEST_DATA) -
	       (id->dest.family == AF_IB ? 0 : REQUEST_HEADER);
}

static uint8_t reply_room(const struct sim_id *id)
{
	return is_datagram(id) ? ANSWER_DATA : REPLY_DATA;
}

static uint8_t reject_room(const struct sim_id *id)
{
	return is_datagram(id) ? ANSWER_DATA : REJECT_DATA;
}

static struct sim_qp *qp_of(const struct sim_id *id)
{
	struct sim_qp *qp = sim_get(SIM_QP, id->own.qp_num);

	return qp && qp->object.process == id->object.process ? qp : NULL;
}

static void end(struct sim_id *id)
{
	struct sim_qp *qp = qp_of(id);

	id->state = SIM_ID_ENDED;
	id->undelivered = false;
	if (qp && qp->id == id->object.ref) {
		qp->id = 0;
		sim_qp_fail(qp);
	}
}

static void be_rejected(struct sim_id *id, int reason, const struct sim_conn_param *params)
{
	const struct sim_conn_param received = as_received(id, params, reject_room(id));
	bool resets = sim_profile_of(&id->object)->resets_rejected;
	int iwarp_reason = resets ? -ECONNRESET : -ECONNREFUSED;

	end(id);
	if (resets && qp_of(id))
		sim_qp_fail(qp_of(id));
	if (!is_datagram(id))
		post(id, RDMA_CM_EVENT_REJECTED, is_iwarp(id) ? iwarp_reason : reason, &received);
	/* An answer whose asker has gone is simply lost. */
	else if (reason != REJECTED_TIMEOUT)
		post(id, RDMA_CM_EVENT_UNREACHABLE,
		     reason == REJECTED_NO_SERVICE ? ANSWER_UNSUPPORTED : ANSWER_REJECT, &received);
}

static void be_disconnected(struct sim_id *id)
{
	end(id);
	sim_cm_post(id, RDMA_CM_EVENT_DISCONNECTED, 0);
}

/* Half of them are about to wrap, which a random one would hardly ever be. */
static uint32_t choose_psn(void)
{
	uint32_t mixed = ++sim_world->serial * 2654435761U;

	return mixed >> 31 ? SIM_PSN_MASK - (mixed >> 8) % PSNS_BEFORE_WRAP : mixed & SIM_PSN_MASK;
}

/* False if the listener's host is silent. */
static bool deliver_request(struct sim_id *id)
{
	const struct sim_id *listener =
		id->misaddressed ? NULL : sim_cm_find_server(id->space, &id->dest);
	struct sim_id *request = NULL;

	if ((listener && !sim_pid_of(&listener->object)) || id->dlid != sim_cm_remote_lid(id))
		return false;
	/* Linux reads the first byte as the version of its own header, even if there is none. */
	if (listener && listener->state == SIM_ID_LISTENING && !listener->hidden &&
	    !sim_cm_is_left_behind(listener) && (id->dest.family != AF_IB || !id->own.data[0]))
		request = sim_create(SIM_ID, &listener->object);
	if (!request && sim_cm_host_is_off(&id->dest))
		return false;
	if (!request) {
		be_rejected(id, REJECTED_NO_SERVICE, &(struct sim_conn_param){ 0 });
		return true;
	}
	request->state = SIM_ID_REQUESTED;
	request->space = id->space;
	request->tos = id->tos;
	request->mtu = id->mtu;
	request->channel = listener->channel;
	request->source = id->dest;
	request->source.pkey = id->source.pkey;
	request->dest = id->source;
	sim_cm_place(request, &id->dest);
	request->theirs = as_received(id, &id->own, request_room(id));
	request->own =
		(struct sim_conn_param){ .psn = choose_psn(),
					 .responder_resources = request->theirs.responder_resources,
					 .initiator_depth = request->theirs.initiator_depth,
					 .retry_count = id->own.retry_count };
	request->peer = id->object.ref;
	id->peer = request->object.ref;
	sim_channel_post(listener->channel,
			 &(struct sim_event){ .type = RDMA_CM_EVENT_CONNECT_REQUEST,
					      .kind = SIM_ID,
					      .about = listener->object.ref,
					      .request = request->object.ref,
					      .params = request->theirs });
	return true;
}

/* iWARP's driver starts the QP itself, whatever state the application has brought it to. */
static void start_iwarp_qp(struct sim_id *id)
{
	struct sim_qp *qp = qp_of(id);

	id->state = SIM_ID_CONNECTED;
	if (!qp)
		return;
	qp->id = id->object.ref;
	qp->attr.qp_state = IBV_QPS_RTS;
	qp->attr.port_num = id->port;
	qp->attr.dest_qp_num = id->theirs.qp_num;
	qp->attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	qp->attr.max_rd_atomic = id->own.initiator_depth;
	qp->attr.max_dest_rd_atomic = id->own.responder_resources;
}

static bool can_start(const struct sim_id *id)
{
	const struct sim_qp *qp = qp_of(id);

	return qp && qp->attr.qp_state != IBV_QPS_ERR;
}

static void deliver_reply(struct sim_id *id, struct sim_id *peer)
{
	if (!peer || peer->state != SIM_ID_REQUEST_SENT) {
		be_rejected(id, REJECTED_TIMEOUT, &(struct sim_conn_param){ 0 });
		return;
	}
	peer->theirs = as_received(id, &id->own, reply_room(id));
	peer->own.responder_resources = peer->theirs.responder_resources;
	peer->own.initiator_depth = peer->theirs.initiator_depth;
	if (is_datagram(id)) {
		end(id);
		end(peer);
		post(peer, RDMA_CM_EVENT_ESTABLISHED, 0, &peer->theirs);
	} else if (!is_iwarp(id)) {
		peer->state = SIM_ID_REPLIED;
		post(peer, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, &peer->theirs);
	} else if (can_start(id) && can_start(peer)) {
		start_iwarp_qp(id);
		start_iwarp_qp(peer);
		sim_cm_post(id, RDMA_CM_EVENT_ESTABLISHED, 0);
		post(peer, RDMA_CM_EVENT_ESTABLISHED, 0, &peer->theirs);
	} else {
		end(id);
		end(peer);
		sim_cm_post(id, RDMA_CM_EVENT_CONNECT_ERROR, -ECONNRESET);
		sim_cm_post(peer, RDMA_CM_EVENT_CONNECT_ERROR, -ECONNRESET);
	}
}

static bool is_connected(const struct sim_id *id)
{
	return id && (id->state == SIM_ID_CONNECTED || id->state == SIM_ID_DISCONNECTING ||
		      id->state == SIM_ID_REPLY_SENT);
}

/* Delivers the message that the id's state implies. False if it has to wait. */
static bool deliver(struct sim_id *id)
{
	struct sim_id *peer = sim_cm_peer_of(id);

	if (!sim_cm_has_path(id))
		return false;
	if (id->state == SIM_ID_REQUEST_SENT)
		return !sim_world->faults.hold_requests && deliver_request(id);
	if (id->state == SIM_ID_REPLY_SENT) {
		deliver_reply(id, peer);
	} else if (id->state == SIM_ID_DISCONNECTING) {
		be_disconnected(id);
		if (is_connected(peer))
			be_disconnected(peer);
	} else if (id->state == SIM_ID_CONNECTED && peer) {
		sim_cm_notify(peer);
	}
	return true;
}

static bool awaits_answer(const struct sim_id *id)
{
	return id->state == SIM_ID_REQUEST_SENT || id->state == SIM_ID_REPLY_SENT;
}

static void pursue(struct sim_id *id)
{
	uint32_t place = sim_place(id->object.ref);
	uint64_t now = sim_now();

	if (id->undelivered)
		id->undelivered = !deliver(id);
	if (!id->undelivered && !awaits_answer(id))
		return;
	if (!id->undelivered && sim_cm_has_path(id) && now - id->sent_at < ANSWER_PATIENCE)
		id->deadline = now + PATH_PATIENCE;
	if (now < id->deadline) {
		sim_world->stalled_ids[place / 64] |= 1ULL << place % 64;
	} else if (id->state == SIM_ID_DISCONNECTING) {
		be_disconnected(id);
	} else if (id->state == SIM_ID_CONNECTED) {
		id->undelivered = false;
	} else if (is_datagram(id) && id->state == SIM_ID_REPLY_SENT) {
		end(id);
	} else {
		end(id);
		sim_cm_post(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	}
}

static int send_message(struct sim_id *id, enum sim_id_state state)
{
	id->state = state;
	id->undelivered = true;
	id->sent_at = sim_now();
	id->deadline = id->sent_at + PATH_PATIENCE;
	pursue(id);
	if (state != SIM_ID_DISCONNECTING)
		sim_qp_note_handshake(qp_of(id));
	return 0;
}

void sim_cm_retry(void)
{
	for (uint32_t word = 0; word * 64 < sim_world->tables[SIM_ID].end; word++) {
		for (uint64_t rest = sim_world->stalled_ids[word]; rest; rest &= rest - 1) {
			struct sim_id *id = sim_at(SIM_ID, word * 64 + __builtin_ctzll(rest));

			sim_world->stalled_ids[word] &= ~(rest & -rest);
			if (id->object.ref && (id->undelivered || awaits_answer(id)))
				pursue(id);
		}
	}
}

static bool nobody_listens(struct sim_id *id)
{
	const struct sim_id *listener = sim_cm_find_server(id->space, &id->dest);

	return sim_cm_has_path(id) && !sim_cm_host_is_off(&id->dest) &&
	       (!listener || listener->state != SIM_ID_LISTENING);
}

int sim_cm_connect(struct sim_id *id, const struct sim_conn_param *params)
{
	if (id->state != SIM_ID_ROUTE_RESOLVED || params->data_len > request_room(id))
		return EINVAL;
	if (sim_profile_of(&id->object)->connects_in_call && nobody_listens(id))
		return ECONNREFUSED;
	id->own = *params;
	id->own.psn = choose_psn();
	id->own.ece = id->ece;
	sim_world->counts.requests++;
	send_message(id, SIM_ID_REQUEST_SENT);
	if (sim_world->faults.hold_requests && !--sim_world->faults.hold_requests)
		sim_cm_retry();
	return 0;
}

int sim_cm_accept(struct sim_id *id, const struct sim_conn_param *params)
{
	const struct sim_conn_param before = id->own;

	if (id->state != SIM_ID_REQUESTED || params->data_len > reply_room(id))
		return EINVAL;
	id->own = *params;
	id->own.psn = before.psn;
	/* librdmacm answers under the vendor of the request. */
	id->own.ece = (struct ibv_ece){ id->theirs.ece.vendor_id, id->ece.options, 0 };
	id->own.retry_count = before.retry_count;
	return send_message(id, SIM_ID_REPLY_SENT);
}

int sim_cm_reject(struct sim_id *id, const struct sim_conn_param *params)
{
	struct sim_id *peer = sim_cm_peer_of(id);

	if ((id->state != SIM_ID_REQUESTED && id->state != SIM_ID_REPLIED) ||
	    params->data_len > reject_room(id))
		return EINVAL;
	if (peer && peer->state != SIM_ID_ENDED && sim_cm_has_path(id))
		be_rejected(peer, REJECTED_BY_CONSUMER, params);
	end(id);
	return 0;
}

int sim_cm_establish(struct sim_id *id)
{
	return id->state == SIM_ID_REPLIED ? send_message(id, SIM_ID_CONNECTED) : EINVAL;
}

int sim_cm_notify(struct sim_id *id)
{
	if (id->state != SIM_ID_REPLY_SENT)
		return id->state == SIM_ID_CONNECTED ? EISCONN : EINVAL;
	id->state = SIM_ID_CONNECTED;
	id->undelivered = false;
	sim_cm_post(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	return 0;
}

int sim_cm_disconnect(struct sim_id *id)
{
	if (id->state == SIM_ID_CONNECTED)
		return send_message(id, SIM_ID_DISCONNECTING);
	return id->state >= SIM_ID_REQUEST_SENT ? 0 : EINVAL;
}

bool sim_cm_is_tied_to_request(const struct sim_id *id)
{
	return id->state == SIM_ID_REQUEST_SENT && !id->undelivered &&
	       sim_profile_of(&id->object)->destroy_awaits_answer &&
	       sim_now() - id->sent_at < MPA_PATIENCE;
}

static void destroy_one(struct sim_id *id)
{
	struct sim_id *peer = sim_cm_peer_of(id);
	enum sim_id_state state = id->state;
	bool heard = peer && peer->state != SIM_ID_ENDED && sim_cm_has_path(id);

	/* The listener may still answer a question, to no effect. */
	if (is_datagram(id) && state == SIM_ID_REQUEST_SENT)
		heard = false;
	end(id);
	if (heard && (state == SIM_ID_CONNECTED || state == SIM_ID_DISCONNECTING))
		be_disconnected(peer);
	else if (heard && state != SIM_ID_ENDED)
		be_rejected(peer,
			    state == SIM_ID_REQUEST_SENT ? REJECTED_TIMEOUT : REJECTED_BY_CONSUMER,
			    &(struct sim_conn_param){ 0 });
	sim_cm_unbind(id);
	sim_forget(SIM_ID, &id->object);
}

void sim_cm_destroy(struct sim_id *id)
{
	struct sim_event event;

	/* Its unread events go with it, and so do the requests that they would have announced. */
	while (sim_channel_take(id->channel, SIM_ID, id->object.ref, &event)) {
		struct sim_id *request = sim_get(SIM_ID, event.request);

		if (!request)
			continue;
		while (sim_channel_take(request->channel, SIM_ID, request->object.ref, &event))
			;
		destroy_one(request);
	}
	destroy_one(id);
}
