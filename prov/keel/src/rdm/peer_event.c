/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/peer_event.h"

#include <stdio.h>
#include <string.h>

#include "nic/cause.h"
#include "nic/gids.h"
#include "rdm/peer.h"
#include "util/clock.h"
#include "util/log.h"

static_assert(sizeof(struct fi_keel_peer_entry) <= FI_KEEL_ENTRY_MAX, "every entry fits");

struct path_text {
	char text[IBV_SYSFS_NAME_MAX + sizeof(struct keel_addr_text) + 32];
};

static struct path_text describe_path(const struct keel_path *path)
{
	const struct keel_rail *rail = &path->listener->rail;
	union keel_addr dest = keel_path_dest(path);
	struct path_text described;

	keel_addr_set_port(&dest, 0);
	snprintf(described.text, sizeof(described.text), "%s port %u to %s",
		 keel_rail_nic(rail)->caps.name, rail->port, keel_addr_text(&dest).text);
	return described;
}

static struct fi_keel_address address_of(const union keel_addr *addr)
{
	return keel_gid_of_addr(addr,
				addr->sa.sa_family == AF_IB ? FI_KEEL_GID_IB : FI_KEEL_GID_IP);
}

static uint64_t time_away(const struct keel_peer *peer)
{
	return peer->peer_event.state ? keel_peer_now(peer) - peer->peer_event.since : 0;
}

static double seconds_away(const struct keel_peer *peer)
{
	return (double)time_away(peer) / KEEL_SECOND;
}

bool keel_peer_event_is_wanted(const struct keel_rdm *rdm, uint32_t event)
{
	return rdm->ep.eq && !keel_ep_is_closing(&rdm->ep) &&
	       keel_subscription_has(keel_eq_subscription(rdm->ep.eq), event);
}

static void post_entry(const struct keel_peer *peer, uint32_t event, int cause)
{
	const struct keel_path *path = &peer->peer_event.path;
	const struct keel_rail *rail = &path->listener->rail;
	const union keel_addr dest = keel_path_dest(path), name = keel_peer_addr(peer);
	struct fid *fid = peer->rdm->group ? peer->rdm->group->fid : &peer->rdm->ep.fid.fid;
	struct fi_keel_peer_entry entry = {
		.head = { .eq = { .fid = fid, .context = fid->context },
			  .size = sizeof(entry),
			  .time = keel_wall_clock() },
		.peer = peer->remote.source->addr,
		.err = keel_cause_errno(cause),
		.prov_errno = cause,
		.outage = time_away(peer) * 1000,
		.port = rail->port,
		.flags = keel_path_is_first(peer, path) ? 0 : FI_KEEL_PATH_SPARE,
		.local = address_of(&rail->addr),
		.remote = address_of(&dest),
	};

	if (peer->role || !keel_peer_event_is_wanted(peer->rdm, event))
		return;
	snprintf(entry.device, sizeof(entry.device), "%s", keel_rail_nic(rail)->caps.name);
	memcpy(&entry.peer_addr, &name, sizeof(name));
	keel_eq_notify(peer->rdm->ep.eq, event, &entry.head);
}

/* A companion's fault is not its peer's. It is only logged, and only if work waits for it. */
static bool is_silent(const struct keel_peer *peer)
{
	return (peer->role & KEEL_ROLE_LOOPBACK) ||
	       (keel_peer_is_companion(peer) && !keel_remote_has_work(&peer->remote));
}

/* False if nothing is to be reported, as after this side's CLOSE. */
static bool enter_state(struct keel_peer *peer, uint32_t event, int cause)
{
	struct keel_peer_event *last = &peer->peer_event;

	if (is_silent(peer) || peer->remote.link.close_state != KEEL_LINK_OPEN ||
	    last->state == event || last->state == FI_KEEL_PEER_FAILED)
		return false;
	if (!last->state)
		last->since = peer->reconnect.since ? peer->reconnect.since : keel_peer_now(peer);
	last->state = event;
	last->cause = cause;
	post_entry(peer, event, cause);
	return true;
}

