/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/path.h"

#include <string.h>

#include "rdm/peer.h"

/* Why a path is less likely to work. The sum is its rank. */
enum {
	RANK_OTHER_INDEX = 1 << 0, /* hosts are usually cabled alike */
	RANK_OTHER_NETWORK = 1 << 1,
	RANKS = 1 << 2,
};

/* Thousands of peers may look for a path at once. */
#define PORT_STATE_MAX_AGE (100 * KEEL_MILLISECOND)

static struct keel_names own_names(const struct keel_rdm *rdm)
{
	struct keel_names names = { { rdm->name }, 1 };

	for (size_t i = 1; i < rdm->listener_count; i++) {
		if (rdm->listeners[i].cm_id)
			names.name[names.count++] = rdm->listeners[i].name;
	}
	return names;
}

static struct keel_names known_names(const struct keel_peer *peer)
{
	struct keel_names names = { { peer->name }, 1 + peer->spare_names.count };

	memcpy(&names.name[1], peer->spare_names.name,
	       peer->spare_names.count * sizeof(*names.name));
	return names;
}

/* Endpoints of one host have the same addresses, and each has one port number on all of them. */
static void guess_names(struct keel_names *names, const struct keel_names *neighbour)
{
	const struct keel_name name = names->name[0];

	if (!keel_names_find_host(neighbour, &name))
		return;
	for (size_t i = 0; i < neighbour->count && names->count < KEEL_MAX_RAILS; i++) {
		if (keel_name_same_host(&neighbour->name[i], &name))
			continue;
		names->name[names->count] = neighbour->name[i];
		names->name[names->count++].port = name.port;
	}
}

static struct keel_names names_of(const struct keel_peer *peer)
{
	struct keel_names names = known_names(peer), neighbour = own_names(peer->rdm);

	if (keel_peer_is_self(peer))
		return neighbour;
	if (names.count == 1)
		guess_names(&names, &neighbour);
	if (names.count == 1) {
		neighbour = keel_hosts_find(&peer->rdm->hosts, &peer->name);
		guess_names(&names, &neighbour);
	}
	return names;
}

static bool is_on_one_network(const struct keel_path *path)
{
	const struct keel_rail *rail = &path->listener->rail;
	union keel_addr dest = keel_path_dest(path);

	return keel_addr_same_prefix(&rail->addr, &dest, rail->prefix_bits);
}

static unsigned int rank_of(const struct keel_peer *peer, const struct keel_path *path, size_t near,
			    size_t far)
{
	if (keel_path_is_first(peer, path))
		return 0;
	return (near == far ? 0 : RANK_OTHER_INDEX) |
	       (is_on_one_network(path) ? 0 : RANK_OTHER_NETWORK);
}

static bool can_be_used(const struct keel_rdm_listener *listener, uint64_t max_age)
{
	return listener->cm_id && keel_cm_id_has_port(listener->cm_id, max_age) &&
	       !keel_rail_is_too_slow(&listener->rail, listener->cm_id->id->verbs);
}

bool keel_path_check_listeners(const struct keel_rdm *rdm, bool works[KEEL_MAX_RAILS],
			       uint64_t max_age)
{
	bool any = false;

	for (size_t i = 0; i < KEEL_MAX_RAILS; i++) {
		works[i] = i < rdm->listener_count && can_be_used(&rdm->listeners[i], max_age);
		any |= works[i];
	}
	return any;
}

size_t keel_path_list(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_PATHS])
{
	const struct keel_names remote = names_of(peer);
	struct keel_rdm *rdm = peer->rdm;
	bool works[KEEL_MAX_RAILS];
	size_t count = 0;

	keel_path_check_listeners(rdm, works, PORT_STATE_MAX_AGE);
	for (unsigned int level = 0; level < RANKS; level++) {
		for (size_t i = 0; i < rdm->listener_count * remote.count; i++) {
			size_t near = i / remote.count, far = i % remote.count;
			const struct keel_path path = { &rdm->listeners[near], remote.name[far] };

			if (works[near] && rank_of(peer, &path, near, far) == level)
				paths[count++] = path;
		}
	}
	return count;
}

