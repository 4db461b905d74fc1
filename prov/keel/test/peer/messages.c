/* SPDX-License-Identifier: BSD-2-Clause */
#include "messages.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>
#include <sys/param.h>

#include "core/key.h"

#define WORD sizeof(uint64_t)
/* How many words the input gives of the CQ data and the body. The rest are 0. */
#define MAX_INPUT_WORDS 16
#define INPUT_WORDS_IF_LONG 4
/* A header flag that the protocol does not define. In shared memory it asks for pieces. */
#define INVALIDATES 0x80

/* A word's first byte. Any lower one is the word itself. */
enum {
	MEANINGFUL = 0x80,
	FOUR_BYTES = 0xe0,
	EIGHT_BYTES = 0xf0,
};

static const size_t lengths[] = { 0, 8, 24, 200, 8192, 8193, MOCK_BUFFER, 6 * (size_t)MOCK_BUFFER };

static uint64_t mock_key(const struct mock *mock)
{
	return keel_key_make(1, mock->mr->rkey);
}

static uint64_t take_word(struct trial *trial)
{
	const struct mock *mock = trial->mock;
	const uint64_t region = (uintptr_t)trial->stage->region_bytes;
	const uint64_t rkey = trial->local ? 0 : (uint64_t)mock->mr->rkey << 32;
	const uint64_t meaningful[] = {
		fi_mr_key(trial->stage->region),
		region,
		region + 1,
		region + TRIAL_REGION - WORD,
		(uintptr_t)mock->memory->region,
		rkey | WORD,
		rkey | MOCK_BUFFER,
		rkey | UINT32_MAX,
		mock_key(mock),
		mock->mr->rkey,
		trial->local ? trial->local->received_count : mock->received,
		MOCK_BUFFER,
		1ULL << 32,
		1ULL << 33,
		INT64_MAX,
		UINT64_MAX,
	};
	uint8_t first = take_byte(trial);
	uint64_t word = 0;

	if (first < MEANINGFUL)
		return first;
	if (first < FOUR_BYTES)
		return meaningful[first % ARRAY_SIZE(meaningful)];
	take_bytes(trial, &word, first < EIGHT_BYTES ? WORD / 2 : WORD);
	return word;
}

/* The low bits count words. The two highest add odd bytes, or ask for a length from the table. */
static size_t take_size(struct trial *trial)
{
	uint8_t first = take_byte(trial);
	size_t size = sizeof(struct header) + first % 64 * WORD;

	if (first & 0x80)
		size = sizeof(struct header) +
		       MIN(lengths[first % ARRAY_SIZE(lengths)], MOCK_BUFFER);
	return first & 0x40 ? size - take_byte(trial) % (sizeof(struct header) + 1) : size;
}

static uint32_t latest_rkey(const struct mock *mock)
{
	for (uint32_t age = 1; age <= MIN(mock->received, MOCK_RECEIVES / 2); age++) {
		const struct packet *sent =
			(const void *)mock->memory->in[(mock->received - age) % MOCK_RECEIVES];
		size_t data_words = !!(sent->header.flags & HEADER_DATA);

		if (sent->header.type == PKT_RTS || sent->header.type == PKT_SEG_RSP)
			return sent->body[data_words + RNDV_LEN_AND_RKEY] >> 32;
	}
	return 0;
}

void fuzz_packet(struct trial *trial, uint8_t type)
{
	static struct packet packet;
	size_t size, words;

	packet.header = (struct header){ type, .flags = take_byte(trial) };
	packet.header.ack = take_word(trial);
	packet.header.arg = take_word(trial);
	size = take_size(trial);
	words = size > sizeof(struct header) + MAX_INPUT_WORDS * WORD ? INPUT_WORDS_IF_LONG
								      : MAX_INPUT_WORDS;
	memset(packet.body, 0, MAX_INPUT_WORDS * WORD);
	for (size_t i = 0; i < words && sizeof(struct header) + i * WORD < size; i++)
		packet.body[i] = take_word(trial);
	if (trial->local && trial->local->connected)
		(packet.header.flags & INVALIDATES ? local_mock_send_pieces
						   : local_mock_send)(trial->local, &packet, size);
	if (!trial->mock->connected)
		return;
	if (packet.header.flags & INVALIDATES)
		mock_send_invalidating(trial->mock, &packet, size, latest_rkey(trial->mock));
	else
		mock_send(trial->mock, &packet, size);
}

enum call {
	RECV,
	RECV_MANY,
	RECV_TAGGED,
	SEND,
	SEND_TAGGED,
	WRITE,
	READ,
	FETCH_ADD,
	PEEK,
	CANCEL,
	CALLS
};

static ssize_t post(struct trial *trial, enum call call, struct operation *operation, size_t len,
		    uint8_t choices)
{
	static const uint64_t tx_flags[] = { 0, FI_DELIVERY_COMPLETE, FI_FENCE, FI_REMOTE_CQ_DATA };
	const uint64_t flags = tx_flags[choices % ARRAY_SIZE(tx_flags)], tag = choices >> 6;
	char *buf = operation->buf;
	size_t count = choices & 0x20 && call != RECV_MANY ? 2 : 1, first = len / count;
	const struct iovec iov[] = { { buf, first }, { buf + first, len - first } };
	const struct fi_msg plain = { iov, NULL, count, trial->peer, operation, 0 };
	const struct fi_msg_tagged tagged = { iov, NULL,	count,	   trial->peer,
					      tag, choices & 1, operation, 0 };
	const struct fi_rma_iov remote = { (uintptr_t)trial->mock->memory->region, len,
					   mock_key(trial->mock) };
	const struct fi_msg_rma rma = { iov, NULL, count, trial->peer, &remote, 1, operation, 0 };

	switch (call) {
	case RECV:
	case RECV_MANY:
		operation->many = call == RECV_MANY;
		return fi_recvmsg(trial->ep, &plain, operation->many ? FI_MULTI_RECV : 0);
	case RECV_TAGGED:
		return fi_trecvmsg(trial->ep, &tagged, 0);
	case SEND:
		return fi_sendmsg(trial->ep, &plain, flags);
	case SEND_TAGGED:
		return fi_tsendmsg(trial->ep, &tagged, flags);
	case WRITE:
		return fi_writemsg(trial->ep, &rma, flags);
	case READ:
		return fi_readmsg(trial->ep, &rma, flags);
	case FETCH_ADD:
		return fi_fetch_atomic(trial->ep, buf, len / WORD, NULL, buf, NULL, trial->peer,
				       remote.addr, remote.key, FI_UINT64, FI_SUM, operation);
	case PEEK:
		return fi_trecvmsg(trial->ep, &tagged,
				   FI_PEEK | (choices & 2 ? FI_DISCARD : FI_CLAIM));
	default:
		operation->open = false;
		return fi_cancel(&trial->ep->fid, &trial->operations[choices % TRIAL_OPERATIONS]);
	}
}

void fuzz_call(struct trial *trial, uint8_t choice)
{
	uint8_t choices = take_byte(trial);
	enum call call = choice % CALLS;
	size_t len = lengths[choices / 4 % ARRAY_SIZE(lengths)];
	struct operation *operation;

	if (call == WRITE || call == READ)
		len = MIN(len, MOCK_BUFFER);
	operation = trial->ep ? trial_new_operation(trial, len) : NULL;
	if (operation && post(trial, call, operation, len, choices))
		operation->open = false;
}
