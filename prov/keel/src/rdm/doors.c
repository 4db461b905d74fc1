/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/doors.h"

#include "rdm/connect.h"
#include "util/clock.h"
#include "util/log.h"

enum {
	LISTEN_BACKLOG = 1024
};

static enum keel_rejection answer_knock(struct keel_door *door, const struct keel_knock *knock)
{
	struct keel_rdm *rdm = door->rdm;
	struct keel_name own = keel_addr_name(&rdm->addr);
	struct keel_peer *peer;

	if (!rdm->ep.domain->settings.failover || keel_name_compare(&own, &knock->to))
		return KEEL_REJECT_NOT_HERE;
	/* A knock of its own is for the other end of the link to itself. */
	peer = keel_peer_find(rdm, &knock->from, !keel_name_compare(&own, &knock->from));
	if (peer && door == rdm->doors)
		peer->outage.recalled_at = keel_now();
	return KEEL_REJECT_HERE;
}

static void handle_request(void *owner, struct keel_cm_id *request)
{
	struct keel_door *door = owner;
	struct keel_rdm *rdm = door->rdm;
	struct keel_name own = keel_addr_name(&rdm->addr);
	struct keel_knock knock;
	struct keel_hello hello;
	struct keel_peer *peer;

	if (keel_knock_decode(&knock, &request->data)) {
		keel_connect_reject(request, answer_knock(door, &knock));
		return;
	}
	if (!keel_hello_decode(&hello, &request->data)) {
		keel_warn(EP_CTRL, "refused a connection from %s: its hello is malformed",
			  keel_addr_text(&request->peer).text);
		keel_connect_reject(request, KEEL_REJECT_MALFORMED);
		return;
	}
	/* A request from one end of the link to itself is for the other end. */
	peer = keel_peer_get(rdm, &hello.name,
			     !keel_name_compare(&own, &hello.name) && !hello.mirror);
	if (peer)
		keel_connect_take_request(peer, request, &hello,
					  keel_path_of_request(peer, door, request, &hello));
	else
		keel_connect_reject(request, KEEL_REJECT_BUSY);
	keel_poller_run_tasks(rdm->engine.poller);
}

static int listen_at(struct keel_door *door)
{
	static const struct keel_cm_id_ops listener_ops = { .requested = handle_request };

	keel_cm_id_own(door->listener, &listener_ops, door);
	return keel_cm_id_listen(door->listener, LISTEN_BACKLOG);
}

/* On the endpoint's own port number if it can, which is where a stranger will look. */
static int open_spare(struct keel_door *door)
{
	struct keel_reactor *reactor = &door->rdm->ep.domain->reactor;
	union keel_addr addr = door->rail.addr;
	int ret;

	keel_addr_set_port(&addr, keel_addr_name(&door->rdm->addr).port);
	ret = keel_cm_id_open(&door->listener, reactor, KEEL_SERVICE_RDM, &addr);
	if (ret == -FI_EADDRINUSE)
		ret = keel_cm_id_open(&door->listener, reactor, KEEL_SERVICE_RDM, &door->rail.addr);
	if (ret)
		return ret;
	ret = keel_cm_id_is_on(door->listener, keel_rail_nic(&door->rail)) ? listen_at(door)
									   : -FI_EADDRNOTAVAIL;
	if (ret)
		keel_cm_id_close(door->listener);
	return ret;
}

static void add_door(struct keel_rdm *rdm, const struct keel_rail *rail)
{
	struct keel_door *door = &rdm->doors[rdm->door_count];
	int ret;

	*door = (struct keel_door){ .rdm = rdm, .rail = *rail };
	ret = open_spare(door);
	if (ret)
		keel_info(EP_CTRL, "traffic cannot move to %s: %s",
			  keel_addr_text(&rail->addr).text, fi_strerror(-ret));
	else
		rdm->door_count++;
}

int keel_doors_open(struct keel_rdm *rdm)
{
	struct keel_domain *domain = rdm->ep.domain;
	struct keel_door *first = rdm->doors;
	int ret;

	first->rdm = rdm;
	first->rail = (struct keel_rail){ rdm->addr, 0, first->listener->port, &domain->reg_ctx };
	ret = listen_at(first);
	if (ret) {
		keel_warn(EP_CTRL, "cannot listen at %s: %s", keel_addr_text(&rdm->addr).text,
			  fi_strerror(-ret));
		return ret;
	}
	for (size_t i = 0; i < domain->rails.count; i++) {
		const struct keel_rail *rail = &domain->rails.rail[i];

		if (rail->reg_ctx == first->rail.reg_ctx && rail->port == first->rail.port)
			first->rail.prefix_bits = rail->prefix_bits;
		else if (rdm->door_count < KEEL_MAX_RAILS && !keel_rail_nic(rail)->failed)
			add_door(rdm, rail);
	}
	return 0;
}

static void close_door(struct keel_door *door)
{
	keel_cm_id_close(door->listener);
	door->listener = NULL;
}

void keel_doors_close(struct keel_rdm *rdm)
{
	for (size_t i = 0; i < rdm->door_count; i++)
		close_door(&rdm->doors[i]);
}

void keel_doors_leave_dead_ports(struct keel_ep *ep)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	bool works[KEEL_MAX_RAILS];
	struct keel_peer *peer;

	/* With nowhere to go, the adapter's retries may carry a connection over a short gap. */
	if (!keel_path_check_doors(rdm, works))
		return;
	keel_list_for_each(peer, &rdm->peers, node) {
		if (peer->state == KEEL_PEER_UP && !works[peer->path.door - rdm->doors] &&
		    (peer->spare_door_count || keel_peer_is_self(peer)))
			keel_connect_drop(peer, KEEL_CAUSE_PORT_DOWN);
	}
}

bool keel_doors_close_dead(struct keel_rdm *rdm)
{
	bool any_left = false;

	for (size_t i = 0; i < rdm->door_count; i++) {
		if (keel_rail_nic(&rdm->doors[i].rail)->failed)
			close_door(&rdm->doors[i]);
		else
			any_left = true;
	}
	return any_left;
}
