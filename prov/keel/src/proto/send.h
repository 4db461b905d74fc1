/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending a message: inline on the fast path, copied, or by rendezvous. */
#ifndef KEEL_PROTO_SEND_H
#define KEEL_PROTO_SEND_H

#include "proto/op.h"
#include "util/iov.h"

extern const struct keel_tx_ops keel_eager_ops;

/* Queues any message. `flags` has FI_MSG or FI_TAGGED. */
ssize_t keel_send_start(struct keel_remote *remote, const struct fi_msg_tagged *msg,
			uint64_t flags);

/* For struct keel_link_ops. */
bool keel_send_hold(struct keel_link *link, struct keel_packet *packet);

/* The enum keel_tx_flag of an eager packet. */
KEEL_INLINE unsigned int keel_eager_tx_flags(const struct keel_ep *ep, uint64_t flags)
{
	if (!keel_ep_tx_is_awaited(ep, flags))
		return KEEL_TX_MESSAGE;
	return KEEL_TX_MESSAGE | KEEL_TX_SIGNALED |
	       (flags & FI_DELIVERY_COMPLETE ? KEEL_TX_NEEDS_ACK | KEEL_TX_URGENT : 0);
}

/* Whether a message can be posted at once, inline. If not, it needs keel_send_start(). */
KEEL_INLINE bool keel_eager_can_send_fast(const struct keel_engine *engine,
					  const struct keel_remote *remote, const void *buf,
					  size_t len, uint64_t flags)
{
	return !(flags & (FI_MORE | FI_FENCE | FI_MATCH_COMPLETE)) && keel_is_buffer(buf, len) &&
	       keel_link_can_send_fast(&engine->links, &remote->link, len) &&
	       (!(flags & FI_REMOTE_CQ_DATA) || len + sizeof(uint64_t) < remote->link.fast_limit);
}

/* Returns where the caller is to copy the payload, before it calls keel_rc_post_inline(). */
KEEL_INLINE void *keel_eager_prepare_fast(struct keel_engine *engine, struct keel_dp *dp,
					  struct keel_remote *remote, size_t len, uint64_t tag,
					  uint64_t data, void *context, uint64_t flags,
					  unsigned int tx_flags)
{
	uint8_t header_flags = keel_header_flags(flags);
	struct keel_packet *packet =
		keel_link_prepare_fast(&engine->links, dp, &remote->link, &keel_eager_ops, tx_flags,
				       keel_header_size(header_flags) + len);

	packet->context = context;
	packet->op_flags = flags;
	packet->header.type = KEEL_PKT_EAGER;
	packet->header.flags =
		header_flags | (tx_flags & KEEL_TX_NEEDS_ACK ? KEEL_HEADER_ACK_REQ : 0);
	packet->header.reserved = 0;
	packet->header.arg = htole64(tag);
	if (flags & FI_REMOTE_CQ_DATA)
		*(uint64_t *)(&packet->header + 1) = htole64(data);
	keel_engine_count_copy(engine, len);
	return packet->bytes + keel_header_size(header_flags);
}

#endif