/* By Linux's defaults, two ports of one host do not reach each other over IP. */
static bool is_loopback(const struct keel_path *path)
{
	union keel_addr dest = keel_path_dest(path);

	return dest.sa.sa_family != AF_IB && keel_addr_same_host(&path->listener->rail.addr, &dest);
}

bool keel_path_is_open(const struct keel_path *path)
{
	return can_be_used(path->listener, PORT_STATE_MAX_AGE);
}

/* How well two rails go together; 0 if not at all. On a routed fabric no two share a network. */
static int affinity(const struct keel_path *path, bool is_routed)
{
	if (is_loopback(path))
		return 3;
	return is_on_one_network(path) ? 2 : is_routed;
}

/* Takes the best of the names whose bits are in `unused`. False if none fits. */
static bool pair_rail(struct keel_path *path, const struct keel_names *names, unsigned int *unused,
		      bool is_routed)
{
	size_t chosen = 0;
	int best = 0;

	for (size_t i = 0; i < names->count; i++) {
		int score =
			affinity(&(struct keel_path){ path->listener, names->name[i] }, is_routed);

		if ((*unused >> i & 1) && score > best) {
			best = score;
			chosen = i;
		}
	}
	path->remote = names->name[chosen];
	*unused &= best ? ~(1U << chosen) : ~0U;
	return best;
}

size_t keel_path_list_striped(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_RAILS])
{
	const struct keel_path *own = &peer->cm.path;
	const struct keel_names names = known_names(peer);
	unsigned int unused = ~((unsigned int)peer->spare_names.unstriped << 1);
	struct keel_rdm *rdm = peer->rdm;
	size_t count = 0, others = 0;

	for (size_t i = 0; i < names.count; i++)
		unused &= keel_name_same_host(&names.name[i], &own->remote) ? ~(1U << i) : ~0U;
	for (size_t i = 0; i < rdm->listener_count; i++) {
		struct keel_path path = { .listener = &rdm->listeners[i] };

		if (path.listener == own->listener) {
			paths[count++] = *own;
		} else if (path.listener->rail.striped &&
			   others + 1 < rdm->ep.domain->settings.rails &&
			   pair_rail(&path, &names, &unused, !is_on_one_network(own))) {
			paths[count++] = path;
			others++;
		}
	}
	return count;
}

/* The endpoint's own listener is tried first. NULL if none fits. */
static struct keel_rdm_listener *find_listener(const struct keel_peer *peer,
					       bool (*fits)(const struct keel_path *path))
{
	struct keel_rdm *rdm = peer->rdm;

	for (size_t i = 0; i < rdm->listener_count; i++) {
		struct keel_rdm_listener *listener = &rdm->listeners[i];

		if (fits(&(struct keel_path){ listener, peer->name }) &&
		    (!i || can_be_used(listener, KEEL_SECOND)))
			return listener;
	}
	return NULL;
}

void keel_path_choose_first(struct keel_peer *peer)
{
	struct keel_rdm_listener *listener;

	if (peer->first.has_worked)
		return;
	listener = find_listener(peer, is_loopback);
	if (!listener)
		listener = find_listener(peer, is_on_one_network);
	peer->first.path =
		(struct keel_path){ listener ? listener : peer->rdm->listeners, peer->name };
}

void keel_path_note_connected(struct keel_peer *peer, const struct keel_path *path)
{
	bool could_be_peers_first =
		path->listener == peer->rdm->listeners &&
		(keel_name_same_host(&path->remote, &peer->name) || is_on_one_network(path));

	if (!peer->first.has_worked && (could_be_peers_first || keel_path_is_first(peer, path)))
		peer->first = (struct keel_first_path){ *path, true };
}

struct keel_path keel_path_first(const struct keel_peer *peer)
{
	return peer->first.path;
}

