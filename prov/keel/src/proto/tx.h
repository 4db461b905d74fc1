/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One work request on a link, with all that is needed to post it again: a message, or one part of
 * a write or a read. It lives until the peer is known to have it.
 */
#ifndef KEEL_PROTO_TX_H
#define KEEL_PROTO_TX_H

#include "proto/engine.h"
#include "proto/wire.h"

/* Bytes of a message, header included, that need no storage but the keel_tx. */
#define KEEL_TX_EMBEDDED 256

/* With no trait it is an injected message in `bytes`, and only the first fields are valid. */
enum keel_tx_trait {
	KEEL_TX_WRITE = 1 << 0,
	KEEL_TX_READ = 1 << 1,
	/* Not posted: it holds the place of a transfer's parts that are yet to be made. */
	KEEL_TX_CURSOR = 1 << 2,

	KEEL_TX_SIGNALED = 1 << 3,
	/* The adapter's acknowledgement is not enough; it waits for the peer's count. */
	KEEL_TX_HELD = 1 << 4,
	/* Its QP failed after it had been acknowledged. */
	KEEL_TX_ARRIVED = 1 << 5,

	/* Whom it answers to: `op`, `part.bulk`, an offer that reports by itself, or nobody. */
	KEEL_TX_OPERATION = 1 << 6,
	KEEL_TX_PART = 1 << 7,
	KEEL_TX_ANNOUNCEMENT = 1 << 8,
	KEEL_TX_INTERNAL = 1 << 9,

	/* Where the payload is, if not in `bytes`. */
	KEEL_TX_HEAP = 1 << 10,
	KEEL_TX_BOUNCE = 1 << 11,
	KEEL_TX_PINNED = 1 << 12,

	/* It has an owner that reports by itself, as an announcement has. */
	KEEL_TX_ATOMIC = 1 << 13,
	/* proto/fence.h: it stands for the fence, and `op.flags` is the last id before it. */
	KEEL_TX_FENCE = 1 << 14,
	/* It was made before the peer said whether it counts RMA, and is needed only if it does. */
	KEEL_TX_IF_COUNTED = 1 << 15,
	/* An empty write or read that is no part of anything. It ends with its QP. */
	KEEL_TX_PROBE = 1 << 16,
	/* It only prepares the way: its arrival is no headway, and no fence waits for it. */
	KEEL_TX_PRELIMINARY = 1 << 17,
	/* It has completed, and is retired when the reads before it have been. */
	KEEL_TX_OVERTOOK = 1 << 18,
};

#define KEEL_TX_RDMA (KEEL_TX_WRITE | KEEL_TX_READ)

struct keel_bulk;
struct keel_link;

struct keel_tx {
	struct keel_list node;
	struct keel_work work;
	struct keel_link *link;
	/* A message's number, from 1. For a part, that of the next message. 0 if never posted. */
	uint64_t serial;
	uint32_t len;
	uint32_t traits;

	union {
		struct {
			void *context;
			uint64_t flags;
		} op;
		struct {
			struct keel_bulk *bulk;
			size_t offset; /* in the local buffer */
			uint64_t remote_addr;
			uint64_t remote_key; /* as the application or the window gave it */
			uint32_t rkey;	     /* what that is on the present connection */
		} part;
	};
	union {
		void *heap;
		struct keel_buffer *bounce;
		struct keel_reg pin;
	};
	union {
		struct keel_header header;
		uint8_t bytes[KEEL_TX_EMBEDDED];
	};
};

/* With room for `len` bytes, unless it is a read or the caller will pin. NULL without memory. */
struct keel_tx *keel_tx_create(struct keel_link *link, uint32_t traits, size_t len);
/* A message with its header filled in, and room for `len` bytes behind it. */
struct keel_tx *keel_tx_create_message(struct keel_link *link, uint32_t traits,
				       const struct keel_header *header, size_t len);

/* Frees one that was never queued. */
void keel_tx_destroy(struct keel_tx *tx);
/* Tells whoever it answers to, and frees it. It is on no list. */
void keel_tx_finish(struct keel_tx *tx, int cause);
void keel_tx_finish_all(struct keel_list *list, int cause);

/* Moves the payload into a bounce buffer. False if there is none. */
bool keel_tx_stage(struct keel_tx *tx);
/* Gives the bounce buffer up, for work that may now wait for long. False without memory. */
bool keel_tx_unstage(struct keel_tx *tx);

static inline bool keel_tx_is_message(const struct keel_tx *tx)
{
	return !(tx->traits & (KEEL_TX_RDMA | KEEL_TX_CURSOR));
}

static inline void *keel_tx_payload(struct keel_tx *tx)
{
	if (tx->traits & KEEL_TX_BOUNCE)
		return keel_buffer_data(tx->bounce);
	if (tx->traits & KEEL_TX_PINNED)
		return tx->pin.addr;
	return tx->traits & KEEL_TX_HEAP ? tx->heap : tx->bytes;
}

static inline struct keel_header *keel_tx_header(struct keel_tx *tx)
{
	return keel_tx_payload(tx);
}

static inline bool keel_tx_is_headway(const struct keel_tx *tx)
{
	return !(tx->traits & KEEL_TX_PRELIMINARY);
}

/* For work that left no completion on a QP that has failed. A read that is done always has one. */
static inline void keel_tx_note_arrival(struct keel_tx *tx)
{
	if (!(tx->traits & KEEL_TX_READ))
		tx->traits |= KEEL_TX_ARRIVED;
}

static inline bool keel_tx_is_op(struct keel_tx *tx, enum keel_op op)
{
	return keel_tx_is_message(tx) && keel_tx_header(tx)->op == op;
}

/* The place behind the header, for a message that is in `bytes`. */
static inline void *keel_tx_embedded_body(struct keel_tx *tx)
{
	return tx->bytes + sizeof(tx->header);
}

static inline struct keel_tx *keel_tx_first(const struct keel_list *list)
{
	return keel_container_of(list->next, struct keel_tx, node);
}

#endif
