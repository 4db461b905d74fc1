/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which writes landed before a connection broke, so that none is done twice. RC takes packets in
 * order, so the peer's count of them says so to the byte. Only link/ uses this.
 */
#ifndef KEEL_LINK_WRITES_H
#define KEEL_LINK_WRITES_H

#include "link/link.h"

/* For each channel that closes, with the arguments of its upcall. */
void keel_link_count_closed(struct keel_link *link, struct keel_list *unfinished,
			    struct keel_channel_tally tally);
/*
 * Before a replay: completes the unacknowledged writes that landed, fails those that may have, and
 * notes how much of one has. `ack` is the peer's, widened.
 */
void keel_link_settle_writes(struct keel_link *link, const struct keel_link_params *peer,
			     uint64_t ack);
/* For a channel that has been started. */
void keel_link_restart_psn(struct keel_link *link, const struct keel_link_params *peer);

#endif
