/* SPDX-License-Identifier: BSD-2-Clause */
/* The protocol's packets, as docs/protocol.md describes them. Every field is little-endian. */
#ifndef KEEL_PROTO_WIRE_H
#define KEEL_PROTO_WIRE_H

#include <float.h>

#include "link/wire.h"

/* Each comment says what the header's `arg` is. */
enum keel_packet_type {
	KEEL_PKT_EAGER = 1,  /* the tag; the payload follows */
	KEEL_PKT_RTS,	     /* the tag of a message that the receiver is to read */
	KEEL_PKT_SEG_REQ,    /* the sender's id; the receiver asks for the segment at an offset */
	KEEL_PKT_SEG_RSP,    /* the receiver's id */
	KEEL_PKT_FIN,	     /* the sender's id; the receiver has read all that it will */
	KEEL_PKT_WRITE_DONE, /* the length of the RMA write before it; its keys follow */
	KEEL_PKT_READ_DONE,  /* 0; the keys of an RMA read that has completed follow */
	KEEL_PKT_ATOMIC_REQ, /* the initiator's id */
	KEEL_PKT_ATOMIC_RSP, /* the same id; the old values follow, if it fetches */
	KEEL_PKT_RKEY_REQ,   /* a key, whose rkey on this connection is wanted */
	KEEL_PKT_RKEY_RSP,   /* the same key */
	KEEL_PKT_SETUP,	   /* feature bits, of which none is defined; a connection's first packet */
	KEEL_PKT_SEG_DATA, /* the receiver's id; the next bytes of a message follow */
	KEEL_PKT_ACCESS_REQ, /* the initiator's id; the remote segments of a write follow */
	KEEL_PKT_ACCESS_RSP, /* the same id; it has failed if that write is not allowed */
	KEEL_PKT_RKEY_INV,   /* a key that was answered, and whose region is closing */
};

/* What the flags mean that depend on the type. */
enum {
	KEEL_HEADER_WINDOW =
		KEEL_HEADER_BY_TYPE, /* RTS, SEG_RSP: the answer may invalidate the rkey */
	KEEL_HEADER_AWAITS_MATCH = KEEL_HEADER_FAILED, /* RTS: read it only for a receive */
	KEEL_HEADER_COPY = KEEL_HEADER_BY_TYPE,	       /* SEG_REQ: answer with SEG_DATA */
	KEEL_HEADER_CLOSING = KEEL_HEADER_BY_TYPE, /* FIN: it failed as the receiver is closing */
	KEEL_HEADER_FORMAT = KEEL_HEADER_BY_TYPE,  /* ATOMIC_RSP: it failed for the type's format */
};

/* How a host stores the operands of atomics. */
struct keel_number_format {
	uint8_t big_endian;
	uint8_t long_double_size;
	uint8_t long_double_digits; /* bits in the significand */
};

#define KEEL_OWN_NUMBER_FORMAT                                                       \
	((struct keel_number_format){ BYTE_ORDER == BIG_ENDIAN, sizeof(long double), \
				      LDBL_MANT_DIG })

/* The body of SETUP. A longer one is accepted, so that fields can be added. */
struct keel_setup {
	uint32_t eager_size; /* the longest payload that the sender takes in EAGER */
	struct keel_number_format format;
	uint8_t reserved;
	/* A byte that may be read on this connection, to flush writes. The rkey is 0 for none. */
	uint64_t scratch_addr;
	uint32_t scratch_rkey;
	uint32_t reserved2;
};

/* The body of RTS, SEG_REQ and SEG_RSP. Fields that a packet does not use are 0. */
struct keel_rndv {
	uint64_t id;	   /* the id that an answer is to name */
	uint64_t position; /* in RTS the message's length, otherwise an offset in the message */
	/* The segment of the send buffer that the receiver may read, from that offset or from 0. */
	uint64_t addr;
	uint32_t len; /* in SEG_REQ, the bytes that SEG_DATA would have to bring */
	uint32_t rkey;
};

/* The most that one SEG_REQ asks for. */
#define KEEL_COPY_WINDOW (1 << 20)

/* The body of ATOMIC_REQ: this, its segments, the operands, and the values to compare. */
struct keel_atomic_head {
	uint8_t form, type, op;
	uint8_t segments;
	uint32_t reserved;
};

/* Also in ACCESS_REQ, where it counts bytes. */
struct keel_atomic_segment {
	uint64_t addr, count, key;
};

/* For the operands and the values to compare, together. */
#define KEEL_ATOMIC_PAYLOAD 8064

/* The ATOMIC_REQs that one peer may have unanswered, which bounds the target's memory. */
#define KEEL_MAX_OPEN_ATOMICS 1024

enum keel_rkey_status {
	KEEL_RKEY_OK,
	KEEL_RKEY_UNKNOWN,
	KEEL_RKEY_CANNOT_REGISTER,
};

enum keel_rkey_right {
	KEEL_RKEY_READ = 1 << 0,
	KEEL_RKEY_WRITE = 1 << 1,
	KEEL_RKEY_ON_DEVICE =
		1 << 2, /* no right: a write is delivered when its target has flushed it */
};

/* After a failure, all but the status are 0. */
struct keel_rkey_rsp {
	uint32_t rkey;
	uint16_t status;
	uint16_t rights;
	uint64_t base_addr; /* of the region's first byte, as the application gives it */
	uint64_t addr;	    /* the same, as the adapter takes it */
	uint64_t len;
	uint32_t serial; /* tells it from other regions that have had its key; never 0 */
	uint32_t reserved;
};

static_assert(sizeof(struct keel_rndv) == KEEL_ENVELOPE_SIZE && sizeof(struct keel_setup) == 24,
	      "the wire format has no padding");

/* Converts between host and wire order, in either direction. */
static inline struct keel_rndv keel_rndv_swap(const struct keel_rndv *body)
{
	return (struct keel_rndv){ htole64(body->id), htole64(body->position), htole64(body->addr),
				   htole32(body->len), htole32(body->rkey) };
}

static inline struct keel_rkey_rsp keel_rkey_rsp_swap(const struct keel_rkey_rsp *body)
{
	return (struct keel_rkey_rsp){ htole32(body->rkey),   htole16(body->status),
				       htole16(body->rights), htole64(body->base_addr),
				       htole64(body->addr),   htole64(body->len),
				       htole32(body->serial), 0 };
}

/* What follows the header and any CQ data. */
static inline void *keel_header_body(const struct keel_header *header)
{
	return (char *)header + keel_header_size(header->flags);
}

static inline uint64_t keel_header_data(const struct keel_header *header)
{
	return header->flags & KEEL_HEADER_DATA ? le64toh(*(const uint64_t *)(header + 1)) : 0;
}

#endif
