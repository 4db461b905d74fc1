/* SPDX-License-Identifier: BSD-2-Clause */
#include "local_mock.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define INLINE_BYTES (LONGEST_RECORD - RECORD_HEAD)

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(2 * sizeof(int))];
};

socklen_t local_socket_name(struct sockaddr_un *addr, struct name name)
{
	const struct sockaddr_in *in = (const void *)&name.addr;

	require_eq(in->sin_family, AF_INET);
	*addr = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       sprintf(addr->sun_path + 1, "keel/%d/%d/%s:%d", WIRE_VERSION, AF_INET,
		       inet_ntoa(in->sin_addr), ntohs(in->sin_port));
}

int local_memfd(size_t size, bool sealed)
{
	int fd = memfd_create("mock", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	must(ftruncate(fd, (off_t)size));
	if (sealed)
		must(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	return fd;
}

static void map_side(struct local_side *side, const int fds[2])
{
	side->ring = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fds[0], 0);
	side->segment =
		mmap(NULL, sizeof(struct segment), PROT_READ | PROT_WRITE, MAP_SHARED, fds[1], 0);
	require(side->ring != MAP_FAILED && side->segment != MAP_FAILED);
}

static void unmap_side(struct local_side *side)
{
	if (!side->ring)
		return;
	must(munmap(side->ring, RING_SIZE));
	must(munmap(side->segment, sizeof(struct segment)));
}

struct local_mock *local_mock_open(struct name endpoint, struct hello hello)
{
	struct local_mock *mock = calloc(1, sizeof(*mock));
	struct sockaddr_un addr;
	socklen_t len = local_socket_name(&addr, endpoint);

	require(mock);
	mock->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	require(mock->socket >= 0);
	must(connect(mock->socket, (struct sockaddr *)&addr, len));
	mock->fds[0] = local_memfd(RING_SIZE, true);
	mock->fds[1] = local_memfd(sizeof(struct segment), true);
	mock->fd_count = ARRAY_SIZE(mock->fds);
	mock->greeting_len = sizeof(struct greeting);
	map_side(&mock->own, mock->fds);
	mock->own.ring->token = 1;
	mock->own.greeting =
		(struct greeting){ (uintptr_t)mock->own.ring, 0, sizeof(hello), hello };
	return mock;
}

void local_mock_close(struct local_mock *mock)
{
	close(mock->socket);
	close(mock->fds[0]);
	close(mock->fds[1]);
	unmap_side(&mock->own);
	unmap_side(&mock->keel);
	free(mock);
}

static void take_response(struct local_mock *mock)
{
	struct iovec iov = { &mock->keel.greeting, sizeof(struct greeting) };
	union control control;
	struct msghdr message = { NULL, 0, &iov, 1, &control, sizeof(control), 0 };
	ssize_t len = recvmsg(mock->socket, &message, 0);
	int fds[2];

	if (len < 0 && errno == EAGAIN)
		return;
	mock->connected = len == sizeof(struct greeting);
	mock->ended = !mock->connected;
	if (mock->ended) {
		require(len < 0 || !message.msg_controllen);
		return;
	}
	memcpy(fds, CMSG_DATA(&control.header), sizeof(fds));
	map_side(&mock->keel, fds);
	close(fds[0]);
	close(fds[1]);
}

bool local_mock_greet(struct local_mock *mock)
{
	size_t size = mock->fd_count * sizeof(int);
	struct iovec iov = { &mock->own.greeting, mock->greeting_len };
	union control control = { .bytes = { 0 } };
	const struct msghdr message = {
		NULL, 0, &iov, 1, &control, size ? CMSG_SPACE(size) : 0, 0
	};

	control.header = (struct cmsghdr){ CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), mock->fds, size);
	mock->ended = sendmsg(mock->socket, &message, MSG_NOSIGNAL) < 0;
	local_poll_until(mock, mock->connected || mock->ended);
	return mock->connected;
}

static struct record *record_at(const struct local_side *side)
{
	return (void *)&side->ring->records[side->position % RING_SIZE];
}

