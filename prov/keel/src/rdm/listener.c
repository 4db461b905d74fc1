/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/listener.h"

#include "core/ep.h"
#include "rdm/lanes.h"
#include "rdm/peer_table.h"
#include "util/log.h"

enum {
	LISTEN_BACKLOG = 1024
};

static enum keel_rejection answer_probe(const struct keel_rdm *rdm,
					const struct keel_probe_req *probe)
{
	return rdm->ep.domain->settings.failover && !keel_name_compare(&rdm->name, &probe->to)
		       ? KEEL_REJECT_HERE
		       : KEEL_REJECT_NOT_HERE;
}

/* A request from one end of the link to itself is for the other end. NULL without memory. */
static struct keel_peer *peer_for(struct keel_rdm *rdm, const struct keel_hello *hello)
{
	bool is_self = keel_rdm_is(rdm, &hello->name, hello->context);

	return keel_peer_get(rdm, &hello->name, hello->context,
			     is_self ? hello->role ^ KEEL_ROLE_LOOPBACK
				     : hello->role & KEEL_ROLE_COMPANION);
}

/* A context that only transmits is asked for nothing but the connections that it has begun. */
static bool has_context(const struct keel_rdm *rdm, const struct keel_hello *hello)
{
	if (!rdm->group)
		return !hello->your_context;
	return hello->your_context <
	       (hello->your_session ? rdm->group->count : rdm->group->rx_count);
}

static struct keel_rdm *rdm_of_shm(struct keel_shm_listener *listener)
{
	return keel_container_of(listener, struct keel_rdm, shm.listener);
}

static void handle_local_refusal(struct keel_shm_listener *listener, int error)
{
	keel_local_explain(rdm_of_shm(listener), error);
}

static void handle_local_request(struct keel_shm_listener *listener, struct keel_shm_conn *request)
{
	struct keel_rdm *rdm = rdm_of_shm(listener);
	struct keel_peer *peer;
	struct keel_hello hello;

	if (!keel_hello_decode_local(&hello, &request->greeting.data) ||
	    hello.your_context != rdm->context || !has_context(rdm, &hello) ||
	    rdm->engine.no_device) {
		handle_local_refusal(listener, rdm->engine.no_device ? -FI_ENODEV : -FI_EINVAL);
		keel_shm_conn_close(request);
		return;
	}
	peer = peer_for(rdm, &hello);
	if (peer)
		keel_cm_handle_local_request(peer, request, &hello);
	else
		keel_local_defer(request);
	keel_rdm_run_tasks(rdm);
}

static void open_shm_listener(struct keel_rdm *rdm)
{
	static const struct keel_shm_listener_ops ops = { handle_local_request,
							  handle_local_refusal };
	int ret = keel_shm_listener_open(&rdm->shm.listener, &rdm->ep.worker->reactor,
					 &(struct keel_shm_name){ rdm->addr, rdm->context }, &ops);

	if (ret)
		keel_local_explain(rdm, ret);
}

static void take_request(struct keel_rdm_listener *listener, struct keel_cm_id *request,
			 const struct keel_hello *hello)
{
	struct keel_peer *peer = peer_for(listener->rdm, hello);

	if (peer)
		(hello->lane ? keel_lanes_handle_request : keel_cm_handle_request)(
			peer, request, hello, keel_path_of_request(peer, listener, request, hello));
	else
		keel_cm_reject(request, KEEL_REJECT_BUSY);
	keel_rdm_run_tasks(listener->rdm);
}

/* NULL if the endpoint has none that works at this name. */
static struct keel_rdm_listener *find_listener(struct keel_rdm *rdm, const struct keel_name *name)
{
	for (size_t i = 0; i < rdm->listener_count; i++) {
		if (rdm->listeners[i].cm_id && !keel_name_compare(&rdm->listeners[i].name, name))
			return &rdm->listeners[i];
	}
	return NULL;
}

/* Hands a request on to another context. The peer tries again if that is not enabled yet. */
static void forward_request(const struct keel_rdm_listener *from, struct keel_cm_id *request,
			    const struct keel_hello *hello)
{
	struct keel_rdm *to = from->rdm->group->enabled[hello->your_context];
	bool has_own_lock = to && to->ep.worker != from->rdm->ep.worker;
	struct keel_rdm_listener *listener;

	if (has_own_lock)
		keel_worker_lock_slow(to->ep.worker);
	listener = to ? find_listener(to, &from->name) : NULL;
	if (!listener || (has_own_lock && keel_cm_id_move(request, &to->ep.worker->reactor)))
		keel_cm_reject(request, KEEL_REJECT_BUSY);
	else
		take_request(listener, request, hello);
	if (has_own_lock)
		keel_worker_unlock_slow(to->ep.worker);
}