void keel_peer_event_init(struct keel_peer *peer)
{
	peer->peer_event.path = keel_path_first(peer);
}

void keel_peer_event_closed(struct keel_peer *peer)
{
	keel_info(EP_CTRL, "peer %s has closed", keel_peer_text(peer).text);
	peer->peer_event.state = 0;
}

void keel_peer_event_suspended(struct keel_peer *peer, int cause)
{
	if (!enter_state(peer, FI_KEEL_PEER_SUSPENDED, cause))
		return;
	peer->rdm->totals.suspended += !peer->role;
	keel_warn(EP_CTRL,
		  "peer %s is suspended, on %s: %s; its work waits for up to %g s "
		  "(FI_KEEL_PEER_TIMEOUT)",
		  keel_peer_text(peer).text, describe_path(&peer->peer_event.path).text,
		  keel_cause_text(cause),
		  (double)peer->rdm->ep.domain->settings.peer_timeout / KEEL_SECOND);
}

void keel_peer_event_failed(struct keel_peer *peer, int cause)
{
	if (!enter_state(peer, FI_KEEL_PEER_FAILED, cause))
		return;
	peer->rdm->totals.failed += !peer->role;
	keel_warn(EP_CTRL, "peer %s has failed, after %.1f s: %s", keel_peer_text(peer).text,
		  seconds_away(peer), keel_cause_text(cause));
}

static void report_move(struct keel_peer *peer, const struct keel_path *left)
{
	struct keel_peer_event *last = &peer->peer_event;
	int cause = keel_path_is_first(peer, &last->path) ? KEEL_CAUSE_NONE : last->cause;
	const char *reason = cause ? keel_cause_text(cause) : "the peer has chosen it";

	peer->rdm->totals.moved += !peer->role;
	post_entry(peer, FI_KEEL_PEER_MOVED, cause);
	keel_warn(EP_CTRL, "peer %s has moved, from %s, to %s: %s", keel_peer_text(peer).text,
		  describe_path(left).text, describe_path(&last->path).text,
		  keel_path_is_first(peer, &last->path) ? "the first path works again" : reason);
}

void keel_peer_event_connected(struct keel_peer *peer)
{
	struct keel_peer_event *last = &peer->peer_event;
	const struct keel_path left = last->path;

	last->path = peer->cm.path;
	if (last->state) {
		peer->rdm->totals.resumed += !peer->role;
		peer->rdm->ep.worker->totals.reconnections++;
		post_entry(peer, FI_KEEL_PEER_RESUMED, last->cause);
		keel_warn(EP_CTRL, "peer %s has resumed, %.1f s after this: %s",
			  keel_peer_text(peer).text, seconds_away(peer),
			  keel_cause_text(last->cause));
	}
	if (!is_silent(peer) && !keel_path_equal(&left, &last->path))
		report_move(peer, &left);
	last->state = 0;
	last->cause = KEEL_CAUSE_NONE;
}

void keel_peer_event_get_totals(const struct keel_rdm *rdm, struct fi_keel_peer_totals *totals)
{
	const struct keel_peer_entry *entry;
	const struct keel_peer *peer;

	*totals = rdm->totals;
	totals->replayed = rdm->engine.links.replayed;
	keel_list_for_each(entry, &rdm->peers.dormant, dormant_node) {
		totals->peers += !entry->role;
		totals->parked += !entry->role && entry->saved.parked;
	}
	keel_list_for_each(peer, &rdm->peers.list, node) {
		bool connected = !peer->role && keel_peer_is_up(peer);

		totals->peers += !peer->role;
		totals->connected += connected;
		totals->parked += !peer->role && peer->cm.parked;
		totals->local += connected && keel_peer_is_shm(peer);
		totals->on_spare_path += connected && !keel_path_is_first(peer, &peer->cm.path);
	}
}
