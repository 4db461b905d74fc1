/* SPDX-License-Identifier: BSD-2-Clause */
/* keel's messages, as docs/protocol.md describes them. Every field is little-endian. */
#ifndef KEEL_PROTO_WIRE_H
#define KEEL_PROTO_WIRE_H

#include <assert.h>
#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

/* Every endpoint takes eager messages this long, so they can be accepted before the handshake. */
#define KEEL_INJECT_SIZE 8192

enum keel_op {
	KEEL_OP_EAGER = 1, /* a message, with its payload */
	KEEL_OP_ANNOUNCE,  /* a message that the receiver is to read; may bring the first window */
	KEEL_OP_REQUEST,   /* the receiver wants the window at an offset */
	KEEL_OP_WINDOW,	   /* the sender's answer */
	KEEL_OP_DONE,	   /* the receiver has read all that it will */
	KEEL_OP_WRITTEN,   /* follows an RMA write; `tag` is its length */
	KEEL_OP_ACK,	   /* nothing but the header's count */
	KEEL_OP_GOODBYE,   /* the endpoint is closing */
	KEEL_OP_WAS_READ,  /* an RMA read has completed */
	KEEL_OP_ATOMIC,	   /* `tag` is the initiator's id for it */
	KEEL_OP_RESULT,	   /* the answer, with that `tag`; `data` is 1 if it was refused */
	KEEL_OP_RAILS,	   /* where else the endpoint listens */
	KEEL_OP_ASK_KEY,   /* `tag` is a key, whose rkey on this connection is wanted */
	KEEL_OP_KEY,	   /* the answer, with that `tag`; `data` is the rkey, or a refusal */
	KEEL_OP_HOLD,	   /* `data` says whether to hold messages back; the highest `tag` counts */
};

enum keel_header_flag {
	KEEL_HEADER_TAGGED = 1 << 0,
	KEEL_HEADER_DATA = 1 << 1,	/* `data` is CQ data */
	KEEL_HEADER_WANTS_ACK = 1 << 2, /* the sender waits to hear that this was taken in */
};

struct keel_header {
	uint8_t op;
	uint8_t flags;
	uint16_t reserved;
	uint32_t received; /* messages that the sender has taken in, modulo 2^32 */
	uint64_t tag;
	uint64_t data;
};

/* An operation and its flags as one number, which is never 0. CQ data makes no difference. */
static inline uint16_t keel_header_kind(const struct keel_header *header)
{
	return header->op | header->flags << 8 | KEEL_HEADER_DATA << 8;
}

static inline uint16_t keel_eager_kind(bool tagged)
{
	return keel_header_kind(
		&(struct keel_header){ KEEL_OP_EAGER, .flags = tagged ? KEEL_HEADER_TAGGED : 0 });
}

/* The body of ANNOUNCE, REQUEST, WINDOW and DONE. Fields that a message does not use are 0. */
struct keel_rendezvous {
	uint64_t offer_id; /* the sender's name for the transfer */
	uint64_t fetch_id; /* the receiver's */
	uint64_t position; /* ANNOUNCE: the message's length; REQUEST and WINDOW: an offset in it */
	uint64_t window_addr;
	uint32_t window_len;
	uint32_t window_key;
	uint32_t failed; /* WINDOW and DONE: 1 if that side's buffer could not be used */
	uint32_t reserved;
};

/* The body of ATOMIC begins with this and its segments. Operands follow, then what is compared. */
struct keel_atomic_head {
	uint8_t form, type, op;
	uint8_t segments;
	uint32_t reserved;
};

struct keel_atomic_segment {
	uint64_t addr, count, key;
};

enum keel_key_refusal {
	KEEL_KEY_UNKNOWN = 1,
	KEEL_KEY_UNPINNABLE,
};

/* In KEY's `data`, above the rkey. */
#define KEEL_KEY_REFUSAL_SHIFT 32

/* For operands and what is compared, together. */
#define KEEL_ATOMIC_PAYLOAD 8064

static_assert(sizeof(struct keel_header) == 24, "the wire format has no padding");
static_assert(sizeof(struct keel_rendezvous) == 48, "the wire format has no padding");

/* Converts a body between host and wire order, in either direction. */
static inline struct keel_rendezvous keel_rendezvous_swap(const struct keel_rendezvous *body)
{
	return (struct keel_rendezvous){
		.offer_id = htole64(body->offer_id),
		.fetch_id = htole64(body->fetch_id),
		.position = htole64(body->position),
		.window_addr = htole64(body->window_addr),
		.window_len = htole32(body->window_len),
		.window_key = htole32(body->window_key),
		.failed = htole32(body->failed),
	};
}

/* The count that is at most `ceiling`, less than 2^32 below it, and ends in these 32 bits. */
static inline uint64_t keel_widen_count(uint32_t count, uint64_t ceiling)
{
	return ceiling - (uint32_t)((uint32_t)ceiling - count);
}

#endif
