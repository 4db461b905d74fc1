/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/recv.h"

#include <stdlib.h>
#include <string.h>

#include "nic/cause.h"
#include "transport/shm/cma.h"
#include "transport/shm/notify.h"

/* No position is one less than a multiple of the slot's size. */
static const struct keel_shm_record never_stamped;

void keel_shm_start_rx(struct keel_shm_channel *channel)
{
	channel->rx.next = keel_shm_record_at(channel->peer_ring, 0);
}

void keel_shm_stop_rx(struct keel_shm_channel *channel)
{
	channel->rx.next = &never_stamped;
}

bool keel_shm_is_receiving(const struct keel_shm_channel *channel)
{
	return channel->rx.next != &never_stamped;
}

static void publish_head(struct keel_shm_channel *channel)
{
	channel->rx.published = channel->rx.position;
	atomic_store_explicit(&channel->ring->head, channel->rx.position, memory_order_release);
}

/* Before the upcall, which may stop the channel. */
KEEL_INLINE void pass_record(struct keel_shm_channel *channel, size_t len)
{
	channel->rx.position = keel_shm_advance(channel->rx.position, len);
	channel->rx.next = keel_shm_record_at(channel->peer_ring, channel->rx.position);
}

static int take_piece(struct keel_shm_channel *channel, const void *bytes, size_t len, bool is_last)
{
	struct keel_shm_rx *rx = &channel->rx;

	if (len > rx->max_packet - rx->pieces_len)
		return KEEL_CAUSE_PROTOCOL;
	if (!rx->pieces)
		rx->pieces = malloc(rx->max_packet);
	if (!rx->pieces)
		return KEEL_CAUSE_NO_MEMORY;
	memcpy(rx->pieces + rx->pieces_len, bytes, len);
	rx->pieces_len += len;
	if (!is_last)
		return KEEL_CAUSE_NONE;
	channel->base.upcalls->recv(&channel->base, rx->pieces, rx->pieces_len);
	free(rx->pieces);
	rx->pieces = NULL;
	rx->pieces_len = 0;
	return KEEL_CAUSE_NONE;
}

/* Finds the bytes behind the header. False if they are out of bounds. */
static bool find_payload(const struct keel_shm_channel *channel,
			 const struct keel_shm_record *record, struct iovec *payload)
{
	if (record->flags & KEEL_SHM_POOLED) {
		if (record->len ||
		    (uint64_t)record->pooled.offset + record->pooled.len > KEEL_SHM_POOL_SIZE)
			return false;
		*payload = (struct iovec){ channel->conn->pool + record->pooled.offset,
					   record->pooled.len };
		return true;
	}
	*payload = (struct iovec){ (char *)channel->rx.next + KEEL_SHM_RECORD_HEAD +
					   record->header_len,
				   record->len - record->header_len };
	return record->len >= record->header_len && record->len <= KEEL_SHM_INLINE_BYTES;
}

/* Returns the cause for which the session ends, if it does. */
static int take_record(struct keel_shm_channel *channel, const struct keel_shm_record *record)
{
	unsigned int kind = record->flags & ~KEEL_SHM_POOLED;
	struct iovec payload;

	if (record->header_len > KEEL_SHM_LONGEST_HEADER ||
	    !find_payload(channel, record, &payload))
		return KEEL_CAUSE_PROTOCOL;
	/* Matching takes as long as a cache line does to come. */
	__builtin_prefetch(payload.iov_base);
	__builtin_prefetch((char *)payload.iov_base + KEEL_CACHE_LINE);
	pass_record(channel, record->len);
	if ((kind & ~KEEL_SHM_MORE) == KEEL_SHM_PIECE)
		return take_piece(channel, payload.iov_base, payload.iov_len,
				  !(kind & KEEL_SHM_MORE));
	if (record->flags == KEEL_SHM_OFFER)
		keel_shm_cma_take_offer(channel, record);
	else if (!kind && record->header_len + payload.iov_len <= channel->rx.max_packet)
		channel->base.upcalls->recv_parts(&channel->base, record->bytes, record->header_len,
						  payload.iov_base, payload.iov_len);
	else
		return KEEL_CAUSE_PROTOCOL;
	return KEEL_CAUSE_NONE;
}

static KEEL_NOINLINE void take_long_record(struct keel_shm_channel *channel,
					   const struct keel_shm_record *record)
{
	int cause = take_record(channel, record);

	if (cause) {
		keel_shm_stop_rx(channel);
		channel->base.upcalls->ended(&channel->base, cause);
	} else if (record->flags & KEEL_SHM_POOLED) {
		publish_head(channel);
	}
}

int keel_shm_receive(struct keel_shm_channel *channel, int most)
{
	_Alignas(KEEL_SHM_SLOT) struct keel_shm_record record;
	int count = 0;

	for (; count < most && keel_shm_has_record(channel); count++) {
		keel_shm_show_order_to_tsan();
		memcpy(&record, channel->rx.next, sizeof(record));
		/* So that the compiler reads no field from the ring again. */
		keel_forget_loads();
		if (likely(!record.flags && record.len <= KEEL_SHM_SLOT_BYTES)) {
			pass_record(channel, 0);
			channel->base.upcalls->recv(&channel->base, record.bytes, record.len);
		} else {
			take_long_record(channel, &record);
		}
	}
	if (channel->rx.position - channel->rx.published >= KEEL_SHM_RING_SIZE / 8)
		publish_head(channel);
	return count;
}

int keel_shm_receive_all(struct keel_shm_channel *channel)
{
	int count = 0;

	while (count < KEEL_SHM_RING_SIZE / KEEL_SHM_SLOT && keel_shm_has_record(channel))
		count += keel_shm_receive(channel, KEEL_POLL_BATCH);
	return count;
}

void keel_shm_answer_room_request(struct keel_shm_channel *channel)
{
	uint32_t requests = atomic_load(&channel->peer_ring->room_requests);

	if (requests == channel->rx.room_requests_answered)
		return;
	channel->rx.room_requests_answered = requests;
	publish_head(channel);
	keel_shm_ring_peer(channel, KEEL_SHM_SOLICITED);
}
