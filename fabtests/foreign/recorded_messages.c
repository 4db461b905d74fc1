/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each message of version 1, byte for byte, as keel says it and as it takes it. Released keels
 * speak this, so a recording is never changed. A header reads: operation, flags, 0, count, tag,
 * data.
 */
#include "../common/atomic.h"
#include "../common/fixture.h"
#include "recording.h"

#define ZERO " 0000000000000000 "
#define TAG 0x0102030405060708
#define TAG_BYTES " 0807060504030201 "
#define DATA 0x1112131415161718
#define DATA_BYTES " 1817161514131211 "
/* The region 0x010204, and the rkey 0x08102040. */
#define KEY 0x7f01020408102040
#define KEY_BYTES " 402010080402017f "

/* Each test is a process of its own, with one conversation. */
static struct node *node;
static struct mock *mock;
static uint32_t heard;

static void meet(uint8_t flags)
{
	struct hello hello;

	node = node_open(
		&(struct config){ .type = FI_EP_RDM, .caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT });
	mock = mock_open(name_of(&node->ep->fid), RDMA_PS_TCP);
	hello = hello_of(mock);
	hello.flags = flags;
	require(mock_connect(mock, name_of(&node->ep->fid), frame('R', &hello, sizeof(hello))));
	node_learn(node, mock->name);
	let("window", (uintptr_t)mock->memory->region);
	let("rkey", mock->mr->rkey);
}

static void keel_sends(const char *recording)
{
	const void *message;

	in_case("waiting for %s", recording);
	message = mock_packet(mock, heard);
	require_recorded(recording, message, mock->lengths[heard++ % MOCK_RECEIVES]);
}

static void mock_sends_with_zeros(const char *recording, size_t zeros)
{
	uint8_t bytes[MOCK_BUFFER] = { 0 };

	in_case("after %s", recording);
	mock_send(mock, bytes, play(recording, bytes, sizeof(bytes) - zeros) + zeros);
	require(!mock->ended);
}

static void mock_sends(const char *recording)
{
	mock_sends_with_zeros(recording, 0);
}

/* Keel has said all that is recorded and no more, if its goodbye comes next. */
static void part(uint32_t keels_count)
{
	let("count", keels_count);
	release(&node->ep->fid);
	keel_sends("08 00 0000 {count:4}" ZERO ZERO);
	mock_close(mock);
}

static struct buffer word_of(uint64_t word)
{
	return with_word(new_region(node, .len = sizeof(word)), word);
}

/* The first word of the mock's window, under a key that is made as the protocol says. */
static struct buffer mocks_word(void)
{
	uint64_t key = 0x010204ULL << 32 | mock->mr->rkey, check = 0;

	for (int shift = 0; shift < 56; shift += 8)
		check ^= key >> shift & 0xff;
	let("key", key | check << 56);
	return (struct buffer){ sizeof(key), .data = mock->memory->region,
				.addr = value_of("window"), .key = value_of("key") };
}

TEST(message, eager_and_ack)
{
	struct completion done;
	struct buffer word;

	meet(0);
	word = word_of(0x2122232425262728);
	start_send(node, .buf = word, .call = CALL_INJECT);
	keel_sends("01 00 0000 00000000" ZERO ZERO "2827262524232221");

	start_recv(node, .buf = word, .tag = TAG);
	mock_sends("01 07 0000 01000000" TAG_BYTES DATA_BYTES "6b65656c");
	done = await_success(node->rx_cq, word.data);
	require(done.tag == TAG && done.data == DATA && (done.flags & FI_REMOTE_CQ_DATA));
	require_recorded("6b65656c", word.data, done.len);
	keel_sends("07 00 0000 01000000" ZERO ZERO);

	start_send(node, .buf = slice(word, 0, 4), .tag = TAG, .data = DATA,
		   .flags = FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE);
	keel_sends("01 07 0000 01000000" TAG_BYTES DATA_BYTES "6b65656c");
	require_quiet(node->tx_cq);
	mock_sends("07 00 0000 03000000" ZERO ZERO);
	await_sent(node, word);
	part(2);
}

