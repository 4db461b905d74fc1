/* SPDX-License-Identifier: BSD-2-Clause */
/* What the completions and failures of its work requests do to an RC channel. */
#ifndef KEEL_TRANSPORT_RC_COMPLETION_H
#define KEEL_TRANSPORT_RC_COMPLETION_H

#include "transport/rc/channel.h"

/* For struct keel_work. */
void keel_rc_handle_completion(struct keel_work *work, const struct ibv_wc *wc);
/* On a device where sends and writes complete before earlier reads. Reads are signalled. */
void keel_rc_handle_unordered_completion(struct keel_work *work, const struct ibv_wc *wc);
/* While the channel has `lone_posts`. */
void keel_rc_handle_lone_completion(struct keel_work *work, const struct ibv_wc *wc);

void keel_rc_handle_post_error(struct keel_rc_channel *channel, int error);
/* Unsignalled work before `end` that was not flushed has succeeded. Reads are always signalled. */
void keel_rc_mark_arrived(struct keel_rc_channel *channel, const struct keel_list *end);

#endif
