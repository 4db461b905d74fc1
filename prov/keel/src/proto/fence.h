/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_FENCE. The fenced operation, and all behind it, wait outside the link's queue, so that the
 * messages with which earlier operations end can pass. A fence opens when those have completed, and
 * the peer has taken in every earlier message.
 */
#ifndef KEEL_PROTO_FENCE_H
#define KEEL_PROTO_FENCE_H

#include "proto/link.h"

/* Puts a fence in front of what is submitted next. Returns 0 or -FI_ENOMEM. */
int keel_fence_raise(struct keel_link *link);

/* For the link: keeps work back, and lets through what may go. */
void keel_fence_hold(struct keel_link *link, struct keel_tx *tx);
void keel_fence_advance(struct keel_link *link);

/* An operation that a fence may wait for has ended. */
static inline void keel_fence_note_done(struct keel_link *link)
{
	if (unlikely(link->fenced_count))
		keel_link_wake(link);
}

static inline void keel_fence_note_answer(struct keel_link *link)
{
	link->fence_asked = false;
	keel_fence_note_done(link);
}

#endif
