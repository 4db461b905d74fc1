/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/linger.h"

#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"

/* A turn of the loop takes far less, unless the process was stopped. */
#define LONGEST_STEP (100 * KEEL_MILLISECOND)

uint64_t keel_linger_step(uint64_t *last)
{
	uint64_t before = *last;

	*last = keel_now();
	return before ? keel_min(*last - before, LONGEST_STEP) : 0;
}

bool keel_linger(struct keel_ep *ep, uint64_t timeout, keel_linger_fn *has_sends)
{
	uint64_t last = 0, waited = 0, progress = 0, last_progress = 0;

	timeout = keel_min(timeout, ep->domain->settings.close_timeout);
	/* What has arrived decides which peers are owed an ack. */
	keel_poller_drain(&ep->worker->poller);
	while (has_sends(ep, &progress)) {
		uint64_t step = keel_linger_step(&last);

		waited = progress == last_progress ? waited + step : 0;
		last_progress = progress;
		if (waited >= timeout)
			return false;
		keel_worker_pause(ep->worker, waited);
	}
	return true;
}

int keel_linger_result(const union keel_addr *addr, int cause)
{
	if (cause)
		keel_warn(EP_CTRL,
			  "%s ends with sends that may not have arrived: %s; FI_KEEL_PEER_TIMEOUT "
			  "and FI_KEEL_CLOSE_TIMEOUT set how long it waits",
			  keel_addr_text(addr).text, keel_cause_text(cause));
	return -keel_cause_errno(cause);
}
