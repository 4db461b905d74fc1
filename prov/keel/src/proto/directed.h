/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives that name their source, for whoever looks after the peers. These visit all receives. */
#ifndef KEEL_PROTO_DIRECTED_H
#define KEEL_PROTO_DIRECTED_H

#include "proto/recv.h"

/* A place in the order in which receives are posted. */
struct keel_recv_moment {
	uint64_t order[2]; /* untagged, tagged */
};

/* Sets `awaited` in each link that a receive is directed at. True if one takes any source. */
bool keel_directed_mark_awaited(struct keel_engine *engine);

struct keel_recv_moment keel_directed_now(struct keel_engine *engine);
/* Fails those that were directed at the link before that moment. False if there were none. */
bool keel_directed_fail(struct keel_link *link, struct keel_recv_moment before, int cause);

#endif
