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

/* Sends one buffer that is short enough to be copied, on a link that can post now. */
int keel_send_now(struct keel_remote *remote, const void *buf, size_t len, uint64_t tag,
		  uint64_t data, void *context, uint64_t flags);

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

static inline size_t keel_eager_limit(const struct keel_remote *remote, uint64_t flags)
{
	return flags & FI_INJECT ? KEEL_INJECT_SIZE : remote->eager_size;
}

/* Whether a message may take keel_send_now(). If not, it needs keel_send_start(). */
KEEL_INLINE bool keel_eager_can_send_now(const struct keel_remote *remote, const void *buf,
					 size_t len, uint64_t flags)
{
	return !(flags & (FI_MORE | FI_FENCE | FI_MATCH_COMPLETE)) && keel_is_buffer(buf, len) &&
	       len <= keel_eager_limit(remote, flags) && keel_link_can_post_now(&remote->link) &&
	       !keel_link_group_has_tasks(remote->link.group);
}

/* Whether it may take keel_rndv_send_start() instead. */
KEEL_INLINE bool keel_rndv_can_start_now(const struct keel_remote *remote, const void *buf,
					 size_t len, uint64_t flags)
{
	return !(flags & (FI_MORE | FI_FENCE | FI_INJECT)) && len > remote->eager_size &&
	       keel_is_surely_buffer(buf, len) && keel_link_can_post_now(&remote->link) &&
	       !keel_link_group_has_tasks(remote->link.group);
}

/* For a call with default flags: whether the link would take a message that fits, at once. */
KEEL_INLINE bool keel_eager_is_plain(const struct keel_engine *engine,
				     const struct keel_remote *remote, const void *buf, size_t len)
{
	return keel_is_surely_buffer(buf, len) && keel_rc_can_post_now(&remote->link.rc) &&
	       engine->links.packets.free && !keel_link_group_has_tasks(&engine->links);
}

KEEL_INLINE bool keel_eager_fits_inline(const struct keel_remote *remote, size_t len,
					uint64_t flags)
{
	/* The length is at most an address, so the sum does not wrap. */
	return len + (keel_header_flags(flags) & KEEL_HEADER_DATA) < remote->link.fast_limit;
}

KEEL_INLINE bool keel_eager_fits_bounce(const struct keel_remote *remote, size_t len,
					uint64_t flags)
{
	return remote->link.fast_limit && len <= keel_eager_limit(remote, flags) &&
	       keel_rc_has_free_bounce(&remote->link.rc);
}

/* Fills in all but the ack. */
KEEL_INLINE void keel_eager_write_header(struct keel_header *header, uint8_t flags, uint64_t tag,
					 uint64_t data)
{
	header->type = KEEL_PKT_EAGER;
	header->flags = flags;
	header->reserved = 0;
	header->arg = htole64(tag);
	if (flags & KEEL_HEADER_DATA)
		*(uint64_t *)(header + 1) = htole64(data);
}

/* For such a message. The caller copies the payload, and calls keel_link_post_fast(). */
KEEL_INLINE struct keel_packet *keel_eager_prepare_fast(struct keel_engine *engine,
							struct keel_remote *remote, size_t len,
							uint64_t tag, uint64_t data, void *context,
							uint64_t flags, unsigned int tx_flags,
							bool in_bounce)
{
	struct keel_packet *packet = keel_pool_pop(&engine->links.packets);
	uint8_t header_flags = keel_header_flags(flags);

	keel_packet_init(packet, &remote->link, &keel_eager_ops, tx_flags,
			 keel_header_size(header_flags) + len);
	packet->context = context;
	packet->op_flags = flags;
	if (in_bounce) {
		packet->tx.wr.bounce = keel_rc_pop_bounce(&remote->link.rc);
		packet->tx.wr.data = keel_buffer_data(packet->tx.wr.bounce);
		packet->tx.wr.storage = KEEL_WR_IN_BOUNCE;
	}
	keel_eager_write_header(keel_packet_header(packet), header_flags, tag, data);
	keel_engine_count_copy(engine, len);
	return packet;
}

/* Whether a message can be written to shared memory at once, if there is room. */
KEEL_INLINE bool keel_eager_can_send_in_place(const struct keel_engine *engine,
					      const struct keel_remote *remote, const void *buf,
					      size_t len, uint64_t flags)
{
	return !(flags & (FI_FENCE | FI_MATCH_COMPLETE | FI_DELIVERY_COMPLETE)) &&
	       keel_is_buffer(buf, len) &&
	       keel_link_can_send_in_place(&engine->links, &remote->link, len);
}

/* Sends and completes such a message. False, with nothing done, if it finds no room. */
KEEL_INLINE bool keel_eager_send_in_place(struct keel_engine *engine, struct keel_remote *remote,
					  const void *buf, size_t len, uint64_t tag, uint64_t data,
					  void *context, uint64_t flags)
{
	uint8_t header_flags = keel_header_flags(flags);
	size_t header_len = keel_header_size(header_flags);
	struct keel_shm_room room = { 0 };

	if (len <= keel_eager_limit(remote, flags))
		room = keel_shm_reserve(&remote->link.shm, header_len, len);
	if (unlikely(!room.record))
		return false;
	keel_copy(room.payload, buf, len);
	keel_eager_write_header((void *)room.record->bytes, header_flags, tag, data);
	keel_link_commit(&remote->link, room, header_len, len);
	keel_engine_count_copy(engine, len);
	if (keel_ep_tx_is_awaited(engine->ep, flags))
		keel_ep_finish_tx(engine->ep, context, flags, KEEL_CAUSE_NONE);
	return true;
}

#endif
