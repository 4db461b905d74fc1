/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/prefetch.h"
#include "mem/access.h"

void keel_prefetch_deliver(struct keel_prefetch *prefetch, const struct keel_slot *slot,
			   const struct keel_envelope *envelope)
{
	struct keel_engine *engine = envelope->source->engine;
	size_t len = keel_slot_bytes_that_fit(slot, envelope);

	if (!prefetch->is_done) {
		prefetch->is_matched = true;
		prefetch->slot = *slot;
		prefetch->envelope = *envelope;
		return;
	}
	if (prefetch->cause)
		keel_slot_finish(slot, envelope, prefetch->cause);
	/* As the adapter would have found. Outside a data call the buffer may be protected. */
	else if (!(slot->flags & KEEL_ON_DEVICE) && !keel_deferred_is_needed(engine->ep->worker) &&
		 !keel_ep_is_closing(engine->ep) &&
		 !keel_iov_is_accessible(slot->iov, slot->iov_count, 0, len, true))
		keel_slot_finish(slot, envelope, KEEL_CAUSE_BAD_BUFFER);
	else
		keel_slot_fill(slot, envelope, prefetch->bytes);
}

static void finish(struct keel_rndv_sink *sink, int cause)
{
	struct keel_prefetch *prefetch = keel_container_of(sink, struct keel_prefetch, sink);

	prefetch->is_done = true;
	prefetch->cause = cause;
	if (prefetch->is_matched)
		keel_prefetch_deliver(prefetch, &prefetch->slot, &prefetch->envelope);
	if (prefetch->is_released)
		free(prefetch);
}

void keel_prefetch_start(struct keel_rts *rts)
{
	struct keel_prefetch *prefetch = malloc(sizeof(*prefetch) + rts->body.position);

	if (!prefetch)
		return;
	*prefetch = (struct keel_prefetch){ .sink = { prefetch->bytes, finish } };
	rts->prefetch = prefetch;
	if (!keel_rndv_recv_into(rts, &prefetch->sink)) {
		rts->prefetch = NULL;
		free(prefetch);
	}
}
