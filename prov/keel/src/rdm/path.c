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

/* An endpoint's listeners, as far as they are known. The first is the endpoint's own name. */
struct names {
	struct keel_name name[KEEL_MAX_RAILS];
	size_t count;
};

static bool same_host(const struct keel_name *a, const struct keel_name *b)
{
	return !memcmp(a->host, b->host, sizeof(a->host));
}

static struct names own_names(const struct keel_rdm *rdm)
{
	struct names names = { { rdm->name }, 1 };

	for (size_t i = 1; i < rdm->listener_count; i++) {
		if (rdm->listeners[i].cm_id)
			names.name[names.count++] = keel_addr_name(&rdm->listeners[i].cm_id->local);
	}
	return names;
}

static struct names known_names(const struct keel_peer *peer)
{
	struct names names = { { peer->name }, 1 + peer->spare_names.count };

	memcpy(&names.name[1], peer->spare_names.name,
	       peer->spare_names.count * sizeof(*names.name));
	return names;
}

static const struct keel_name *find_host(const struct names *names, const struct keel_name *name)
{
	for (size_t i = 0; i < names->count; i++) {
		if (same_host(&names->name[i], name))
			return &names->name[i];
	}
	return NULL;
}

/* Endpoints of one host have the same addresses, and each has one port number on all of them. */
static void guess_names(struct names *names, const struct names *neighbour)
{
	const struct keel_name name = names->name[0];

	if (!find_host(neighbour, &name))
		return;
	for (size_t i = 0; i < neighbour->count && names->count < KEEL_MAX_RAILS; i++) {
		if (same_host(&neighbour->name[i], &name))
			continue;
		names->name[names->count] = neighbour->name[i];
		names->name[names->count++].port = name.port;
	}
}

static struct names names_of(const struct keel_peer *peer)
{
	struct names names = known_names(peer), neighbour = own_names(peer->rdm);
	const struct keel_peer *other;

	if (keel_peer_is_self(peer))
		return neighbour;
	if (names.count == 1)
		guess_names(&names, &neighbour);
	keel_list_for_each(other, &peer->rdm->peers.list, node) {
		if (names.count > 1)
			break;
		if (other->spare_names.count) {
			neighbour = known_names(other);
			guess_names(&names, &neighbour);
		}
	}
	return names;
}

static unsigned int rank_of(const struct keel_path *path, size_t near, size_t far)
{
	const struct keel_rail *rail = &path->listener->rail;
	union keel_addr dest = keel_path_dest(path);

	if (!near && !far)
		return 0;
	return (near == far ? 0 : RANK_OTHER_INDEX) |
	       (keel_addr_same_prefix(&rail->addr, &dest, rail->prefix_bits) ? 0
									     : RANK_OTHER_NETWORK);
}

bool keel_path_check_listeners(const struct keel_rdm *rdm, bool works[KEEL_MAX_RAILS])
{
	bool any = false;

	for (size_t i = 0; i < KEEL_MAX_RAILS; i++) {
		works[i] = i < rdm->listener_count && rdm->listeners[i].cm_id &&
			   keel_cm_id_has_port(rdm->listeners[i].cm_id) &&
			   !keel_rail_is_too_slow(&rdm->listeners[i].rail,
						  rdm->listeners[i].cm_id->id->verbs);
		any |= works[i];
	}
	return any;
}

size_t keel_path_list(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_PATHS])
{
	const struct names remote = names_of(peer);
	struct keel_rdm *rdm = peer->rdm;
	bool works[KEEL_MAX_RAILS];
	size_t count = 0;

	keel_path_check_listeners(rdm, works);
	for (unsigned int level = 0; level < RANKS; level++) {
		for (size_t i = 0; i < rdm->listener_count * remote.count; i++) {
			size_t near = i / remote.count, far = i % remote.count;
			const struct keel_path path = { &rdm->listeners[near], remote.name[far] };

			if (works[near] && rank_of(&path, near, far) == level)
				paths[count++] = path;
		}
	}
	return count;
}

struct keel_path keel_path_first(const struct keel_peer *peer)
{
	return (struct keel_path){ peer->rdm->listeners, peer->name };
}

struct keel_path keel_path_of_request(const struct keel_peer *peer,
				      struct keel_rdm_listener *listener,
				      const struct keel_cm_id *request,
				      const struct keel_hello *hello)
{
	const struct keel_name *known;
	struct keel_name source;
	struct names names;

	if (!hello->from_spare_rail)
		return (struct keel_path){ listener, peer->name };
	/* The request has come from a port number of its own, not from the listener's. */
	source = keel_addr_name(&request->peer);
	source.port = peer->name.port;
	names = names_of(peer);
	known = find_host(&names, &source);
	return (struct keel_path){ listener, known ? *known : source };
}

bool keel_path_equal(const struct keel_path *a, const struct keel_path *b)
{
	return a->listener == b->listener && same_host(&a->remote, &b->remote);
}

bool keel_path_is_first(const struct keel_peer *peer, const struct keel_path *path)
{
	const struct keel_path first = keel_path_first(peer);

	return keel_path_equal(path, &first);
}

union keel_addr keel_path_dest(const struct keel_path *path)
{
	union keel_addr addr = path->listener->rail.addr;

	keel_addr_rename(&addr, &path->remote);
	return addr;
}

int keel_path_open(const struct keel_path *path, struct keel_cm_id **cm_id)
{
	union keel_addr source = path->listener->rail.addr;

	keel_addr_set_port(&source, 0);
	return keel_cm_id_open(cm_id, &path->listener->rdm->ep.domain->reactor, KEEL_SERVICE_RDM,
			       &source);
}

void keel_path_send_rails(struct keel_peer *peer)
{
	const struct keel_header header = { .type = KEEL_PKT_RAILS };
	const struct names names = own_names(peer->rdm);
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

bool keel_path_learn_rails(struct keel_peer *peer, const void *body, size_t len)
{
	if (len % KEEL_WIRE_NAME_SIZE)
		return false;
	peer->spare_names.count =
		keel_min(len / KEEL_WIRE_NAME_SIZE, KEEL_ARRAY_SIZE(peer->spare_names.name));
	for (size_t i = 0; i < peer->spare_names.count; i++)
		peer->spare_names.name[i] =
			keel_name_decode((const char *)body + i * KEEL_WIRE_NAME_SIZE);
	return true;
}