static void handle_request(void *owner, struct keel_cm_id *request)
{
	struct keel_rdm_listener *listener = owner;
	struct keel_rdm *rdm = listener->rdm;
	struct keel_probe_req probe;
	struct keel_hello hello;

	if (keel_rail_is_too_slow(&listener->rail, request->id->verbs)) {
		keel_cm_reject(request, KEEL_REJECT_NOT_HERE);
		return;
	}
	if (keel_probe_req_decode(&probe, &request->data)) {
		keel_cm_reject(request, answer_probe(rdm, &probe));
		return;
	}
	if (!keel_hello_decode(&hello, &request->data)) {
		keel_warn(EP_CTRL, "refused a connection from %s: its hello is malformed",
			  keel_addr_text(&request->peer).text);
		keel_cm_reject(request, KEEL_REJECT_MALFORMED);
		return;
	}
	if (!has_context(rdm, &hello))
		keel_cm_reject(request, KEEL_REJECT_NO_CONTEXT);
	else if (hello.your_context)
		forward_request(listener, request, &hello);
	else
		take_request(listener, request, &hello);
}

/* A bond has failed over. Connections on the port that it left have lost their address. */
static bool follow_address(void *owner, const char *device, uint8_t port)
{
	struct keel_rdm_listener *listener = owner;
	struct keel_rdm *rdm = listener->rdm;
	struct keel_reg_ctx *reg_ctx = keel_rails_find_adapter(rdm->ep.worker, device);
	struct keel_peer *peer;

	if (!reg_ctx || reg_ctx->nic->failed)
		return false;
	if (reg_ctx == listener->rail.reg_ctx && port == listener->rail.port)
		return true;
	keel_warn(EP_CTRL, "%s has moved to %s port %u, and its connections follow",
		  keel_addr_text(&listener->rail.addr).text, device, port);
	keel_list_for_each(peer, &rdm->peers.list, node) {
		if (peer->cm.cm_id && peer->cm.path.listener == listener)
			keel_cm_disconnect(peer, KEEL_CAUSE_ADDRESS);
		keel_lanes_leave(peer, listener, KEEL_CAUSE_ADDRESS);
	}
	listener->rail.reg_ctx = reg_ctx;
	listener->rail.port = port;
	return true;
}

static int listen_at(struct keel_rdm_listener *listener)
{
	static const struct keel_cm_id_ops listener_ops = { .requested = handle_request,
							    .follow = follow_address };

	keel_cm_id_own(listener->cm_id, &listener_ops, listener);
	return listener->rdm->context ? 0 : keel_cm_id_listen(listener->cm_id, LISTEN_BACKLOG);
}

/* On the endpoint's own port number if it can, which is where a peer that has had no RAILS will
 * look. */
static int open_spare(struct keel_rdm_listener *listener)
{
	struct keel_reactor *reactor = &listener->rdm->ep.worker->reactor;
	union keel_addr addr = listener->rail.addr;
	int ret;

	keel_addr_set_port(&addr, listener->rdm->context ? 0 : listener->rdm->name.port);
	ret = keel_cm_id_open(&listener->cm_id, reactor, KEEL_SERVICE_RDM, &addr);
	if (ret == -FI_EADDRINUSE)
		ret = keel_cm_id_open(&listener->cm_id, reactor, KEEL_SERVICE_RDM,
				      &listener->rail.addr);
	if (ret)
		return ret;
	ret = keel_cm_id_is_on(listener->cm_id, keel_rail_nic(&listener->rail))
		      ? listen_at(listener)
		      : -FI_EADDRNOTAVAIL;
	if (ret)
		keel_cm_id_close(listener->cm_id);
	return ret;
}

/* Where context 0 listens on the rail. Names do not change once that is enabled. */
static bool borrow_name(struct keel_rdm_listener *listener)
{
	const struct keel_rdm *first = listener->rdm->group->first;

	for (size_t i = 0; i < first->listener_count; i++) {
		listener->name = keel_addr_name(&listener->rail.addr);
		listener->name.port = first->listeners[i].name.port;
		if (!keel_name_compare(&listener->name, &first->listeners[i].name))
			return true;
	}
	return false;
}