struct keel_path keel_path_of_request(const struct keel_peer *peer,
				      struct keel_rdm_listener *listener,
				      const struct keel_cm_id *request,
				      const struct keel_hello *hello)
{
	const struct keel_name *known;
	struct keel_name source;
	struct keel_names names;

	if (!hello->from_spare_rail)
		return (struct keel_path){ listener, peer->name };
	/* The request has come from a port number of its own, not from the listener's. */
	source = keel_addr_name(&request->peer);
	source.port = peer->name.port;
	names = names_of(peer);
	known = keel_names_find_host(&names, &source);
	return (struct keel_path){ listener, known ? *known : source };
}

bool keel_path_equal(const struct keel_path *a, const struct keel_path *b)
{
	return a->listener == b->listener && keel_name_same_host(&a->remote, &b->remote);
}

bool keel_path_is_first(const struct keel_peer *peer, const struct keel_path *path)
{
	return keel_path_equal(path, &peer->first.path);
}

union keel_addr keel_path_dest(const struct keel_path *path)
{
	union keel_addr addr = path->listener->rail.addr;

	keel_addr_rename(&addr, &path->remote);
	return addr;
}

int keel_path_cause_of(const struct keel_path *path, int error)
{
	if (keel_rail_nic(&path->listener->rail)->failed)
		return KEEL_CAUSE_DEVICE_GONE;
	/* rdma_cm gives the second for an address whose GID is missing. */
	if (error == -FI_EADDRNOTAVAIL || error == -FI_ENODEV)
		return KEEL_CAUSE_NO_ROUTE;
	return error == -FI_ENOMEM ? KEEL_CAUSE_NO_QP : KEEL_CAUSE_DEVICE;
}

int keel_path_open(const struct keel_path *path, struct keel_cm_id **cm_id)
{
	return path->listener->cm_id ? keel_cm_id_open_from(cm_id, path->listener->cm_id)
				     : -FI_ENODEV;
}

/* A bit for each spare of own_names(). */
static uint64_t unstriped_spares(const struct keel_rdm *rdm)
{
	uint64_t bits = 0;

	for (size_t i = rdm->listener_count - 1; i > 0; i--) {
		if (rdm->listeners[i].cm_id)
			bits = bits << 1 | !rdm->listeners[i].rail.striped;
	}
	return bits;
}

void keel_path_send_rails(struct keel_peer *peer)
{
	const struct keel_header header = { KEEL_PKT_RAILS,
					    .arg = htole64(unstriped_spares(peer->rdm)) };
	const struct keel_names names = own_names(peer->rdm);
	struct keel_packet *packet;
	char *body;

	if (names.count == 1 || keel_peer_is_self(peer))
		return;
	packet = keel_link_send_control(&peer->remote.link, header,
					(names.count - 1) * KEEL_WIRE_NAME_SIZE,
					KEEL_TX_SIGNALED | KEEL_TX_AUXILIARY);
	if (!packet)
		return;
	body = keel_packet_body(packet);
	for (size_t i = 1; i < names.count; i++, body += KEEL_WIRE_NAME_SIZE)
		keel_name_encode(body, &names.name[i]);
}

void keel_path_correct(const struct keel_peer *peer, struct keel_path *path)
{
	const struct keel_names names = known_names(peer);
	const struct keel_name *known = keel_names_find_host(&names, &path->remote);

	if (known)
		path->remote = *known;
}

bool keel_path_learn_rails(struct keel_peer *peer, const void *body, size_t len)
{
	struct keel_names names;

	if (len % KEEL_WIRE_NAME_SIZE)
		return false;
	peer->spare_names.count =
		keel_min(len / KEEL_WIRE_NAME_SIZE, KEEL_ARRAY_SIZE(peer->spare_names.name));
	for (size_t i = 0; i < peer->spare_names.count; i++)
		peer->spare_names.name[i] =
			keel_name_decode((const char *)body + i * KEEL_WIRE_NAME_SIZE);
	names = known_names(peer);
	if (names.count > 1)
		keel_hosts_learn(&peer->rdm->hosts, &peer->entry->host, &names);
	keel_path_correct(peer, &peer->first.path);
	return true;
}
