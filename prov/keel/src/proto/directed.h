/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives that name their source, for the keepalive and for failed peers. These visit all
 * receives. */
#ifndef KEEL_PROTO_DIRECTED_H
#define KEEL_PROTO_DIRECTED_H

#include "proto/recv.h"

/* A position in the order in which receives are posted. */
struct keel_recv_mark {
	uint64_t order[2]; /* untagged, tagged */
};

/*
 * Sets `awaited_in_scan` to `scan` in each source that a receive names. Returns true if some
 * receive takes any source.
 */
bool keel_directed_scan(struct keel_engine *engine, uint64_t scan);

struct keel_recv_mark keel_directed_mark(const struct keel_engine *engine);
/* Fails those that name the source and were posted before the mark. False if there were none. */
bool keel_directed_fail(struct keel_source *source, struct keel_recv_mark before, int cause);

#endif
