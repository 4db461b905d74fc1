/* SPDX-License-Identifier: BSD-2-Clause */
/* keel's protocol, from docs/protocol.md and not from the provider, for a little-endian host. */
#ifndef FABTESTS_WIRE_H
#define FABTESTS_WIRE_H

#include "mock.h"

enum {
	FRAME_SERVICE = 3,
	FRAME_VERSION,
	FRAME_LENGTH,
	FRAME_SIZE,

	REJECT_MALFORMED = 4,
	REJECT_HERE,
	REJECT_NOT_HERE,

	HELLO_COUNTS_RMA = 1 << 1,
	HELLO_KNOWS_PATHS = 1 << 2,
	HELLO_ON_SPARE_ADAPTER = 1 << 3 | 1 << 4,
	HELLO_OBEYS_HOLD = 1 << 5,
	HEADER_TAGGED = 1,
};

enum wire_op {
	OP_EAGER = 1,
	OP_ANNOUNCE,
	OP_REQUEST,
	OP_WINDOW,
	OP_DONE,
	OP_WRITTEN,
	OP_ACK,
	OP_GOODBYE,
	OP_WAS_READ,
	OP_ATOMIC,
	OP_RESULT,
	OP_RAILS,
	OP_ASK_KEY,
	OP_KEY,
	OP_HOLD,
	OP_UNKNOWN,
};

struct hello {
	uint64_t session, your_session;
	uint32_t epoch, received, eager_size;
	uint8_t window, flags;
	uint16_t port;
	uint8_t host[16];
};

struct wire_name {
	uint8_t host[16];
	uint16_t port;
};

struct header {
	uint8_t op, flags;
	uint16_t reserved;
	uint32_t received;
	uint64_t tag, data;
};

/* A body's words: those of a rendezvous, and the first of an atomic. */
enum {
	SENDERS_ID,
	RECEIVERS_ID,
	POSITION,
	WINDOW_ADDRESS,
	WINDOW_LEN_AND_KEY,
	FAILED,
	RENDEZVOUS_WORDS
};

#define RENDEZVOUS_SIZE (RENDEZVOUS_WORDS * sizeof(uint64_t))
#define ATOMIC_HEAD(form, type, op, segments) ((form) | (type) << 8 | (op) << 16 | (segments) << 24)

struct packet {
	struct header header;
	uint64_t body[(2 * (size_t)MOCK_BUFFER - sizeof(struct header)) / sizeof(uint64_t)];
};

struct private_data frame(char service, const void *data, size_t len);
struct wire_name wire_name_of(struct name name);
/* A good one, with a session that is new each time. */
struct hello hello_of(const struct mock *mock);
/* A good request or answer for that service, but for DGRAM's, which needs a QP. */
struct private_data good_frame(const struct mock *mock, char service);

#endif
