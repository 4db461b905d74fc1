/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each packet of version 2, byte for byte, as keel sends and accepts it. A recording is never
 * changed. A header reads: type, flags, 0, ack, arg, and any CQ data. keel's first two packets are
 * SETUP and RAILS, so the mock's acks start from 2.
 */
#include "../common/atomic.h"
#include "../common/fixture.h"
#include "recording.h"

#define TAG 0x0102030405060708
#define TAG_BYTES " 0807060504030201 "
#define DATA 0x1112131415161718
#define DATA_BYTES " 1817161514131211 "
/* The region 0x010204, and the rkey 0x08102040. */
#define KEY 0x7f01020408102040
#define KEY_BYTES " 402010080402017f "

/* The device has a second port, with the address 127.42.2.1. */
#define RAILS_BODY " 7f2a0201 00000000" ZERO "{keel_port:2}"

/* Each test is a process of its own, with one session. */
static struct node *node;
static struct mock *mock;
static struct hello hello; /* the mock's */
static uint32_t checked;   /* keel's packets that have been compared with a recording */

static void keel_sends(const char *recording)
{
	require_packet(mock, checked++, recording);
}

static void require_invalidated(uint32_t rkey)
{
	require_eq(mock->invalidated[(checked - 1) % MOCK_RECEIVES], rkey);
}

