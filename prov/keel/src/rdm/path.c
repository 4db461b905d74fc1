/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/path.h"

#include <string.h>

#include "rdm/peer.h"

/* What speaks against a path, by weight. */
enum {
	DOUBT_OTHER_PLACE = 1 << 0, /* hosts are usually cabled alike */
	DOUBT_OTHER_NETWORK = 1 << 1,
	DOUBTS = 1 << 2,
};

/* An endpoint's doors, as far as they are known. The first is its name. */
struct doors {
	struct keel_name name[KEEL_MAX_RAILS];
	size_t count;
};

static bool same_host(const struct keel_name *a, const struct keel_name *b)
{
	return !memcmp(a->host, b->host, sizeof(a->host));
}

static struct doors own_doors(const struct keel_rdm *rdm)
{
	struct doors doors = { { keel_addr_name(&rdm->addr) }, 1 };

	for (size_t i = 1; i < rdm->door_count; i++) {
		if (rdm->doors[i].listener)
			doors.name[doors.count++] = keel_addr_name(&rdm->doors[i].listener->local);
	}
	return doors;
}

static struct doors told_doors(const struct keel_peer *peer)
{
	struct doors doors = { { peer->name }, 1 + peer->spare_door_count };

	memcpy(&doors.name[1], peer->spare_doors, peer->spare_door_count * sizeof(*doors.name));
	return doors;
}

static const struct keel_name *find_host(const struct doors *doors, const struct keel_name *name)
{
	for (size_t i = 0; i < doors->count; i++) {
		if (same_host(&doors->name[i], name))
			return &doors->name[i];
	}
	return NULL;
}

/* Endpoints of one host have the same addresses, and each has one port number on all of them. */
static void guess_doors(struct doors *doors, const struct doors *neighbour)
{
	const struct keel_name name = doors->name[0];

	if (!find_host(neighbour, &name))
		return;
	for (size_t i = 0; i < neighbour->count && doors->count < KEEL_MAX_RAILS; i++) {
		if (same_host(&neighbour->name[i], &name))
			continue;
		doors->name[doors->count] = neighbour->name[i];
		doors->name[doors->count++].port = name.port;
	}
}

static struct doors doors_of(const struct keel_peer *peer)
{
	struct doors doors = told_doors(peer), neighbour = own_doors(peer->rdm);
	const struct keel_peer *other;

	if (keel_peer_is_self(peer))
		return neighbour;
	if (doors.count == 1)
		guess_doors(&doors, &neighbour);
	keel_list_for_each(other, &peer->rdm->peers, node) {
		if (doors.count > 1)
			break;
		if (other->spare_door_count) {
			neighbour = told_doors(other);
			guess_doors(&doors, &neighbour);
		}
	}
	return doors;
}

static unsigned int doubt(const struct keel_path *path, size_t near, size_t far)
{
	const struct keel_rail *rail = &path->door->rail;
	union keel_addr dest = keel_path_dest(path);

	if (!near && !far)
		return 0;
	return (near == far ? 0 : DOUBT_OTHER_PLACE) |
	       (keel_addr_same_prefix(&rail->addr, &dest, rail->prefix_bits) ? 0
									     : DOUBT_OTHER_NETWORK);
}

bool keel_path_check_doors(const struct keel_rdm *rdm, bool works[KEEL_MAX_RAILS])
{
	bool any = false;

	for (size_t i = 0; i < KEEL_MAX_RAILS; i++) {
		works[i] = i < rdm->door_count && rdm->doors[i].listener &&
			   keel_cm_id_has_port(rdm->doors[i].listener);
		any |= works[i];
	}
	return any;
}

size_t keel_path_list(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_PATHS])
{
	const struct doors remote = doors_of(peer);
	struct keel_rdm *rdm = peer->rdm;
	bool works[KEEL_MAX_RAILS];
	size_t count = 0;

	keel_path_check_doors(rdm, works);
	for (unsigned int level = 0; level < DOUBTS; level++) {
		for (size_t i = 0; i < rdm->door_count * remote.count; i++) {
			size_t near = i / remote.count, far = i % remote.count;
			const struct keel_path path = { &rdm->doors[near], remote.name[far] };

			if (works[near] && doubt(&path, near, far) == level)
				paths[count++] = path;
		}
	}
	return count;
}

struct keel_path keel_path_first(const struct keel_peer *peer)
{
	return (struct keel_path){ peer->rdm->doors, peer->name };
}

struct keel_path keel_path_of_request(const struct keel_peer *peer, struct keel_door *door,
				      const struct keel_cm_id *request,
				      const struct keel_hello *hello)
{
	const struct keel_name *known;
	struct keel_name source;
	struct doors doors;

	if (!hello->from_spare_rail)
		return (struct keel_path){ door, peer->name };
	/* The request has come from a port number of its own, not from the door's. */
	source = keel_addr_name(&request->peer);
	source.port = peer->name.port;
	doors = doors_of(peer);
	known = find_host(&doors, &source);
	return (struct keel_path){ door, known ? *known : source };
}

bool keel_path_equal(const struct keel_path *a, const struct keel_path *b)
{
	return a->door == b->door && same_host(&a->remote, &b->remote);
}

bool keel_path_is_first(const struct keel_peer *peer, const struct keel_path *path)
{
	const struct keel_path first = keel_path_first(peer);

	return keel_path_equal(path, &first);
}

union keel_addr keel_path_dest(const struct keel_path *path)
{
	union keel_addr addr = path->door->rail.addr;

	keel_addr_rename(&addr, &path->remote);
	return addr;
}

int keel_path_open(const struct keel_path *path, struct keel_cm_id **cm_id)
{
	union keel_addr source = path->door->rail.addr;

	keel_addr_set_port(&source, 0);
	return keel_cm_id_open(cm_id, &path->door->rdm->ep.domain->reactor, KEEL_SERVICE_RDM,
			       &source);
}

void keel_path_tell_doors(struct keel_peer *peer)
{
	const struct doors doors = own_doors(peer->rdm);
	struct keel_tx *tx;
	char *body;

	if (doors.count == 1 || keel_peer_is_self(peer))
		return;
	tx = keel_link_create_control(&peer->link, KEEL_OP_RAILS,
				      (doors.count - 1) * KEEL_WIRE_NAME_SIZE);
	if (!tx)
		return;
	body = (char *)(keel_tx_header(tx) + 1);
	for (size_t i = 1; i < doors.count; i++, body += KEEL_WIRE_NAME_SIZE)
		keel_name_encode(body, &doors.name[i]);
	tx->traits |= KEEL_TX_SIGNALED | KEEL_TX_PRELIMINARY;
	keel_link_enqueue_first(&peer->link, tx);
}

bool keel_path_learn_doors(struct keel_peer *peer, const void *body, size_t len)
{
	if (len % KEEL_WIRE_NAME_SIZE)
		return false;
	peer->spare_door_count =
		keel_min(len / KEEL_WIRE_NAME_SIZE, KEEL_ARRAY_SIZE(peer->spare_doors));
	for (size_t i = 0; i < peer->spare_door_count; i++)
		peer->spare_doors[i] =
			keel_name_decode((const char *)body + i * KEEL_WIRE_NAME_SIZE);
	return true;
}