static void advance(struct local_side *side, size_t len)
{
	side->position += roundup(RECORD_HEAD + len, SLOT_SIZE);
	if (side->position % RING_SIZE + LONGEST_RECORD > RECORD_AREA)
		side->position = roundup(side->position, RING_SIZE);
}

void local_mock_ring(struct local_mock *mock)
{
	uint32_t index = mock->keel.greeting.doorbell_index;

	mock->keel.segment->rung[index / 64] |= UINT64_C(1) << index % 64;
	mock->keel.segment->summary |= UINT64_C(1) << index / 64;
}

void local_mock_poll(struct local_mock *mock)
{
	struct local_side *keel = &mock->keel;

	if (!mock->connected) {
		if (!mock->ended)
			take_response(mock);
		return;
	}
	mock->ended |= keel->ring->closed ||
		       poll(&(struct pollfd){ .fd = mock->socket, .events = POLLRDHUP }, 1, 0);
	while (__atomic_load_n(&record_at(keel)->stamp, __ATOMIC_ACQUIRE) == keel->position + 1) {
		struct record *record = &mock->received[mock->received_count++ % MOCK_RECEIVES];

		memcpy(record, record_at(keel), SLOT_SIZE);
		require(record->len <= INLINE_BYTES);
		advance(keel, record->len);
		mock->own.ring->head = keel->position;
		local_mock_ring(mock);
	}
}

void local_mock_write(struct local_mock *mock, const struct record *record)
{
	struct record *slot = record_at(&mock->own);
	size_t len = MIN(record->len, INLINE_BYTES);
	uint32_t stamp = mock->own.position + 1;

	memcpy(&slot->len, &record->len, MAX(RECORD_HEAD + len, SLOT_SIZE) - sizeof(slot->stamp));
	advance(&mock->own, len);
	record_at(&mock->own)->stamp = 0;
	__atomic_store_n(&slot->stamp, stamp, __ATOMIC_RELEASE);
	local_mock_ring(mock);
}

void local_mock_send(struct local_mock *mock, const void *bytes, size_t len)
{
	const struct header *header = bytes;
	struct record record = { .len = len <= INLINE_BYTES ? len : 0 };

	record.header_len = MIN(len, sizeof(*header) + (header->flags & HEADER_DATA));
	memcpy(record.bytes, bytes, MAX(record.len, record.header_len));
	if (len > INLINE_BYTES) {
		record.flags = RECORD_POOLED;
		record.pooled.len = len - record.header_len;
		/* Each slot of the ring has a place of its own. */
		record.pooled.offset = mock->own.position % RING_SIZE * (POOL_SIZE / RING_SIZE);
		memcpy(mock->own.segment->pool + record.pooled.offset,
		       (const char *)bytes + record.header_len, record.pooled.len);
	}
	local_mock_write(mock, &record);
}

void local_mock_send_pieces(struct local_mock *mock, const void *bytes, size_t len)
{
	for (size_t at = 0; at < len; at += INLINE_BYTES) {
		struct record record = { .len = MIN(len - at, INLINE_BYTES) };

		record.flags = RECORD_PIECE | (at + INLINE_BYTES < len ? RECORD_MORE : 0);
		memcpy(record.bytes, (const char *)bytes + at, record.len);
		local_mock_write(mock, &record);
		mock_nap(INT64_MAX, "nothing");
	}
}

static const struct record *find_record(const struct local_mock *mock, uint8_t flags, uint8_t type)
{
	for (uint32_t age = MIN(mock->received_count, MOCK_RECEIVES); age; age--) {
		const struct record *record =
			&mock->received[(mock->received_count - age) % MOCK_RECEIVES];

		if (record->flags == flags && (flags == RECORD_OFFER || record->bytes[0] == type))
			return record;
	}
	return NULL;
}

const struct record *local_mock_await(struct local_mock *mock, uint8_t flags, uint8_t type)
{
	local_poll_until(mock, find_record(mock, flags, type));
	return find_record(mock, flags, type);
}
