/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding a connected peer that has died with no event, for example by losing power. It samples the
 * link's counters, so the data path keeps no account for it.
 */
#ifndef KEEL_PROTO_KEEPALIVE_H
#define KEEL_PROTO_KEEPALIVE_H

#include "proto/remote.h"

struct keel_keepalive {
	uint64_t activity;   /* the sum of the link's counters at the last check */
	uint64_t idle_since; /* 0 if it is not being watched */
};

/* The time between two checks. */
uint64_t keel_keepalive_interval(const struct keel_domain *domain);
/* How long nothing has been sent, received or completed, as far as the checks can tell. */
uint64_t keel_keepalive_idle_time(struct keel_keepalive *keepalive,
				  const struct keel_remote *remote);
/*
 * For a link that is up. If that is idle while anything waits for the peer, or while it is
 * `awaited` anyway, this sends a keepalive and returns true. It may fail the link.
 */
bool keel_keepalive_check(struct keel_keepalive *keepalive, struct keel_remote *remote,
			  bool awaited);

#endif
