/* SPDX-License-Identifier: BSD-2-Clause */
/* The header of every packet, and the link's own packets. docs/protocol.md describes them. */
#ifndef KEEL_LINK_WIRE_H
#define KEEL_LINK_WIRE_H

#include <assert.h>
#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Every endpoint takes payloads this long, so they can be accepted before the handshake. */
#define KEEL_INJECT_SIZE 8192

/* A payload this short takes no more room than an envelope, so PAUSE does not hold it back. */
#define KEEL_ENVELOPE_SIZE 32

/* Types without this bit are in proto/wire.h. */
#define KEEL_PKT_LINK 0x80

enum keel_link_packet_type {
	KEEL_PKT_ACK = KEEL_PKT_LINK + 1, /* only the header's ack, and perhaps a request for one */
	KEEL_PKT_CLOSE,			  /* the endpoint is closing */
	KEEL_PKT_PAUSE,			  /* send only the envelopes of messages */
	KEEL_PKT_RESUME,
	KEEL_PKT_RAILS,	  /* the endpoint's other listeners, for the connection manager */
	KEEL_PKT_STOP,	  /* send no messages at all */
	KEEL_PKT_QUIESCE, /* no write follows on this connection; answer in kind */
	KEEL_PKT_PARK,	  /* the steps by which an idle connection ends */
};

enum keel_header_flag {
	KEEL_HEADER_TAGGED = 1 << 0,
	KEEL_HEADER_ACK_REQ = 1 << 1, /* the sender waits for this packet's ack */
	KEEL_HEADER_FAILED = 1 << 2,  /* in a response: the request has failed */
	KEEL_HEADER_DATA = 1 << 3,    /* 8 bytes of CQ data follow the header */
	KEEL_HEADER_BY_TYPE = 1 << 4, /* proto/wire.h names it for each type */
};

/* Little-endian. A packet's sequence number is its position in the session, and is not sent. */
struct keel_header {
	uint8_t type;
	uint8_t flags;
	uint16_t reserved;
	uint32_t ack; /* packets that the sender has received in this session, modulo 2^32 */
	uint64_t arg; /* a message's tag, or what the type says */
};

#define KEEL_MAX_HEADER_SIZE (sizeof(struct keel_header) + sizeof(uint64_t))

static_assert(sizeof(struct keel_header) == 16, "the wire format has no padding");
static_assert(KEEL_HEADER_DATA == sizeof(uint64_t), "the flag is also the size of the data");

static inline size_t keel_header_size(uint8_t flags)
{
	return sizeof(struct keel_header) + (flags & KEEL_HEADER_DATA);
}

/* The sequence number that is at most `newest`, less than 2^32 below it, and ends in `ack`. */
static inline uint64_t keel_widen_ack(uint32_t ack, uint64_t newest)
{
	return newest - (uint32_t)((uint32_t)newest - ack);
}

#endif