TEST(message, rendezvous_from_keel)
{
	struct buffer out;

	meet(0);
	out = new_buffer(node, .len = 0x3000, .seed = 1);
	let("start", (uintptr_t)out.data);
	let("rest", (uintptr_t)out.data + 0x1000);
	start_send(node, .buf = out, .tag = TAG);
	keel_sends("02 01 0000 00000000" TAG_BYTES ZERO "{id:8}" ZERO
		   "0030000000000000 {start:8} 00300000 {first_rkey:4}" ZERO);
	mock_sends("03 00 0000 01000000" ZERO ZERO
		   "{id:8} a1a2a3a4a5a6a7a8 0010000000000000" ZERO ZERO ZERO);
	keel_sends("04 00 0000 01000000" ZERO ZERO
		   "{id:8} a1a2a3a4a5a6a7a8 0010000000000000 {rest:8} 00200000 {next_rkey:4}" ZERO);
	mock_sends("05 00 0000 02000000" ZERO ZERO "{id:8}" ZERO ZERO ZERO ZERO ZERO);
	await_sent(node, out);

	start_send(node, .buf = out);
	keel_sends("02 00 0000 02000000" ZERO ZERO "{second_id:8}" ZERO
		   "0030000000000000 {start:8} 00300000 {second_rkey:4}" ZERO);
	mock_sends("05 00 0000 03000000" ZERO ZERO "{second_id:8}" ZERO ZERO ZERO ZERO
		   "01000000 00000000");
	await_error(node->tx_cq, out.data, FI_EREMOTEIO);
	part(3);
}

TEST(message, rendezvous_to_keel)
{
	struct buffer in, window;

	meet(0);
	in = new_buffer(node, .len = 0x3000);
	window = fill((struct buffer){ 0x2000, .data = mock->memory->region }, 1);
	start_recv(node, .buf = in, .tag = TAG);
	mock_sends("02 01 0000 00000000" TAG_BYTES ZERO "a1a2a3a4a5a6a7a8" ZERO
		   "0030000000000000 {window:8} 00100000 {rkey:4}" ZERO);
	keel_sends("03 00 0000 01000000" ZERO ZERO
		   "a1a2a3a4a5a6a7a8 {id:8} 0010000000000000" ZERO ZERO ZERO);
	mock_sends("04 00 0000 01000000" ZERO ZERO
		   "a1a2a3a4a5a6a7a8 {id:8} 0010000000000000 {window:8} 00200000 {rkey:4}" ZERO);
	keel_sends("05 00 0000 02000000" ZERO ZERO "a1a2a3a4a5a6a7a8" ZERO ZERO ZERO ZERO ZERO);
	require_eq(await_success(node->rx_cq, in.data).len, in.len);
	must(memcmp(in.data, window.data, 0x1000));
	must(memcmp(in.data + 0x1000, window.data, window.len));
	part(2);
}

TEST(message, notices_of_rma_from_keel)
{
	struct buffer word;

	meet(HELLO_COUNTS_RMA);
	word = word_of(TAG);
	start_write(node, .buf = word, .remote = mocks_word(), .data = DATA,
		    .flags = FI_REMOTE_CQ_DATA);
	keel_sends("06 02 0000 00000000 0800000000000000" DATA_BYTES "{key:8}");
	await_sent(node, word);
	require_recorded(TAG_BYTES, mock->memory->region, word.len);
	start_read(node, .buf = word, .remote = mocks_word());
	keel_sends("09 00 0000 00000000" ZERO ZERO "{key:8}");
	await_sent(node, word);
	part(0);
}

TEST(message, notices_of_rma_to_keel)
{
	struct completion done;

	meet(0);
	let("key", word_of(0).key);
	mock_sends("06 02 0000 00000000 0800000000000000" DATA_BYTES "{key:8}");
	done = await_success(node->rx_cq, NULL);
	require(done.len == 8 && done.data == DATA && (done.flags & FI_REMOTE_WRITE));
	mock_sends("09 00 0000 00000000" ZERO ZERO "{key:8}");
	poll_until(mock, fi_cntr_read(node->remote_reads) == 1);
	require_eq(fi_cntr_read(node->remote_writes), 1);
	part(2);
}

TEST(message, atomics_from_keel)
{
	struct buffer remote, word;

	meet(0);
	word = word_of(DATA);
	remote = (struct buffer){ word.len, .data = word.data, .addr = TAG, .key = KEY };
	start_atomic(node, &(struct atomic){ .form = FORM_COMPARE,
					     .type = FI_UINT64,
					     .op = FI_CSWAP,
					     .size = word.len,
					     .operand = word,
					     .compare = word_of(3),
					     .result = word,
					     .remote = remote,
					     .context = word.data });
	keel_sends("0a 00 0000 00000000 {id:8}" ZERO "02 07 0c 01 00000000" TAG_BYTES
		   "0100000000000000" KEY_BYTES DATA_BYTES "0300000000000000");
	mock_sends("0b 00 0000 01000000 {id:8}" ZERO TAG_BYTES);
	await_sent(node, word);
	require_eq(word_in(word), TAG);

	op_post(op_add, node, &(struct op){ .buf = word, .remote = remote });
	keel_sends("0a 00 0000 01000000 {second_id:8}" ZERO "00 07 02 01 00000000" TAG_BYTES
		   "0100000000000000" KEY_BYTES TAG_BYTES);
	mock_sends("0b 00 0000 02000000 {second_id:8} 0100000000000000");
	await_error(node->tx_cq, word.data, FI_EACCES);
	part(2);
}

