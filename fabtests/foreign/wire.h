/* SPDX-License-Identifier: BSD-2-Clause */
/* keel's protocol, from docs/protocol.md and not from the provider, for a little-endian host. */
#ifndef FABTESTS_WIRE_H
#define FABTESTS_WIRE_H

#include <float.h>

#include "mock.h"

#define WIRE_VERSION 2

/* Offsets in private data. */
enum {
	FRAME_SERVICE = 3,
	FRAME_VERSION,
	FRAME_LENGTH,
	FRAME_SIZE,
};

enum {
	REJECT_CROSSING = 1,
	REJECT_STALE,
	REJECT_BUSY,
	REJECT_MALFORMED,
	REJECT_HERE,
	REJECT_NOT_HERE,
};

enum {
	HELLO_COUNTS_RMA = 1 << 1,
	HELLO_ON_SPARE_PORT = 1 << 2,
	HELLO_ON_SPARE_ADAPTER = 1 << 3,
	HELLO_REPEATS_WRITES = 1 << 4,
	HELLO_UNKNOWN_FLAGS = 0xe0,
};

enum {
	HEADER_TAGGED = 1 << 0,
	HEADER_ACK_REQ = 1 << 1,
	HEADER_FAILED = 1 << 2,
	HEADER_DATA = 1 << 3,
	HEADER_WINDOW = 1 << 4,	 /* in RTS and SEG_RSP */
	HEADER_COPY = 1 << 4,	 /* in SEG_REQ */
	HEADER_CLOSING = 1 << 4, /* in FIN */
	HEADER_FORMAT = 1 << 4,	 /* in ATOMIC_RSP */
};

enum packet_type {
	PKT_EAGER = 1,
	PKT_RTS,
	PKT_SEG_REQ,
	PKT_SEG_RSP,
	PKT_FIN,
	PKT_WRITE_DONE,
	PKT_READ_DONE,
	PKT_ATOMIC_REQ,
	PKT_ATOMIC_RSP,
	PKT_RKEY_REQ,
	PKT_RKEY_RSP,
	PKT_SETUP,
	PKT_SEG_DATA,
	PKT_ACCESS_REQ,
	PKT_ACCESS_RSP,
	PKT_RKEY_INV,
	PKT_UNKNOWN,

	PKT_LINK = 0x80, /* the bit that the link's types have; not a type itself */
	PKT_ACK,
	PKT_CLOSE,
	PKT_PAUSE,
	PKT_RESUME,
	PKT_RAILS,
	PKT_STOP,
	PKT_QUIESCE,
	PKT_PARK,
	PKT_UNKNOWN_LINK,
};

struct __attribute__((packed)) hello {
	uint64_t session, your_session;
	uint32_t epoch, ack;
	uint8_t credits, flags;
	uint16_t port;
	uint8_t host[16];
	uint8_t wire_packets[3], undrained;
	uint16_t uncounted;
};

struct wire_name {
	uint8_t host[16];
	uint16_t port;
};

struct header {
	uint8_t type, flags;
	uint16_t reserved;
	uint32_t ack;
	uint64_t arg;
};

/* The 64-bit words of the body of RTS, SEG_REQ and SEG_RSP. */
enum {
	RNDV_ID,
	RNDV_POSITION,
	RNDV_ADDRESS,
	RNDV_LEN_AND_RKEY,
	RNDV_WORDS
};

#define RNDV_SIZE (RNDV_WORDS * sizeof(uint64_t))
#define SETUP_SIZE (3 * sizeof(uint64_t))

/* The first word of the body of ATOMIC_REQ, and of SETUP from a host like this one. */
#define ATOMIC_HEAD(form, type, op, segments) ((form) | (type) << 8 | (op) << 16 | (segments) << 24)
#define SETUP_BODY(eager_size) ((eager_size) | FORMAT(0, sizeof(long double), LDBL_MANT_DIG))
#define FORMAT(big_endian, size, digits) \
	((uint64_t)(big_endian) << 32 | (uint64_t)(size) << 40 | (uint64_t)(digits) << 48)

/* With HEADER_DATA, the first word of `body` is the CQ data. */
struct packet {
	struct header header;
	uint64_t body[(2 * (size_t)MOCK_BUFFER - sizeof(struct header)) / sizeof(uint64_t)];
};

struct private_data frame(char service, const void *data, size_t len);
struct wire_name wire_name_of(struct name name);
/* A valid hello, with a new session each time. */
struct hello hello_of(const struct mock *mock);
/* A valid request or response for the service. DGRAM's lacks its UD address, which needs a QP. */
struct private_data good_frame(const struct mock *mock, char service);

/* The connection's first packet of that type. */
const struct packet *await_packet(struct mock *mock, enum packet_type type);
/* Returns when keel has acknowledged that many packets. */
void await_ack(struct mock *mock, uint32_t ack);

#endif