static void add_listener(struct keel_rdm *rdm, const struct keel_rail *rail)
{
	struct keel_rdm_listener *listener = &rdm->listeners[rdm->listener_count];
	int ret;

	*listener = (struct keel_rdm_listener){ .rdm = rdm, .rail = *rail };
	ret = rdm->context && !borrow_name(listener) ? -FI_EADDRNOTAVAIL : open_spare(listener);
	if (ret) {
		keel_info(EP_CTRL, "traffic cannot move to %s: %s",
			  keel_addr_text(&rail->addr).text, fi_strerror(-ret));
		return;
	}
	if (!rdm->context)
		listener->name = keel_addr_name(&listener->cm_id->local);
	rdm->listener_count++;
}

int keel_listeners_bind(struct keel_rdm *rdm, const void *addr, size_t len)
{
	int ret =
		keel_ep_bind_address(&rdm->ep, KEEL_SERVICE_RDM, addr, len, &rdm->listeners->cm_id);

	if (ret)
		return ret;
	rdm->listener_count = 1;
	rdm->addr = rdm->context ? rdm->group->first->addr : rdm->listeners->cm_id->local;
	rdm->name = keel_addr_name(&rdm->addr);
	return 0;
}

int keel_listeners_open(struct keel_rdm *rdm)
{
	struct keel_worker *worker = rdm->ep.worker;
	struct keel_rdm_listener *first = rdm->listeners;
	int ret;

	first->rdm = rdm;
	first->name = rdm->name;
	first->rail = (struct keel_rail){ rdm->addr, .port = first->cm_id->port,
					  .reg_ctx = &worker->reg_ctx };
	ret = listen_at(first);
	if (ret) {
		keel_warn(EP_CTRL, "cannot listen at %s: %s", keel_addr_text(&rdm->addr).text,
			  fi_strerror(-ret));
		return ret;
	}
	if (rdm->shm.is_permitted)
		open_shm_listener(rdm);
	for (size_t i = 0; i < worker->rails.count; i++) {
		const struct keel_rail *rail = &worker->rails.rail[i];

		if (rail->reg_ctx == first->rail.reg_ctx && rail->port == first->rail.port) {
			first->rail.prefix_bits = rail->prefix_bits;
			first->rail.striped = rail->striped;
		} else if (rdm->listener_count < KEEL_MAX_RAILS && !keel_rail_nic(rail)->failed) {
			add_listener(rdm, rail);
		}
	}
	return 0;
}

static void close_listener(struct keel_rdm_listener *listener)
{
	keel_cm_id_close(listener->cm_id);
	listener->cm_id = NULL;
}

void keel_listeners_close(struct keel_rdm *rdm)
{
	keel_shm_listener_close(&rdm->shm.listener);
	for (size_t i = 0; i < rdm->listener_count; i++)
		close_listener(&rdm->listeners[i]);
}

void keel_listeners_leave_down_ports(struct keel_ep *ep)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	bool works[KEEL_MAX_RAILS];
	struct keel_peer *peer;

	/* With nowhere to go, the adapter's retries may carry a connection over a short gap. */
	if (!keel_path_check_listeners(rdm, works, 0))
		return;
	keel_list_for_each(peer, &rdm->peers.list, node) {
		if (keel_peer_is_up(peer) && !keel_peer_is_shm(peer) &&
		    !works[peer->cm.path.listener - rdm->listeners] &&
		    (peer->spare_names.count || keel_peer_is_self(peer)))
			keel_cm_disconnect(peer, KEEL_CAUSE_PORT_DOWN);
		for (size_t i = 0; i < rdm->listener_count && peer->spare_names.count; i++) {
			if (!works[i])
				keel_lanes_leave(peer, &rdm->listeners[i], KEEL_CAUSE_PORT_DOWN);
		}
	}
}

bool keel_listeners_close_dead(struct keel_rdm *rdm)
{
	struct keel_peer *peer;
	bool any_left = false;

	for (size_t i = 0; i < rdm->listener_count; i++) {
		if (!keel_rail_nic(&rdm->listeners[i].rail)->failed) {
			any_left = true;
			continue;
		}
		close_listener(&rdm->listeners[i]);
		keel_list_for_each(peer, &rdm->peers.list, node)
			keel_lanes_leave(peer, &rdm->listeners[i], KEEL_CAUSE_DEVICE_GONE);
	}
	return any_left;
}