TEST(message, atomics_to_keel)
{
	struct buffer word;

	meet(0);
	word = word_of(DATA);
	let("address", word.addr);
	let("key", word.key);
	mock_sends("0a 00 0000 00000000" TAG_BYTES ZERO "01 07 02 01 00000000 "
		   "{address:8} 0100000000000000 {key:8} 0500000000000000");
	keel_sends("0b 00 0000 01000000" TAG_BYTES ZERO DATA_BYTES);
	mock_sends("0a 00 0000 01000000" TAG_BYTES ZERO "01 07 02 01 00000000 "
		   "{address:8} 0100000000000000" KEY_BYTES "0500000000000000");
	keel_sends("0b 00 0000 02000000" TAG_BYTES "0100000000000000");
	require_eq(word_in(word), DATA + 5);
	part(2);
}

/* The device has a second port, with the address 127.42.2.1. */
#define RAILS "0c 00 0000 00000000" ZERO ZERO "7f2a0201 00000000" ZERO "{keel_port:2}"

TEST(message, rails_and_keys)
{
	struct buffer word;

	meet(HELLO_KNOWS_PATHS | HELLO_ON_SPARE_ADAPTER);
	let_name("keel", name_of(&node->ep->fid));
	keel_sends(RAILS);
	mock_sends(RAILS);

	word = word_of(TAG);
	start_write(
		node, .buf = word,
		.remote = { word.len, .data = word.data, .addr = value_of("window"), .key = KEY });
	keel_sends("0d 00 0000 {rails_counted:4}" KEY_BYTES ZERO);
	mock_sends("0e 00 0000 02000000" KEY_BYTES "{rkey:4} 00000000");
	await_sent(node, word);
	require_recorded(TAG_BYTES, mock->memory->region, word.len);

	let("key", word.key);
	mock_sends("0d 00 0000 02000000 {key:8}" ZERO);
	keel_sends("0e 00 0000 03000000 {key:8} {translated:4} 00000000");
	mock_sends("0d 00 0000 03000000" KEY_BYTES ZERO);
	keel_sends("0e 00 0000 04000000" KEY_BYTES "00000000 01000000");
	part(4);
}

TEST(message, hold_from_keel)
{
	const size_t messages = 64 * KIB / INJECT_LIMIT;
	struct buffer in;

	must(setenv("FI_KEEL_UNEXPECTED_LIMIT", "64k", 1));
	meet(HELLO_OBEYS_HOLD);
	in = new_buffer(node, .len = INJECT_LIMIT);
	for (size_t i = 0; i < messages; i++)
		mock_sends_with_zeros("01 00 0000 00000000" ZERO ZERO, in.len);
	keel_sends("0f 00 0000 08000000 0100000000000000 0100000000000000");
	for (size_t i = 0; i < messages; i++)
		start_recv(node, .buf = in);
	await_successes(node->rx_cq, messages);
	keel_sends("0f 00 0000 08000000 0200000000000000" ZERO);
	part(messages);
}

TEST(message, hold_to_keel)
{
	meet(0);
	mock_sends("0f 04 0000 00000000 0100000000000000 0100000000000000");
	keel_sends("07 00 0000 01000000" ZERO ZERO);
	start_send(node, .context = node);
	require_quiet(node->tx_cq);
	mock_sends("0f 00 0000 01000000 0200000000000000" ZERO);
	keel_sends("01 00 0000 02000000" ZERO ZERO);
	await_success(node->tx_cq, node);
	part(2);
}

TEST(message, goodbye_to_keel)
{
	struct buffer out;
	uint8_t goodbye[sizeof(struct header)];

	meet(0);
	out = new_buffer(node, .len = RENDEZVOUS_LEN);
	start_send(node, .buf = out);
	mock_packet(mock, 0);
	mock_send(mock, goodbye, play("08 00 0000 01000000" ZERO ZERO, goodbye, sizeof(goodbye)));
	await_error(node->tx_cq, out.data, FI_ECONNRESET);
	mock_close(mock);
}
