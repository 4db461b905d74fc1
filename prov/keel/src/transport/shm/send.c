/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/send.h"

#include <string.h>

#include "transport/shm/pool.h"

/* One slot stays free, for keel_shm_publish() to clear. */
static bool make_room(struct keel_shm_channel *channel, size_t len)
{
	if (!keel_shm_has_room(channel, len))
		channel->tx.limit =
			atomic_load(&channel->peer_ring->head) + KEEL_SHM_RING_SIZE - KEEL_SHM_SLOT;
	return keel_shm_has_room(channel, len);
}

bool keel_shm_make_room(struct keel_shm_channel *channel, size_t len)
{
	return !channel->tx.stalled && make_room(channel, len);
}

void keel_shm_look_for_false_stamps(struct keel_shm_channel *channel, size_t len)
{
	for (size_t at = KEEL_SHM_SLOT; at < KEEL_SHM_RECORD_HEAD + len; at += KEEL_SHM_SLOT) {
		uint32_t position = channel->tx.position + at;

		channel->tx.has_false_stamps |=
			atomic_load_explicit(&keel_shm_record_at(channel->ring, position)->stamp,
					     memory_order_relaxed) ==
			position + KEEL_SHM_RING_SIZE + 1;
	}
}

static struct keel_shm_room reserve(struct keel_shm_channel *channel, size_t header_len,
				    size_t payload_len)
{
	struct keel_shm_record *record = keel_shm_record_at(channel->ring, channel->tx.position);
	size_t size = header_len + payload_len;
	ssize_t offset;

	if (size <= KEEL_SHM_INLINE_BYTES && make_room(channel, size))
		return keel_shm_inline_room(record, header_len);
	if (size <= KEEL_SHM_INLINE_BYTES || payload_len > KEEL_SHM_BLOCK_SIZE ||
	    !make_room(channel, 0) || (offset = keel_shm_pool_get(channel, payload_len)) < 0)
		return (struct keel_shm_room){ 0 };
	return (struct keel_shm_room){ record, keel_shm_iface_of(channel)->pool.bytes + offset };
}

struct keel_shm_room keel_shm_reserve(struct keel_shm_channel *channel, size_t header_len,
				      size_t payload_len)
{
	return channel->tx.stalled ? (struct keel_shm_room){ 0 }
				   : reserve(channel, header_len, payload_len);
}

void keel_shm_describe(struct keel_shm_channel *channel, struct keel_shm_room room,
		       size_t header_len, size_t payload_len, uint8_t flags)
{
	if (header_len + payload_len <= KEEL_SHM_INLINE_BYTES) {
		keel_shm_begin_record(channel, header_len + payload_len, header_len, flags);
		return;
	}
	keel_shm_begin_record(channel, 0, header_len, flags | KEEL_SHM_POOLED);
	room.record->pooled.offset = (char *)room.payload - keel_shm_iface_of(channel)->pool.bytes;
	room.record->pooled.len = payload_len;
}

static bool write_record(struct keel_shm_channel *channel, const char *bytes, size_t len,
			 size_t header_len, uint8_t flags)
{
	const struct keel_shm_room room = reserve(channel, header_len, len - header_len);

	if (!room.record)
		return false;
	memcpy(room.payload, bytes + header_len, len - header_len);
	memcpy(room.record->bytes, bytes, header_len);
	keel_shm_describe(channel, room, header_len, len - header_len, flags);
	keel_shm_publish(channel, len <= KEEL_SHM_INLINE_BYTES ? len : 0);
	channel->tx.written += len;
	return true;
}

static bool write_piece(struct keel_shm_channel *channel, const struct keel_wr *wr, size_t longest)
{
	size_t left = wr->len - channel->tx.written;

	return write_record(channel, (char *)wr->data + channel->tx.written,
			    keel_min(left, longest), 0,
			    KEEL_SHM_PIECE | (left > longest ? KEEL_SHM_MORE : 0));
}

/*
 * A channel that holds blocks waits for its own peer to free them. One that can get none goes
 * through its ring alone, so that no other peer holds it up.
 */
static bool write_packet(struct keel_shm_channel *channel, const struct keel_wr *wr)
{
	bool fits_block = wr->len - wr->header_len <= KEEL_SHM_BLOCK_SIZE;

	if (!channel->tx.written && fits_block) {
		if (write_record(channel, wr->data, wr->len, wr->header_len, 0))
			return true;
		if (channel->share.count || wr->len <= KEEL_SHM_INLINE_BYTES ||
		    !keel_shm_has_room(channel, 0))
			return false;
	}
	while (channel->tx.written < wr->len) {
		if (!write_piece(channel, wr, KEEL_SHM_BLOCK_SIZE) &&
		    (channel->share.count || !write_piece(channel, wr, KEEL_SHM_INLINE_BYTES)))
			return false;
	}
	return true;
}

/* The peer reads its ring when it sees the request, and then rings back. */
static void stall(struct keel_shm_channel *channel, struct keel_wr *wr)
{
	channel->tx.stalled = wr;
	channel->tx.limit = channel->tx.position;
	channel->base.depth = 0;
	atomic_store(&channel->ring->room_requests, ++channel->tx.room_requests);
	keel_shm_ring_peer(channel, KEEL_SHM_SOLICITED);
}

static void write_or_stall(struct keel_shm_channel *channel, struct keel_wr *wr)
{
	if (!write_packet(channel, wr)) {
		stall(channel, wr);
		return;
	}
	channel->tx.written = 0;
	*channel->base.port_bytes += wr->len;
	keel_shm_announce(channel, wr->flags & KEEL_WR_SOLICITED ? KEEL_SHM_SOLICITED
								 : KEEL_SHM_WAKE_SLEEPER);
}

void keel_shm_post_packet(struct keel_shm_channel *channel, struct keel_wr *wr)
{
	keel_list_append(&channel->base.posted, &wr->node);
	write_or_stall(channel, wr);
}

void keel_shm_complete_written(struct keel_shm_channel *channel)
{
	struct keel_channel *base = &channel->base;
	struct keel_list *end = channel->tx.stalled ? &channel->tx.stalled->node : &base->posted;
	struct keel_list *first = base->posted.next, *last = end->prev;

	if (first == end)
		return;
	for (const struct keel_list *node = first; node != end; node = node->next)
		base->in_flight--;
	keel_list_remove_through(&base->posted, last);
	base->upcalls->sent(base, keel_wr_of(first), keel_wr_of(last));
}

void keel_shm_resume(struct keel_shm_channel *channel)
{
	struct keel_wr *wr = channel->tx.stalled;

	if (!wr || channel->base.state != KEEL_CHANNEL_READY)
		return;
	channel->tx.stalled = NULL;
	channel->base.depth = KEEL_SHM_DEPTH;
	write_or_stall(channel, wr);
	keel_shm_complete_written(channel);
}
