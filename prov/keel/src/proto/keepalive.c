/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/keepalive.h"

#include "nic/tuning.h"
#include "util/clock.h"

#define SHORTEST_INTERVAL (10 * KEEL_MILLISECOND)

uint64_t keel_keepalive_interval(const struct keel_domain *domain)
{
	return keel_max(keel_min(domain->settings.peer_timeout / 4, KEEL_SECOND),
			SHORTEST_INTERVAL);
}

uint64_t keel_keepalive_idle_time(struct keel_keepalive *keepalive,
				  const struct keel_remote *remote)
{
	const struct keel_link *link = &remote->link;
	uint64_t activity = link->tx_seq + link->rx_seq + link->progress_count;
	uint64_t now = keel_reactor_now(&remote->engine->ep->worker->reactor);

	if (activity != keepalive->activity || !keepalive->idle_since)
		*keepalive = (struct keel_keepalive){ activity, now };
	return now - keepalive->idle_since;
}

bool keel_keepalive_check(struct keel_keepalive *keepalive, struct keel_remote *remote,
			  bool awaited)
{
	uint64_t idle = keel_keepalive_idle_time(keepalive, remote);
	struct keel_link *link = &remote->link;
	const struct keel_nic *nic = keel_link_reg_ctx(link)->nic;

	/* On iWARP the adapter leaves the timeout to TCP, which takes many minutes. */
	if (link->keepalive_out && nic->caps.iwarp && idle > keel_tuning_retry_time(nic))
		keel_link_fail(link, KEEL_CAUSE_RETRIES_EXCEEDED);
	if (!idle || link->keepalive_out || !(awaited || keel_remote_awaits_peer(remote)))
		return false;
	/*
	 * The adapter is timing posted work out already. And after an empty write, rxe refuses an
	 * earlier read that has to be repeated.
	 */
	if (!nic->caps.iwarp && keel_channel_awaits_completion(&link->primary))
		return false;
	keel_link_keepalive(link);
	keepalive->idle_since += idle;
	return true;
}
