/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/news.h"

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
	const struct keel_rail *rail = &path->door->rail;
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

static uint64_t time_away(const struct keel_news *news)
{
	return news->trouble ? keel_now() - news->since : 0;
}

static double seconds_away(const struct keel_news *news)
{
	return (double)time_away(news) / KEEL_SECOND;
}

bool keel_news_is_wanted(const struct keel_rdm *rdm, uint32_t event)
{
	return rdm->ep.eq && !keel_ep_is_closing(&rdm->ep) &&
	       keel_subscription_has(keel_eq_subscription(rdm->ep.eq), event);
}

static void post_entry(const struct keel_peer *peer, uint32_t event, int cause)
{
	const struct keel_path *path = &peer->news.path;
	const struct keel_rail *rail = &path->door->rail;
	const union keel_addr dest = keel_path_dest(path), name = keel_peer_addr(peer);
	struct fid *fid = &peer->rdm->ep.fid.fid;
	struct fi_keel_peer_entry entry = {
		.head = { .eq = { .fid = fid, .context = fid->context },
			  .size = sizeof(entry),
			  .time = keel_wall_clock() },
		.peer = peer->link.addr,
		.err = keel_cause_errno(cause),
		.prov_errno = cause,
		.outage = time_away(&peer->news) * 1000,
		.port = rail->port,
		.flags = keel_path_is_first(peer, path) ? 0 : FI_KEEL_PATH_SPARE,
		.local = address_of(&rail->addr),
		.remote = address_of(&dest),
	};

	if (!keel_news_is_wanted(peer->rdm, event))
		return;
	snprintf(entry.device, sizeof(entry.device), "%s", keel_rail_nic(rail)->caps.name);
	memcpy(&entry.peer_addr, &name, sizeof(name));
	keel_eq_notify(peer->rdm->ep.eq, event, &entry.head);
}

/* False if that is no news: after this side's goodbye, say, or at a link's mirror end. */
static bool note_trouble(struct keel_peer *peer, uint32_t event, int cause)
{
	struct keel_news *news = &peer->news;

	if (peer->mirror || peer->link.leaving || news->trouble == event ||
	    news->trouble == FI_KEEL_PEER_FAILED)
		return false;
	if (!news->trouble)
		news->since = peer->outage.since ? peer->outage.since : keel_now();
	news->trouble = event;
	news->cause = cause;
	post_entry(peer, event, cause);
	return true;
}

void keel_news_suspended(struct keel_peer *peer, int cause)
{
	if (!note_trouble(peer, FI_KEEL_PEER_SUSPENDED, cause))
		return;
	peer->rdm->totals.suspended++;
	keel_warn(EP_CTRL,
		  "peer %s is suspended, on %s: %s; its work waits for up to %g s "
		  "(FI_KEEL_PEER_TIMEOUT)",
		  keel_peer_text(peer).text, describe_path(&peer->news.path).text,
		  keel_cause_text(cause),
		  (double)peer->rdm->ep.domain->settings.peer_timeout / KEEL_SECOND);
}

void keel_news_failed(struct keel_peer *peer, int cause)
{
	if (!note_trouble(peer, FI_KEEL_PEER_FAILED, cause))
		return;
	peer->rdm->totals.failed++;
	keel_warn(EP_CTRL, "peer %s has failed, after %.1f s: %s", keel_peer_text(peer).text,
		  seconds_away(&peer->news), keel_cause_text(cause));
}

static void tell_of_move(struct keel_peer *peer, const struct keel_path *left)
{
	struct keel_news *news = &peer->news;
	int cause = keel_path_is_first(peer, &news->path) ? KEEL_CAUSE_NONE : news->cause;
	const char *reason = cause ? keel_cause_text(cause) : "the peer has chosen it";

	peer->rdm->totals.moved++;
	post_entry(peer, FI_KEEL_PEER_MOVED, cause);
	keel_warn(EP_CTRL, "peer %s has moved, from %s, to %s: %s", keel_peer_text(peer).text,
		  describe_path(left).text, describe_path(&news->path).text,
		  keel_path_is_first(peer, &news->path) ? "the first path works again" : reason);
}

void keel_news_connected(struct keel_peer *peer)
{
	struct keel_news *news = &peer->news;
	const struct keel_path left = news->path;

	news->path = peer->path;
	if (news->trouble) {
		peer->rdm->totals.resumed++;
		post_entry(peer, FI_KEEL_PEER_RESUMED, news->cause);
		keel_warn(EP_CTRL, "peer %s has resumed, %.1f s after this: %s",
			  keel_peer_text(peer).text, seconds_away(news),
			  keel_cause_text(news->cause));
	}
	if (!peer->mirror && !keel_path_equal(&left, &news->path))
		tell_of_move(peer, &left);
	news->trouble = 0;
	news->cause = KEEL_CAUSE_NONE;
}

void keel_news_get_totals(const struct keel_rdm *rdm, struct fi_keel_peer_totals *totals)
{
	const struct keel_peer *peer;

	*totals = rdm->totals;
	totals->replayed = rdm->engine.replayed;
	keel_list_for_each(peer, &rdm->peers, node) {
		bool connected = !peer->mirror && peer->state == KEEL_PEER_UP;

		totals->peers += !peer->mirror;
		totals->connected += connected;
		totals->on_spare_path += connected && !keel_path_is_first(peer, &peer->path);
	}
}
