/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/af_ib.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/memo.h"

/* Only the first network namespace has this file. */
#define FIRST_NAMESPACE_FILE "/proc/sys/net/core/netdev_max_backlog"

enum {
	PROBE_TIMEOUT_MS = 2000
};

enum answer {
	ANSWER_NO,
	ANSWER_YES,
	ANSWER_NONE, /* it did not come in time */
	NOT_ASKED,   /* a local call failed, which the next try may not */
};

/* It is in the UDP port space, where a request needs no QP and leaves no state behind. */
struct probe {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id, *listener;
};

/* The LIDs are in it because they change when a cable is moved to another subnet. */
struct route_key {
	uint8_t source[16], dest[16];
	uint16_t pkey, lid, sm_lid;
};

KEEL_DEFINE_MEMO(routes, struct route_key, enum answer);
KEEL_DEFINE_MEMO(namespaces, ino_t, enum answer);

static union keel_addr without_port(const union keel_addr *addr)
{
	union keel_addr copy = *addr;

	copy.ib.sib_sid = htobe64((uint64_t)RDMA_PS_UDP << 16);
	copy.ib.sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK);
	return copy;
}

static enum answer await_event(struct probe *probe, enum rdma_cm_event_type wanted)
{
	struct pollfd channel = { .fd = probe->channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;
	struct rdma_cm_id *request;
	enum answer answer;
	int ready;

	do {
		ready = poll(&channel, 1, PROBE_TIMEOUT_MS);
	} while (ready < 0 && errno == EINTR);
	if (!ready)
		return ANSWER_NONE;
	if (ready < 0 || rdma_get_cm_event(probe->channel, &event))
		return NOT_ASKED;
	if (event->event == wanted)
		answer = ANSWER_YES;
	else
		answer = event->status == -ETIMEDOUT ? ANSWER_NONE : ANSWER_NO;
	request = event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : NULL;
	rdma_ack_cm_event(event);
	if (request)
		rdma_destroy_id(request);
	return answer;
}

static enum answer resolve(struct probe *probe, const union keel_addr *from, union keel_addr to)
{
	union keel_addr source = without_port(from);
	enum answer answer;

	if (rdma_create_id(probe->channel, &probe->id, NULL, RDMA_PS_UDP) ||
	    rdma_resolve_addr(probe->id, &source.sa, &to.sa, PROBE_TIMEOUT_MS))
		return NOT_ASKED;
	answer = await_event(probe, RDMA_CM_EVENT_ADDR_RESOLVED);
	if (answer != ANSWER_YES)
		return answer;
	if (rdma_resolve_route(probe->id, PROBE_TIMEOUT_MS))
		return NOT_ASKED;
	return await_event(probe, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static enum answer request_from_self(struct probe *probe, const union keel_addr *addr)
{
	/* The kernel reads these as its own header, and zeros say that there is none. */
	static const uint8_t no_header[4];
	struct rdma_conn_param param = { .private_data = no_header,
					 .private_data_len = sizeof(no_header) };
	union keel_addr bound = without_port(addr);
	enum answer route;

	if (rdma_create_id(probe->channel, &probe->listener, NULL, RDMA_PS_UDP) ||
	    rdma_bind_addr(probe->listener, &bound.sa) || rdma_listen(probe->listener, 1))
		return NOT_ASKED;
	keel_addr_import(&bound, &probe->listener->route.addr.src_storage,
			 sizeof(struct sockaddr_storage));
	route = resolve(probe, addr, bound);
	/* The lack of a route says nothing of the namespace. */
	if (route != ANSWER_YES)
		return route == ANSWER_NONE ? ANSWER_NONE : NOT_ASKED;
	return rdma_connect(probe->id, &param) ? NOT_ASKED
					       : await_event(probe, RDMA_CM_EVENT_CONNECT_REQUEST);
}

/* With no `dest`, it asks whether a request reaches a listener at `source`. */
static enum answer ask(struct keel_memo *memo, const void *key, const union keel_addr *source,
		       const union keel_addr *dest)
{
	struct probe probe = { 0 };
	enum answer answer;

	if (keel_memo_get(memo, key, &answer))
		return answer;
	probe.channel = rdma_create_event_channel();
	if (!probe.channel)
		return NOT_ASKED;
	answer = dest ? resolve(&probe, source, without_port(dest))
		      : request_from_self(&probe, source);
	if (probe.id)
		rdma_destroy_id(probe.id);
	if (probe.listener)
		rdma_destroy_id(probe.listener);
	rdma_destroy_event_channel(probe.channel);
	if (answer != NOT_ASKED)
		keel_memo_put(memo, key, &answer);
	return answer;
}

bool keel_af_ib_can_listen(const struct keel_port_addr *port_addr)
{
	struct stat own;

	if (!access(FIRST_NAMESPACE_FILE, F_OK))
		return true;
	if (stat("/proc/thread-self/ns/net", &own))
		own.st_ino = 0;
	return ask(&namespaces, &own.st_ino, &port_addr->addr, NULL) != ANSWER_NO;
}

bool keel_af_ib_has_route(const struct keel_port_addr *port_addr, const union keel_addr *dest)
{
	struct route_key key = { .pkey = port_addr->addr.ib.sib_pkey,
				 .lid = port_addr->port_attr.lid,
				 .sm_lid = port_addr->port_attr.sm_lid };

	memcpy(key.source, &port_addr->addr.ib.sib_addr, sizeof(key.source));
	memcpy(key.dest, &dest->ib.sib_addr, sizeof(key.dest));
	return ask(&routes, &key, &port_addr->addr, dest) != ANSWER_NO;
}

/* A subnet has one manager, and no LID twice. That often saves asking the administrator. */
static bool share_subnet(const struct keel_port_addr *a, const struct keel_port_addr *b)
{
	return a->port_attr.sm_lid == b->port_attr.sm_lid && a->port_attr.lid != b->port_attr.lid &&
	       keel_af_ib_has_route(a, &b->addr);
}

static bool is_on_a_subnet(const struct keel_port_addr *port_addr)
{
	return keel_port_addr_is_native(port_addr) && keel_port_addr_is_up(port_addr);
}

/* It is compared with the first port of each subnet that the earlier entries are on. */
static unsigned int find_subnet(const struct keel_port_addr *first,
				const struct keel_port_addr *port_addr)
{
	unsigned int subnet = 0;

	for (const struct keel_port_addr *other = first; other < port_addr; other++) {
		if (!is_on_a_subnet(other) || other->subnet != subnet ||
		    !keel_addr_same_prefix(&other->addr, &port_addr->addr, port_addr->prefix_bits))
			continue;
		if (share_subnet(port_addr, other))
			break;
		subnet++;
	}
	return subnet;
}

bool keel_af_ib_number_subnets(struct keel_port_addrs *port_addrs)
{
	struct keel_port_addr *port_addr;
	bool several = false;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (!is_on_a_subnet(port_addr))
			continue;
		keel_port_addr_set_subnet(port_addr, find_subnet(port_addrs->item, port_addr));
		several |= port_addr->subnet > 0;
	}
	return several;
}
