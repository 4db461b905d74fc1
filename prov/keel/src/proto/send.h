/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending a message over a link: inline, copied, or by rendezvous. */
#ifndef KEEL_PROTO_SEND_H
#define KEEL_PROTO_SEND_H

#include "proto/link.h"
#include "util/iov.h"

/* Queues any message. `flags` has FI_MSG or FI_TAGGED. */
ssize_t keel_send_start(struct keel_link *link, const struct fi_msg_tagged *msg, uint64_t flags);

KEEL_INLINE void keel_eager_header(struct keel_header *header, uint64_t tag, uint64_t data,
				   uint64_t flags)
{
	bool has_data = flags & FI_REMOTE_CQ_DATA;

	header->op = KEEL_OP_EAGER;
	header->flags =
		(flags & FI_TAGGED ? KEEL_HEADER_TAGGED : 0) | (has_data ? KEEL_HEADER_DATA : 0);
	header->reserved = 0;
	header->tag = htole64(tag);
	header->data = has_data ? htole64(data) : 0;
}

/* The traits of an eager message's keel_tx. */
KEEL_INLINE uint32_t keel_eager_traits(const struct keel_ep *ep, const void *context,
				       uint64_t flags)
{
	if (!keel_ep_tx_is_awaited(ep, flags))
		return context ? KEEL_TX_OPERATION : 0;
	return KEEL_TX_OPERATION | KEEL_TX_SIGNALED |
	       (flags & FI_DELIVERY_COMPLETE ? KEEL_TX_HELD : 0);
}

/* Whether a message can be posted at once, inline. If not, it needs keel_send_start(). */
KEEL_INLINE bool keel_send_can_express(const struct keel_engine *engine,
				       const struct keel_link *link, const void *buf, size_t len,
				       uint64_t flags)
{
	return !(flags & (FI_MORE | FI_FENCE | FI_MATCH_COMPLETE)) && keel_is_buffer(buf, len) &&
	       keel_link_can_express(engine, link, len);
}

/* Fills in all but the payload, which the caller copies before keel_link_post_express(). */
KEEL_INLINE struct keel_tx *keel_send_prepare_express(struct keel_engine *engine,
						      struct keel_link *link, size_t len,
						      uint64_t tag, uint64_t data, void *context,
						      uint64_t flags, uint32_t traits)
{
	struct keel_tx *tx = keel_pool_pop(&engine->txs);

	keel_eager_header(&tx->header, tag, data, flags);
	if (traits) {
		tx->op.context = context;
		tx->op.flags = flags;
	}
	if (traits & KEEL_TX_HELD)
		tx->header.flags |= KEEL_HEADER_WANTS_ACK;
	keel_engine_count_copy(engine, len);
	keel_link_prepare_express(engine, link, tx, sizeof(tx->header) + len, traits);
	return tx;
}

#endif
