/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing records to a channel's ring. A packet is complete once it is there. */
#ifndef KEEL_TRANSPORT_SHM_SEND_H
#define KEEL_TRANSPORT_SHM_SEND_H

#include "transport/shm/notify.h"

/* Work requests between two flushes, with the reads. */
#define KEEL_SHM_DEPTH 62

/*
 * For a packet that the caller writes in place; keel_shm_describe() and keel_shm_commit() must
 * follow. The payload comes first. The peer polls the record's cache line, and would take it back
 * meanwhile.
 */
struct keel_shm_room {
	struct keel_shm_record *record; /* NULL if there is none; the header goes in its `bytes` */
	void *payload;
};

struct keel_shm_room keel_shm_reserve(struct keel_shm_channel *channel, size_t header_len,
				      size_t payload_len);
void keel_shm_describe(struct keel_shm_channel *channel, struct keel_shm_room room,
		       size_t header_len, size_t payload_len, uint8_t flags);
/* Whether a record of `len` bytes fits. It may read the peer's head. */
bool keel_shm_make_room(struct keel_shm_channel *channel, size_t len);

/* For keel_shm_publish(): the bytes of a long record may be what the next lap's stamp is to be. */
void keel_shm_look_for_false_stamps(struct keel_shm_channel *channel, size_t len);

/* Takes any packet. One that finds no room stalls the channel. */
void keel_shm_post_packet(struct keel_shm_channel *channel, struct keel_wr *wr);
/* Completes the packets that have been written. */
void keel_shm_complete_written(struct keel_shm_channel *channel);
/* Goes on with a stalled packet, if there is one. */
void keel_shm_resume(struct keel_shm_channel *channel);

/* As keel_shm_make_room(), by the head that was last read. */
KEEL_INLINE bool keel_shm_has_room(const struct keel_shm_channel *channel, size_t len)
{
	return (int32_t)(channel->tx.limit - keel_shm_advance(channel->tx.position, len)) >= 0;
}

/* For a channel that has room. The caller fills in the bytes. */
KEEL_INLINE struct keel_shm_record *keel_shm_begin_record(struct keel_shm_channel *channel,
							  size_t len, size_t header_len,
							  uint8_t flags)
{
	struct keel_shm_record *record = keel_shm_record_at(channel->ring, channel->tx.position);

	record->len = len;
	record->header_len = header_len;
	record->flags = flags;
	return record;
}

KEEL_INLINE struct keel_shm_room keel_shm_inline_room(struct keel_shm_record *record,
						      size_t header_len)
{
	return (struct keel_shm_room){ record, (char *)record + KEEL_SHM_RECORD_HEAD + header_len };
}

/* Whether a packet fits one slot that is known to be free. */
KEEL_INLINE bool keel_shm_has_slot_for(const struct keel_shm_channel *channel, size_t size)
{
	return size <= KEEL_SHM_SLOT_BYTES && keel_shm_has_room(channel, 0);
}

/* `len` is as it was for the room. The peer is not told. */
KEEL_INLINE void keel_shm_publish(struct keel_shm_channel *channel, size_t len)
{
	uint32_t position = channel->tx.position, next = keel_shm_advance(position, len);
	struct keel_shm_record *following = keel_shm_record_at(channel->ring, next);

	if (len > KEEL_SHM_SLOT_BYTES)
		keel_shm_look_for_false_stamps(channel, len);
	if (unlikely(channel->tx.has_false_stamps))
		atomic_store_explicit(&following->stamp, 0, memory_order_relaxed);
	keel_shm_show_order_to_tsan();
	atomic_store_explicit(&keel_shm_record_at(channel->ring, position)->stamp, position + 1,
			      memory_order_release);
	channel->tx.position = next;
}

/*
 * Publishes a packet of `size` bytes. False if keel_shm_ring_peer() has to follow.
 *
 * There is no barrier, which would wait for the peer to give up the slot's cache line. So a peer
 * that stops polling looks once more, a little later.
 */
KEEL_INLINE bool keel_shm_commit(struct keel_shm_channel *channel, size_t size)
{
	keel_shm_publish(channel,
			 size > KEEL_SHM_SLOT_BYTES && size <= KEEL_SHM_INLINE_BYTES ? size : 0);
	*channel->base.port_bytes += size;
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&channel->peer_ring->is_polling, memory_order_relaxed);
}

#endif
