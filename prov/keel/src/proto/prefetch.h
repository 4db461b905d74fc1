/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An unexpected rendezvous of up to 128 KiB is read into a buffer of keel's at once, so that its
 * send completes with no receive. Programs that were written for ofi_rxm count on that.
 */
#ifndef KEEL_PROTO_PREFETCH_H
#define KEEL_PROTO_PREFETCH_H

#include <stdlib.h>

#include "proto/rndv_recv.h"

#define KEEL_PREFETCH_SIZE (128 * KEEL_KIB)

struct keel_prefetch {
	struct keel_rndv_sink sink;
	bool is_done, is_released;
	int cause;
	/* Of a receive that has matched it before it was done. */
	bool is_matched;
	struct keel_slot slot;
	struct keel_envelope envelope;
	char bytes[];
};

/* Sets `rts->prefetch`, unless memory is out. The transfer may end in this call. */
void keel_prefetch_start(struct keel_rts *rts);

/* Completes the receive, now or when the bytes are there. */
void keel_prefetch_deliver(struct keel_prefetch *prefetch, const struct keel_slot *slot,
			   const struct keel_envelope *envelope);

/* For the message that it belongs to, as that is freed. */
static inline void keel_prefetch_release(struct keel_prefetch *prefetch)
{
	prefetch->is_released = true;
	if (prefetch->is_done)
		free(prefetch);
}

#endif
