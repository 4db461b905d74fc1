/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The application's keys, while the target is on a spare adapter. A key holds the rkey of the
 * target's own adapter, so the initiator asks once, on each connection, what stands for it there.
 */
#ifndef KEEL_PROTO_KEYS_H
#define KEEL_PROTO_KEYS_H

#include "proto/link.h"

/* For the head of the queue. False if it must wait for an answer, for which it has asked. */
bool keel_keys_translate(struct keel_link *link, struct keel_tx *tx);
/* For a connection that has ended. */
void keel_keys_forget(struct keel_link *link);

/* For ASK_KEY and KEY. The second gives false if the message breaks the protocol. */
void keel_keys_handle_question(struct keel_link *link, const struct keel_header *header);
bool keel_keys_handle_answer(struct keel_link *link, const struct keel_header *header);

#endif
