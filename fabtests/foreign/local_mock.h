/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer in shared memory, which writes whatever a test tells it to. The layout is from
 * docs/protocol.md and not from the provider. Its waits drive the test's own CQs.
 */
#ifndef FABTESTS_LOCAL_MOCK_H
#define FABTESTS_LOCAL_MOCK_H

#include <stdatomic.h>
#include <sys/un.h>

#include "wire.h"

enum {
	RING_SIZE = 8192,
	SLOT_SIZE = 64,
	RECORD_HEAD = 8,
	LONGEST_RECORD = 512,
	RECORD_AREA = 7808,
	POOL_SIZE = 56 * 16384,
	DOORBELL_BITS = 4096,
};

enum {
	RECORD_POOLED = 1 << 0,
	RECORD_PIECE = 1 << 1,
	RECORD_MORE = 1 << 2,
	RECORD_OFFER = 1 << 3,
};

struct record {
	uint32_t stamp;
	uint16_t len;
	uint8_t header_len, flags;
	union {
		uint8_t bytes[LONGEST_RECORD - RECORD_HEAD];
		struct {
			struct header header;
			uint64_t data;
			uint32_t offset, len;
		} pooled;
		struct {
			uint64_t ticket, from, to, len;
		} offer;
	};
};

struct ring {
	uint8_t records[RECORD_AREA];
	_Alignas(128) _Atomic uint32_t head;
	_Alignas(128) _Atomic uint32_t is_polling;
	_Alignas(128) _Atomic uint64_t token;
	_Atomic uint32_t room_requests, closed;
	_Atomic uint64_t ticket;
	_Atomic uint8_t offer_result;
};

struct segment {
	uint8_t pool[POOL_SIZE];
	_Atomic uint64_t summary, rung[DOORBELL_BITS / 64];
	_Alignas(128) _Atomic uint32_t wake_request;
};

struct greeting {
	uint64_t ring_addr;
	uint32_t doorbell_index;
	uint8_t hello_len;
	struct hello hello;
};

struct local_side {
	struct greeting greeting;
	struct ring *ring;
	struct segment *segment;
	uint32_t position; /* in its ring: where the mock writes, or reads */
};

struct local_mock {
	int socket;
	/* A test may change these three, and its own greeting, before it greets. */
	int fds[2];
	size_t fd_count, greeting_len;
	struct local_side own, keel;
	bool connected, ended;
	struct record received[MOCK_RECEIVES]; /* the latest; one slot of each */
	uint32_t received_count;
};

/* The abstract socket of the endpoint with that name. Returns its length. */
socklen_t local_socket_name(struct sockaddr_un *addr, struct name name);
/* Zeroed memory with the seals that keel requires, if `sealed`. */
int local_memfd(size_t size, bool sealed);

/* It has connected its socket, and has a valid greeting ready. */
struct local_mock *local_mock_open(struct name endpoint, struct hello hello);
void local_mock_close(struct local_mock *mock);
/* Sends the greeting and waits for its outcome. True if it is accepted. */
bool local_mock_greet(struct local_mock *mock);
/* Reads keel's ring, and notices the end of the channel. */
void local_mock_poll(struct local_mock *mock);
#define local_poll_until(mock, condition)                                                      \
	for (int64_t deadline_ = now_ms() + PATIENCE_MS; local_mock_poll(mock), !(condition);) \
	mock_nap(deadline_, #condition)

/* Stamps the record, and rings. It does not wait for room. */
void local_mock_write(struct local_mock *mock, const struct record *record);
void local_mock_ring(struct local_mock *mock);
/* A packet in one record: in the ring if it fits, and otherwise in the pool. */
void local_mock_send(struct local_mock *mock, const void *bytes, size_t len);
void local_mock_send_pieces(struct local_mock *mock, const void *bytes, size_t len);
/* The oldest of the latest records with these flags that, if it is a packet, has this type. */
const struct record *local_mock_await(struct local_mock *mock, uint8_t flags, uint8_t type);

#endif
