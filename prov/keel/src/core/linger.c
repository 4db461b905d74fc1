/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/linger.h"

#include "util/clock.h"

bool keel_linger(struct keel_ep *ep, uint64_t timeout, keel_linger_fn *has_sends)
{
	const struct keel_settings *settings = &ep->domain->settings;
	uint64_t start = keel_now(), last_moved = start, progress = 0, last_progress = 0;

	timeout = keel_min(timeout, settings->close_timeout);
	/* What has arrived decides which peers are owed an ack. */
	keel_poller_drain(&ep->domain->poller);
	while (has_sends(ep, &progress)) {
		uint64_t now = keel_now();

		if (progress != last_progress)
			last_moved = now;
		last_progress = progress;
		if (now - last_moved >= timeout ||
		    now - start >= keel_max(timeout, settings->peer_timeout))
			return false;
		keel_domain_pause(ep->domain);
	}
	return true;
}
