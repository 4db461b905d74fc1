/* SPDX-License-Identifier: BSD-2-Clause */
/* What completions and the peer's packets do to a link. Only link/ uses this. */
#ifndef KEEL_LINK_ACK_H
#define KEEL_LINK_ACK_H

#include "link/link.h"

/* Upcalls of struct keel_channel_upcalls. */
void keel_link_handle_recv(struct keel_channel *channel, const void *data, size_t len);
void keel_link_handle_parts(struct keel_channel *channel, const void *data, size_t header_len,
			    const void *body, size_t len);
void keel_link_handle_read_end(struct keel_channel *channel, struct keel_wr *wr, int cause);
void keel_link_handle_sent(struct keel_channel *channel, struct keel_wr *first,
			   struct keel_wr *last);

/* Completes the unacknowledged work that `ack` covers. */
void keel_link_complete_acked(struct keel_link *link, uint64_t ack);
/* For when the channel's state or the credits have changed. */
void keel_link_update_rx_mask(struct keel_link *link);

#endif
