/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory that local peers share, as docs/protocol.md describes it. A peer can write any of it
 * but the pool at any time, so each value is read once, and checked before it is used.
 */
#ifndef KEEL_TRANSPORT_SHM_LAYOUT_H
#define KEEL_TRANSPORT_SHM_LAYOUT_H

#include <assert.h>
#include <stdatomic.h>
#include <stdint.h>

#include "util/compiler.h"

/* Many CPUs fetch cache lines in pairs. */
#define KEEL_SHM_APART _Alignas(2 * KEEL_CACHE_LINE)

enum {
	/* With these three, 127 rings and one pool take under 2 MiB. */
	KEEL_SHM_RING_SIZE = 8 * KEEL_KIB,
	KEEL_SHM_BLOCK_SIZE = 16 * KEEL_KIB,
	KEEL_SHM_BLOCKS = 56,
	KEEL_SHM_POOL_SIZE = KEEL_SHM_BLOCKS * KEEL_SHM_BLOCK_SIZE,

	KEEL_SHM_SLOT = KEEL_CACHE_LINE,
	KEEL_SHM_RECORD_HEAD = 8,
	KEEL_SHM_LONGEST_RECORD = 8 * KEEL_SHM_SLOT,
	KEEL_SHM_SLOT_BYTES = KEEL_SHM_SLOT - KEEL_SHM_RECORD_HEAD,
	KEEL_SHM_INLINE_BYTES = KEEL_SHM_LONGEST_RECORD - KEEL_SHM_RECORD_HEAD,
	KEEL_SHM_LONGEST_HEADER = 24,
	KEEL_SHM_RECORD_AREA = KEEL_SHM_RING_SIZE - 6 * KEEL_CACHE_LINE,

	KEEL_SHM_DOORBELL_WORDS = 64,
	KEEL_SHM_MAX_CHANNELS = 64 * KEEL_SHM_DOORBELL_WORDS,
};

/* A record with none of these is a whole packet. */
enum keel_shm_record_flag {
	KEEL_SHM_POOLED = 1 << 0, /* all but its header is in the writer's pool */
	KEEL_SHM_PIECE = 1 << 1,  /* of a packet, with no header of its own */
	KEEL_SHM_MORE = 1 << 2,	  /* a further piece follows */
	KEEL_SHM_OFFER = 1 << 3,  /* no packet; it has no other flag */
};

/* A record takes whole slots. A packet of up to KEEL_SHM_INLINE_BYTES runs on into later ones. */
struct keel_shm_record {
	_Atomic uint32_t stamp; /* its position plus 1; written last */
	uint16_t len;		/* of `bytes`, if they are used */
	uint8_t header_len;	/* where a packet's payload begins */
	uint8_t flags;
	union {
		uint8_t bytes[KEEL_SHM_SLOT_BYTES];
		struct {
			uint8_t header[KEEL_SHM_LONGEST_HEADER];
			uint32_t offset, len;
		} pooled;
		/* The reader may write `len` bytes from its own `from` to the writer's `to`. */
		struct {
			uint64_t ticket, from, to, len;
		} offer;
	};
};

/* One side's part of a channel: the records that it writes, and what it tells the other side. */
struct keel_shm_ring {
	uint8_t records[KEEL_SHM_RECORD_AREA];
	KEEL_SHM_APART _Atomic uint32_t head; /* how far it has read the other side's ring */
	/* It polls that ring, so the other side need not ring its doorbell. */
	KEEL_SHM_APART _Atomic uint32_t is_polling;
	/*
	 * The other side reads this by CMA, to know that a pid is still its peer's. 0 once closed.
	 */
	KEEL_SHM_APART _Atomic uint64_t token;
	_Atomic uint32_t room_requests; /* counts the times that it has found no room */
	_Atomic uint32_t closed;	/* it writes no more records */
	/* The other side writes these two: it takes an offer by zeroing the ticket. */
	_Atomic uint64_t ticket;
	_Atomic uint8_t offer_result;
};

enum keel_shm_offer_result {
	KEEL_SHM_OFFER_OPEN,
	KEEL_SHM_OFFER_DONE,
	KEEL_SHM_OFFER_FAILED,
};

#define KEEL_SHM_WAKE_FOR_ANY 1U

/* It follows a domain's pool. Peers set a channel's bit, and then that word's bit in `summary`. */
struct keel_shm_doorbell {
	_Atomic uint64_t summary;
	_Atomic uint64_t rung[KEEL_SHM_DOORBELL_WORDS];
	/*
	 * Changes each time that the owner asks to be woken. No peer writes it, so one that dies
	 * cannot take the wake-up from the others.
	 */
	KEEL_SHM_APART _Atomic uint32_t wake_request;
};

static_assert(sizeof(struct keel_shm_record) == KEEL_SHM_SLOT &&
		      sizeof(struct keel_shm_ring) == KEEL_SHM_RING_SIZE,
	      "the layout is the protocol's");
static_assert(KEEL_SHM_POOL_SIZE % (64 * KEEL_KIB) == 0, "the doorbell begins a page of any size");

/* A position counts bytes, and each lap begins at a multiple of the ring's size. */
static inline struct keel_shm_record *keel_shm_record_at(const struct keel_shm_ring *ring,
							 uint32_t position)
{
	return (void *)&ring->records[position % KEEL_SHM_RING_SIZE];
}

/* The position behind a record with `len` bytes. Any record fits there without wrapping. */
static inline uint32_t keel_shm_advance(uint32_t position, size_t len)
{
	position += (KEEL_SHM_RECORD_HEAD + len + KEEL_SHM_SLOT - 1) & -KEEL_SHM_SLOT;
	if (unlikely(position % KEEL_SHM_RING_SIZE >
		     KEEL_SHM_RECORD_AREA - KEEL_SHM_LONGEST_RECORD))
		return (position | (KEEL_SHM_RING_SIZE - 1)) + 1;
	return position;
}

#endif
