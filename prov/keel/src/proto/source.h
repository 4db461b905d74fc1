/* SPDX-License-Identifier: BSD-2-Clause */
/* Where messages come from. Receives and unexpected messages point here, so it may not move. */
#ifndef KEEL_PROTO_SOURCE_H
#define KEEL_PROTO_SOURCE_H

#include "link/link.h"

struct keel_engine;
struct keel_remote;

/* It may be freed while it has no `awaited` receives and no `unexpected_bytes`. */
struct keel_source {
	struct keel_engine *engine;
	fi_addr_t addr;

	/* proto/match.h writes these two. */
	struct keel_list unexpected[2]; /* untagged and tagged messages, oldest first */
	uint32_t awaited;		/* posted receives that name it */

	/* proto/unexpected.c writes these. */
	enum keel_pause pause; /* that the peer was last told */
	size_t unexpected_bytes, unexpected_rts;
	struct keel_list engine_node; /* in `unexpected_sources`, while it has such bytes */
	struct keel_remote *told; /* those that know of the pause: one for each sending context */
	struct keel_list paused_node;
	size_t overshoot; /* bytes that it has sent against the pause */
	size_t taken;	  /* bytes of its messages that were received since it was last told */

	struct keel_list receives; /* the indexed ones that name it; proto/posted.h writes this */
};

static_assert(sizeof(struct keel_source) < 150, "it is most of what a parked peer costs");

static inline void keel_source_init(struct keel_source *source, struct keel_engine *engine)
{
	*source = (struct keel_source){ .engine = engine, .addr = FI_ADDR_NOTAVAIL };
	keel_list_init(&source->unexpected[0]);
	keel_list_init(&source->unexpected[1]);
	keel_list_init(&source->receives);
}

#endif
