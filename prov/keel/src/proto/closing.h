/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How long a closing endpoint waits for one peer. It waits without limit for a peer that is only
 * slow or stopped; the connection manager gives up one that is unreachable.
 */
#ifndef KEEL_PROTO_CLOSING_H
#define KEEL_PROTO_CLOSING_H

#include "proto/remote.h"

/* Marks the endpoint as closing, and has it take no more messages. Repeating does nothing. */
void keel_closing_begin(struct keel_engine *engine);

/* Whether the peer may lack a message, a write or an answer. */
bool keel_closing_owes_peer(const struct keel_remote *remote);
/* The same without the operations that use the application's buffers, which end with main(). */
bool keel_closing_owes_copies(const struct keel_remote *remote);

/*
 * For a link that is up, repeatedly: sends CLOSE when all other work is done. True once it is sent.
 */
bool keel_closing_send_close(struct keel_remote *remote);

/*
 * For each turn of a wait that is not over. True from when it is to be given up: after `patience`
 * in which the peer runs and takes nothing, or soon if the peer is owed nothing.
 */
bool keel_closing_gives_up(struct keel_remote *remote, uint64_t patience);

/* A count that changes while the peer takes work. */
static inline uint64_t keel_closing_progress(const struct keel_remote *remote)
{
	const struct keel_link *link = &remote->link;

	return link->progress_count - link->keepalives + link->flow.pauses_repeated;
}

#endif