/* The mock sends no SETUP unless a test does, as nobody waits for it. */
static void open_session(uint8_t hello_flags)
{
	must(setenv("FI_KEEL_EAGER_SIZE", "16k", 1));
	node = node_open(&(struct config){ .type = FI_EP_RDM,
					   .caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT | FI_FENCE });
	mock = mock_open(name_of(&node->ep->fid), RDMA_PS_TCP);
	hello = hello_of(mock);
	hello.flags = hello_flags;
	require(mock_connect(mock, name_of(&node->ep->fid), frame('R', &hello, sizeof(hello))));
	node_learn(node, mock->name);
	let_name("keel", name_of(&node->ep->fid));
	let("region", (uintptr_t)mock->memory->region);
	let("rkey", mock->mr->rkey);
	require_setup(mock, 16 * KIB, 0);
	checked = 1;
	keel_sends("85 00 0000 00000000" ZERO RAILS_BODY);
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

/* keel has sent all that is recorded and no more, if its CLOSE comes next. */
static void close_session(uint32_t keels_ack)
{
	let("ack", keels_ack);
	release(&node->ep->fid);
	/* If its last packet was not signalled, this shows it that the packet has left. */
	if (((const struct header *)mock_packet(mock, checked))->type == PKT_ACK)
		keel_sends("81 02 0000 {ack:4}" ZERO);
	keel_sends("82 00 0000 {ack:4}" ZERO);
	mock_close(mock);
}

static struct buffer word_of(uint64_t word)
{
	return with_word(new_region(node, .len = sizeof(word)), word);
}

/* The first word of the mock's region, under a key that is made as the protocol says. */
static struct buffer mocks_word(void)
{
	uint64_t key = 0x010204ULL << 32 | mock->mr->rkey, check = 0;

	for (int shift = 0; shift < 56; shift += 8)
		check ^= key >> shift & 0xff;
	let("key", key | check << 56);
	return (struct buffer){ sizeof(key), .data = mock->memory->region,
				.addr = value_of("region"), .key = value_of("key") };
}

TEST(packet, eager_and_ack)
{
	struct completion done;
	struct buffer word;

	open_session(0);
	word = word_of(0x2122232425262728);
	start_send(node, .buf = word, .call = CALL_INJECT);
	keel_sends("01 00 0000 00000000" ZERO "2827262524232221");
	start_send(node, .buf = word, .call = CALL_INJECT, .tag = TAG);
	keel_sends("01 01 0000 00000000" TAG_BYTES "2827262524232221");

	start_recv(node, .buf = word, .tag = TAG);
	mock_sends("01 01 0000 04000000" TAG_BYTES "6869");
	done = await_success(node->rx_cq, word.data);
	require(done.tag == TAG && !(done.flags & FI_REMOTE_CQ_DATA));
	require_recorded("6869", word.data, done.len);

	start_recv(node, .buf = word, .tag = TAG);
	mock_sends("01 0b 0000 04000000" TAG_BYTES DATA_BYTES "6b65656c");
	done = await_success(node->rx_cq, word.data);
	require(done.tag == TAG && done.data == DATA && (done.flags & FI_REMOTE_CQ_DATA));
	require_recorded("6b65656c", word.data, done.len);
	keel_sends("81 00 0000 02000000" ZERO);

	start_send(node, .buf = slice(word, 0, 4), .tag = TAG, .data = DATA,
		   .flags = FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE);
	keel_sends("01 0b 0000 02000000" TAG_BYTES DATA_BYTES "6b65656c");
	require_quiet(node->tx_cq);
	mock_sends("81 00 0000 06000000" ZERO);
	await_sent(node, word);
	close_session(3);
}

TEST(packet, requests_for_an_ack)
{
	open_session(0);
	start_send(node, .context = node);
	keel_sends("01 00 0000 00000000" ZERO);
	await_success(node->tx_cq, node);
	start_send(node, .context = node, .flags = FI_FENCE);
	keel_sends("81 02 0000 00000000" ZERO);
	require_quiet(node->tx_cq);
	mock_sends("81 00 0000 04000000" ZERO);
	keel_sends("01 00 0000 01000000" ZERO);
	await_success(node->tx_cq, node);

	mock_sends("81 02 0000 05000000" ZERO);
	keel_sends("81 00 0000 02000000" ZERO);
	close_session(2);
}

/* The eager size is 0x2080, which is above the limit that holds until SETUP. */
TEST(packet, setup_to_keel)
{
	struct buffer out;

	open_session(0);
	out = new_buffer(node, .len = 0x2080, .seed = 1);
	let("start", (uintptr_t)out.data);
	start_send(node, .buf = out);
	keel_sends("02 10 0000 00000000" ZERO
		   "{id:8} 8020000000000000 {start:8} 80200000 {first_rkey:4}");
	mock_sends("0c 00 0000 03000000" ZERO
		   "80200000 00 {ldbl_size:1} {ldbl_digits:1} 00" ZERO ZERO);
	mock_sends("05 00 0000 03000000 {id:8}");
	await_sent(node, out);

	start_send(node, .buf = out);
	require_recorded("01 00 0000 02000000" ZERO, mock_packet(mock, checked),
			 sizeof(struct header));
	require_eq(mock->lengths[checked++], sizeof(struct header) + out.len);
	await_sent(node, out);
	close_session(2);
}

TEST(packet, rendezvous_from_keel)
{
	struct buffer out;

	open_session(0);
	out = new_buffer(node, .len = 0x3000, .seed = 1);
	let("start", (uintptr_t)out.data);
	let("rest", (uintptr_t)out.data + 0x1000);
	start_send(node, .buf = out, .tag = TAG);
	keel_sends("02 11 0000 00000000" TAG_BYTES
		   "{id:8} 0030000000000000 {start:8} 00300000 {first_rkey:4}");
	mock_sends("03 00 0000 03000000 {id:8} a1a2a3a4a5a6a7a8 0010000000000000" ZERO
		   "00200000 00000000");
	keel_sends("04 10 0000 01000000 a1a2a3a4a5a6a7a8" ZERO
		   "0010000000000000 {rest:8} 00200000 {next_rkey:4}");
	mock_sends("05 00 0000 04000000 {id:8}");
	await_sent(node, out);

	start_send(node, .buf = out, .data = DATA, .flags = FI_REMOTE_CQ_DATA);
	keel_sends("02 18 0000 02000000" ZERO DATA_BYTES
		   "{second_id:8} 0030000000000000 {start:8} 00300000 {second_rkey:4}");
	mock_sends("05 04 0000 05000000 {second_id:8}");
	await_error(node->tx_cq, out.data, FI_EREMOTEIO);
	close_session(3);
}

TEST(packet, rendezvous_to_keel)
{
	struct buffer in, region;
	struct completion done;

	open_session(0);
	in = new_buffer(node, .len = 0x3000);
	region = fill((struct buffer){ 0x2000, .data = mock->memory->region }, 1);
	start_recv(node, .buf = in, .tag = TAG);
	mock_sends("02 09 0000 02000000" TAG_BYTES DATA_BYTES
		   "a1a2a3a4a5a6a7a8 0030000000000000 {region:8} 00100000 {rkey:4}");
	keel_sends("03 00 0000 01000000 a1a2a3a4a5a6a7a8 {id:8} 0010000000000000" ZERO
		   "00200000 00000000");
	require_invalidated(0);
	mock_sends("04 00 0000 03000000 {id:8}" ZERO
		   "0010000000000000 {region:8} 00200000 {rkey:4}");
	keel_sends("05 00 0000 02000000 a1a2a3a4a5a6a7a8");
	done = await_success(node->rx_cq, in.data);
	require(done.len == in.len && done.data == DATA && (done.flags & FI_REMOTE_CQ_DATA));
	must(memcmp(in.data, region.data, 0x1000));
	must(memcmp(in.data + 0x1000, region.data, region.len));
	close_session(2);
}

TEST(packet, windows_to_keel)
{
	struct buffer in;

	open_session(0);
	in = new_buffer(node, .len = 0x3000);
	start_recv(node, .buf = in);
	let("window", mock_bind_window(mock));
	mock_sends("02 10 0000 02000000" ZERO
		   "a1a2a3a4a5a6a7a8 0030000000000000 {region:8} 00100000 {window:4}");
	keel_sends("03 00 0000 01000000 a1a2a3a4a5a6a7a8 {id:8} 0010000000000000" ZERO
		   "00200000 00000000");
	require_invalidated(value_of("window"));
	let("window", mock_bind_window(mock));
	mock_sends("04 10 0000 03000000 {id:8}" ZERO
		   "0010000000000000 {region:8} 00200000 {window:4}");
	keel_sends("05 00 0000 02000000 a1a2a3a4a5a6a7a8");
	require_invalidated(value_of("window"));
	await_success(node->rx_cq, in.data);
	close_session(2);
}

TEST(packet, seg_data_from_keel)
{
	struct buffer out;

	open_session(0);
	out = new_buffer(node, .len = 0x3000);
	with_word(slice(out, 0x1000, sizeof(uint64_t)), DATA);
	start_send(node, .buf = out);
	keel_sends("02 10 0000 00000000" ZERO
		   "{id:8} 0030000000000000 {start:8} 00300000 {first_rkey:4}");
	mock_sends("03 10 0000 03000000 {id:8} a1a2a3a4a5a6a7a8 0010000000000000" ZERO
		   "05000000 00000000");
	keel_sends("0d 00 0000 01000000 a1a2a3a4a5a6a7a8 1817161514");
	mock_sends("05 14 0000 04000000 {id:8}");
	await_error(node->tx_cq, out.data, FI_ECONNRESET);
	close_session(2);
}

TEST(packet, seg_data_to_keel)
{
	struct buffer in;

	open_session(0);
	in = word_of(0);
	start_recv(node, .buf = in);
	mock_sends("02 00 0000 02000000" ZERO "a1a2a3a4a5a6a7a8 0800000000000000" ZERO ZERO);
	keel_sends("03 00 0000 01000000 a1a2a3a4a5a6a7a8 {id:8}" ZERO ZERO "08000000 00000000");
	mock_sends("0d 00 0000 03000000 {id:8} 181716");
	mock_sends("0d 00 0000 03000000 {id:8} 1514131211");
	keel_sends("05 00 0000 03000000 a1a2a3a4a5a6a7a8");
	require_eq(await_success(node->rx_cq, in.data).len, in.len);
	require_eq(word_in(in), DATA);
	close_session(3);
}

TEST(packet, fin_from_a_closing_keel)
{
	open_session(0);
	mock_sends("02 02 0000 02000000" ZERO "a1a2a3a4a5a6a7a8 0030020000000000" ZERO ZERO);
	keel_sends("81 00 0000 01000000" ZERO);
	release(&node->ep->fid);
	keel_sends("05 14 0000 01000000 a1a2a3a4a5a6a7a8");
	keel_sends("82 00 0000 01000000" ZERO);
	mock_close(mock);
}

TEST(packet, the_scratch_bytes_of_both_sides_can_be_read)
{
	struct buffer word;

	open_session(0);
	must(mock_access(mock, IBV_WR_RDMA_READ, value_of("scratch"), 1, value_of("scratch_rkey")));
	word = word_of(TAG);
	start_write(node, .buf = word, .remote = mocks_word(), .flags = FI_DELIVERY_COMPLETE);
	keel_sends("81 02 0000 00000000" ZERO);
	require_quiet(node->tx_cq);
	mock_sends("0c 02 0000 03000000" ZERO "00200000 00 {ldbl_size:1} {ldbl_digits:1} 00 "
		   "{region:8} {rkey:4} 00000000");
	keel_sends("81 00 0000 01000000" ZERO);
	await_sent(node, word);

	start_write(node, .buf = word, .remote = mocks_word(), .flags = FI_DELIVERY_COMPLETE);
	await_sent(node, word);
	close_session(1);
}

/* The write is not acknowledged, and the mock's new hello says that it could not count the PSNs. */
static void put_write_in_doubt(struct buffer word, uint32_t ack)
{
	struct hello response;

	must(ibv_modify_qp(mock->id->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			   IBV_QP_STATE));
	start_write(node, .buf = word, .remote = mocks_word());
	memcpy(&response, mock->peer_data.bytes + FRAME_SIZE, sizeof(response));
	hello.your_session = response.session;
	hello.epoch += 0x100;
	hello.ack = ack;
	hello.uncounted++;
	require(mock_connect(mock, name_of(&node->ep->fid), frame('R', &hello, sizeof(hello))));
}

TEST(packet, access_from_keel)
{
	struct buffer word;

	open_session(0);
	word = word_of(TAG);
	put_write_in_doubt(word, 2);
	require_setup(mock, 16 * KIB, 0);
	checked = 1;
	keel_sends("0e 00 0000 00000000 {id:8} {region:8} 0800000000000000 {key:8}");
	mock_sends("0f 00 0000 04000000 {id:8}");
	await_error(node->tx_cq, word.data, FI_EINTR);

	put_write_in_doubt(word, 4);
	require_setup(mock, 16 * KIB, 1);
	checked = 1;
	keel_sends("0e 00 0000 01000000 {second_id:8} {region:8} 0800000000000000 {key:8}");
	mock_sends("0f 04 0000 06000000 {second_id:8}");
	await_error(node->tx_cq, word.data, FI_EACCES);
	close_session(2);
}

TEST(packet, access_to_keel)
{
	struct buffer word;

	open_session(0);
	word = word_of(DATA);
	let("address", word.addr);
	let("key", word.key);
	mock_sends("0e 00 0000 02000000" TAG_BYTES "{address:8} 0800000000000000 {key:8}");
	keel_sends("0f 00 0000 01000000" TAG_BYTES);
	mock_sends("0e 00 0000 03000000" TAG_BYTES "{address:8} 0800000000000000 {key:8} "
		   "{address:8} 0000010000000000 {key:8}");
	keel_sends("0f 04 0000 02000000" TAG_BYTES);
	close_session(2);
}

TEST(packet, quiesce_to_keel)
{
	open_session(0);
	mock_sends("87 00 0000 02000000" ZERO);
	keel_sends("87 00 0000 01000000" ZERO);
	close_session(1);
}

TEST(packet, write_done_and_read_done_from_keel)
{
	struct buffer word;

	open_session(HELLO_COUNTS_RMA);
	word = word_of(TAG);
	start_write(node, .buf = word, .remote = mocks_word(), .data = DATA,
		    .flags = FI_REMOTE_CQ_DATA);
	keel_sends("06 08 0000 00000000 0800000000000000" DATA_BYTES "{key:8}");
	await_sent(node, word);
	require_recorded(TAG_BYTES, mock->memory->region, word.len);
	start_write(node, .buf = word, .remote = mocks_word());
	keel_sends("06 00 0000 00000000 0800000000000000 {key:8}");
	await_sent(node, word);
	start_read(node, .buf = word, .remote = mocks_word());
	keel_sends("07 00 0000 00000000" ZERO "{key:8}");
	await_sent(node, word);
	close_session(0);
}

TEST(packet, write_done_and_read_done_to_keel)
{
	struct completion done;

	open_session(0);
	let("key", word_of(0).key);
	mock_sends("06 08 0000 02000000 0800000000000000" DATA_BYTES "{key:8}");
	done = await_success(node->rx_cq, NULL);
	require(done.len == 8 && done.data == DATA && (done.flags & FI_REMOTE_WRITE));
	mock_sends("06 00 0000 02000000 0800000000000000 {key:8}");
	mock_sends("07 00 0000 02000000" ZERO "{key:8}");
	poll_until(mock, fi_cntr_read(node->remote_reads) == 1);
	require_eq(fi_cntr_read(node->remote_writes), 2);
	close_session(3);
}

TEST(packet, atomics_from_keel)
{
	struct buffer remote, word;

	open_session(0);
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
	keel_sends("08 00 0000 00000000 {id:8} 02 07 0c 01 00000000" TAG_BYTES
		   "0100000000000000" KEY_BYTES DATA_BYTES "0300000000000000");
	mock_sends("09 00 0000 03000000 {id:8}" TAG_BYTES);
	await_sent(node, word);
	require_eq(word_in(word), TAG);

	op_post(op_add, node, &(struct op){ .buf = word, .remote = remote });
	keel_sends("08 00 0000 01000000 {second_id:8} 00 07 02 01 00000000" TAG_BYTES
		   "0100000000000000" KEY_BYTES TAG_BYTES);
	mock_sends("09 04 0000 04000000 {second_id:8}");
	await_error(node->tx_cq, word.data, FI_EACCES);

	op_post(op_add, node, &(struct op){ .buf = word, .remote = remote });
	keel_sends("08 00 0000 02000000 {third_id:8} 00 07 02 01 00000000" TAG_BYTES
		   "0100000000000000" KEY_BYTES TAG_BYTES);
	mock_sends("09 14 0000 05000000 {third_id:8}");
	await_error(node->tx_cq, word.data, FI_EOPNOTSUPP);
	close_session(3);
}

TEST(packet, atomics_to_keel)
{
	struct buffer word;

	open_session(0);
	word = word_of(DATA);
	let("address", word.addr);
	let("key", word.key);
	mock_sends("08 00 0000 02000000" TAG_BYTES "01 07 02 01 00000000 "
		   "{address:8} 0100000000000000 {key:8} 0500000000000000");
	keel_sends("09 00 0000 01000000" TAG_BYTES DATA_BYTES);
	mock_sends("08 00 0000 03000000" TAG_BYTES "01 07 02 01 00000000 "
		   "{address:8} 0100000000000000" KEY_BYTES "0500000000000000");
	keel_sends("09 04 0000 02000000" TAG_BYTES);
	require_eq(word_in(word), DATA + 5);

	mock_sends("08 08 0000 04000000" TAG_BYTES DATA_BYTES "00 07 02 01 00000000 "
		   "{address:8} 0100000000000000 {key:8} 0200000000000000");
	keel_sends("09 00 0000 03000000" TAG_BYTES);
	require_eq(await_success(node->rx_cq, NULL).data, DATA);
	require_eq(word_in(word), DATA + 7);
	close_session(3);
}

TEST(packet, rails_and_rkeys)
{
	struct buffer word;

	open_session(HELLO_ON_SPARE_PORT | HELLO_ON_SPARE_ADAPTER);
	mock_sends("85 00 0000 02000000" ZERO RAILS_BODY);

	word = word_of(TAG);
	start_write(
		node, .buf = word,
		.remote = { word.len, .data = word.data, .addr = value_of("region"), .key = KEY });
	keel_sends("0a 00 0000 {rails_acked:4}" KEY_BYTES);
	mock_sends("0b 00 0000 03000000" KEY_BYTES
		   "{rkey:4} 0000 0300 {region:8} {region:8} 0800000000000000 01000000 00000000");
	await_sent(node, word);
	require_recorded(TAG_BYTES, mock->memory->region, word.len);

	let("key", word.key);
	let("word", word.addr);
	mock_sends("0a 00 0000 03000000 {key:8}");
	keel_sends(
		"0b 00 0000 03000000 {key:8} {translated:4} 0000 0300 {word:8} {word:8} {span:8} "
		"{serial:4} 00000000");
	mock_sends("0a 00 0000 04000000" KEY_BYTES);
	keel_sends("0b 00 0000 04000000" KEY_BYTES "00000000 0100 0000" ZERO ZERO ZERO ZERO);

	release(&word.mr->fid);
	keel_sends("10 00 0000 04000000 {key:8}");
	mock_sends("10 00 0000 05000000" KEY_BYTES);
	require_quiet(node->tx_cq);
	start_write(node, .buf = word, .remote = { word.len, .data = word.data, .key = KEY });
	keel_sends("0a 00 0000 {invalidated:4}" KEY_BYTES);
	mock_sends("0b 00 0000 06000000" KEY_BYTES "00000000 0100 0000" ZERO ZERO ZERO ZERO);
	require(next_completion(node->tx_cq).err);
	close_session(6);
}

TEST(packet, pause_and_resume_from_keel)
{
	const size_t messages = 64 * KIB / INJECT_LIMIT;
	struct buffer in;

	must(setenv("FI_KEEL_UNEXPECTED_LIMIT", "64k", 1));
	open_session(0);
	in = new_buffer(node, .len = INJECT_LIMIT);
	for (size_t i = 0; i < messages; i++)
		mock_sends_with_zeros("01 00 0000 02000000" ZERO, in.len);
	keel_sends("83 00 0000 08000000" ZERO);
	/* PAUSE comes again when 16 KiB have been received, and RESUME below 48 KiB. */
	for (size_t i = 0; i < messages; i++) {
		start_recv(node, .buf = in);
		await_success(node->rx_cq, in.data);
		if (i == 1)
			keel_sends("83 00 0000 08000000" ZERO);
		if (i == 2)
			keel_sends("84 00 0000 08000000" ZERO);
	}
	close_session(messages);
}

TEST(packet, pause_to_keel)
{
	struct buffer out;

	open_session(0);
	out = new_buffer(node, .len = 33);
	mock_sends("83 02 0000 02000000" ZERO);
	keel_sends("81 00 0000 01000000" ZERO);
	start_send(node, .buf = slice(out, 0, 32));
	keel_sends("01 00 0000 01000000" ZERO ZERO ZERO ZERO ZERO);
	await_sent(node, out);

	start_send(node, .buf = out, .tag = TAG);
	keel_sends("02 01 0000 01000000" TAG_BYTES "{id:8} 2100000000000000" ZERO ZERO);
	mock_sends("03 00 0000 05000000 {id:8} a1a2a3a4a5a6a7a8" ZERO ZERO "21000000 00000000");
	keel_sends("0d 00 0000 02000000 a1a2a3a4a5a6a7a8" ZERO ZERO ZERO ZERO "00");
	require_quiet(node->tx_cq);
	mock_sends("05 00 0000 06000000 {id:8}");
	await_sent(node, out);

	mock_sends("84 02 0000 06000000" ZERO);
	keel_sends("81 00 0000 04000000" ZERO);
	start_send(node, .buf = out);
	keel_sends("01 00 0000 04000000" ZERO ZERO ZERO ZERO ZERO "00");
	await_sent(node, out);
	close_session(4);
}

TEST(packet, stop_and_resume_to_keel)
{
	open_session(0);
	mock_sends("86 02 0000 02000000" ZERO);
	keel_sends("81 00 0000 01000000" ZERO);
	start_send(node, .context = node);
	require_quiet(node->tx_cq);
	mock_sends("84 00 0000 03000000" ZERO);
	keel_sends("01 00 0000 02000000" ZERO);
	await_success(node->tx_cq, node);
	close_session(2);
}

TEST(packet, close_to_keel)
{
	struct buffer out;
	uint8_t packet[sizeof(struct header)];

	open_session(0);
	out = new_buffer(node, .len = RENDEZVOUS_LEN);
	start_send(node, .buf = out);
	await_packet(mock, PKT_RTS);
	mock_send(mock, packet, play("82 00 0000 03000000" ZERO, packet, sizeof(packet)));
	await_error(node->tx_cq, out.data, FI_ECONNRESET);
	mock_close(mock);
}
