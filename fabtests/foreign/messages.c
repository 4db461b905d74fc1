/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets that break or extend the protocol, from a peer whose handshake was valid. */
#include <rdma/fi_atomic.h>
#include <stdlib.h>

#include "../common/access.h"
#include "scene.h"

#define ASKED_LEN KIB /* of the message that keel waits for */
#define TAG 0x7a6
#define NO_SUCH_ID 0xbad
#define SUM_OF(segments) ATOMIC_HEAD(FORM_PLAIN, FI_UINT64, FI_SUM, segments)
#define BROKE "the peer broke keel's protocol"

/* Which of keel's unfinished operations a packet's `arg` names. */
enum subject {
	NOTHING,
	ITS_SEND,
	ITS_RECEIVE,
	ITS_ATOMIC
};

static const struct malformed {
	const char *name;
	enum packet_type type;
	int len; /* of all that follows the 16 bytes of header */
	enum subject subject;
	uint8_t flags;
	uint64_t body[RNDV_WORDS];
} malformed[] = {
	{ "no bytes", PKT_EAGER, .len = -(int)sizeof(struct header) },
	{ "a short header", PKT_EAGER, .len = -1 },
	{ "DATA with no CQ data", PKT_EAGER, 0, .flags = HEADER_DATA },
	{ "DATA with short CQ data", PKT_EAGER, WORD - 1, .flags = HEADER_DATA },
	{ "type 0", 0, .len = RNDV_SIZE },
	{ "an unknown type", PKT_UNKNOWN, .len = 0 },
	{ "a short RTS", PKT_RTS, .len = RNDV_SIZE - 1 },
	{ "an RTS with no room for its DATA", PKT_RTS, RNDV_SIZE, .flags = HEADER_DATA },
	{ "a negative length", PKT_RTS, RNDV_SIZE, .body[RNDV_POSITION] = UINT64_MAX },
	{ "a SEG_REQ for nothing", PKT_SEG_REQ, RNDV_SIZE, .body[RNDV_LEN_AND_RKEY] = 1 },
	{ "a short SEG_REQ", PKT_SEG_REQ, RNDV_SIZE - 1, ITS_SEND, .body[RNDV_LEN_AND_RKEY] = 1 },
	{ "a SEG_REQ past the end", PKT_SEG_REQ, RNDV_SIZE, ITS_SEND,
	  .body = { [RNDV_POSITION] = RENDEZVOUS_LEN, [RNDV_LEN_AND_RKEY] = 1 } },
	{ "a SEG_REQ for no bytes", PKT_SEG_REQ, RNDV_SIZE, ITS_SEND, .flags = HEADER_COPY },
	{ "a SEG_REQ for a copy of too much", PKT_SEG_REQ, RNDV_SIZE, ITS_SEND, HEADER_COPY,
	  .body = { [RNDV_POSITION] = 1, [RNDV_LEN_AND_RKEY] = RENDEZVOUS_LEN } },
	{ "a SEG_REQ whose end overflows", PKT_SEG_REQ, RNDV_SIZE, ITS_SEND, HEADER_COPY,
	  .body = { [RNDV_POSITION] = UINT64_MAX, [RNDV_LEN_AND_RKEY] = 2 } },
	{ "a SEG_DATA for nothing", PKT_SEG_DATA, .len = 1 },
	{ "a SEG_DATA for a send", PKT_SEG_DATA, 1, .subject = ITS_SEND },
	{ "an empty SEG_DATA", PKT_SEG_DATA, 0, .subject = ITS_RECEIVE },
	{ "a SEG_DATA with more than was asked for", PKT_SEG_DATA, ASKED_LEN + 1, ITS_RECEIVE,
	  .body = { UINT64_MAX } },
	{ "an ACCESS_REQ with part of a segment", PKT_ACCESS_REQ, .len = 4 * WORD },
	{ "an ACCESS_REQ with five segments", PKT_ACCESS_REQ, .len = 15 * WORD },
	{ "an ACCESS_RSP for nothing", PKT_ACCESS_RSP, .len = 0 },
	{ "an ACCESS_RSP for a send", PKT_ACCESS_RSP, 0, .subject = ITS_SEND },
	{ "an ACCESS_RSP for an atomic", PKT_ACCESS_RSP, 0, .subject = ITS_ATOMIC },
	{ "a SEG_RSP for nothing", PKT_SEG_RSP, .len = RNDV_SIZE },
	{ "a SEG_RSP at the wrong offset", PKT_SEG_RSP, RNDV_SIZE, ITS_RECEIVE,
	  .body[RNDV_POSITION] = 1 },
	{ "a FIN for nothing", PKT_FIN, .len = 0 },
	{ "a FIN with a body", PKT_FIN, 1, .subject = ITS_SEND },
	{ "a WRITE_DONE with no key", PKT_WRITE_DONE, .len = 0 },
	{ "a WRITE_DONE with CQ data and no key", PKT_WRITE_DONE, WORD, .flags = HEADER_DATA },
	{ "half a key", PKT_WRITE_DONE, .len = WORD / 2 },
	{ "a READ_DONE with no key", PKT_READ_DONE, .len = 0 },
	{ "five keys", PKT_READ_DONE, .len = 5 * WORD },
	{ "an empty ATOMIC_REQ", PKT_ATOMIC_REQ, .len = 0 },
	{ "an unknown datatype", PKT_ATOMIC_REQ, WORD,
	  .body = { ATOMIC_HEAD(0, 0xff, FI_SUM, 0) } },
	{ "an unknown form", PKT_ATOMIC_REQ, WORD,
	  .body = { ATOMIC_HEAD(FORMS, FI_UINT64, FI_SUM, 0) } },
	{ "five segments", PKT_ATOMIC_REQ, 16 * WORD, .body = { SUM_OF(5) } },
	{ "no operand", PKT_ATOMIC_REQ, 4 * WORD, .body = { SUM_OF(1), 0, 1 } },
	{ "a count that overflows", PKT_ATOMIC_REQ, 4 * WORD,
	  .body = { SUM_OF(1), 0, 1ULL << 61 } },
	{ "an ATOMIC_RSP for nothing", PKT_ATOMIC_RSP, .len = WORD },
	{ "a long ATOMIC_RSP", PKT_ATOMIC_RSP, 2 * WORD, .subject = ITS_ATOMIC },
	{ "a refusing ATOMIC_RSP with a body", PKT_ATOMIC_RSP, WORD, ITS_ATOMIC,
	  .flags = HEADER_FAILED | HEADER_FORMAT },
	{ "an RKEY_REQ with a body", PKT_RKEY_REQ, .len = 1 },
	{ "an RKEY_RSP that was not asked for", PKT_RKEY_RSP, .len = 5 * WORD },
	{ "an RKEY_INV with a body", PKT_RKEY_INV, .len = 1 },
	{ "a short SETUP", PKT_SETUP, SETUP_SIZE - 1, .body = { SETUP_BODY(INJECT_LIMIT) } },
	{ "too small an eager size", PKT_SETUP, SETUP_SIZE,
	  .body = { SETUP_BODY(INJECT_LIMIT - 1) } },
	{ "type 0x80", PKT_LINK, .len = 0 },
	{ "an unknown type of the link", PKT_UNKNOWN_LINK, .len = 0 },
	{ "an ACK with a body", PKT_ACK, .len = 1 },
	{ "a CLOSE with a body", PKT_CLOSE, .len = 1 },
	{ "a PAUSE with a body", PKT_PAUSE, .len = 1 },
	{ "a RESUME with a body", PKT_RESUME, .len = 1 },
	{ "a STOP with a body", PKT_STOP, .len = 1 },
	{ "a STOP with DATA", PKT_STOP, WORD, .flags = HEADER_DATA },
	{ "a QUIESCE with a body", PKT_QUIESCE, .len = 1 },
	{ "a QUIESCE with DATA", PKT_QUIESCE, WORD, .flags = HEADER_DATA },
	{ "a PARK with a body", PKT_PARK, .len = 1 },
	{ "a PARK that answers no request", PKT_PARK, .flags = HEADER_FAILED },
	{ "half a name", PKT_RAILS, .len = sizeof(struct wire_name) / 2 },
	{ "an ACK with DATA", PKT_ACK, WORD, .flags = HEADER_DATA },
	{ "an ACK with only the flag DATA", PKT_ACK, 0, .flags = HEADER_DATA },
	{ "a RAILS with DATA", PKT_RAILS, WORD + sizeof(struct wire_name), .flags = HEADER_DATA },
};

struct work {
	struct node *node;
	struct buffer out, in, word;
	uint64_t ids[ITS_ATOMIC + 1];
};

static struct packet packet;

static void send_malformed(struct mock *mock, const struct malformed *bad, uint64_t arg)
{
	send_packet(mock, (struct header){ bad->type, bad->flags, .arg = arg }, bad->body,
		    bad->len);
}

/* A send, a receive and an atomic, which all wait for the mock. */
static struct work start_work(struct scene *scene)
{
	struct node *node = scene_admit_mock(scene);
	struct work work = { node, new_buffer(node, .len = RENDEZVOUS_LEN, .seed = 1),
			     new_buffer(node, .len = ASKED_LEN),
			     .word = new_buffer(node, .len = WORD, .seed = 2) };

	send_packet(scene->mock, (struct header){ PKT_RTS, HEADER_TAGGED, .arg = TAG },
		    (uint64_t[RNDV_WORDS]){ [RNDV_POSITION] = RENDEZVOUS_LEN }, RNDV_SIZE);
	start_recv(node, .buf = work.in, .tag = TAG);
	start_send(node, .buf = work.out);
	op_post(op_fetch_add, node, &(struct op){ .buf = work.word, .remote = work.word });
	work.ids[NOTHING] = NO_SUCH_ID;
	work.ids[ITS_SEND] = await_packet(scene->mock, PKT_RTS)->body[RNDV_ID];
	work.ids[ITS_RECEIVE] = await_packet(scene->mock, PKT_SEG_REQ)->body[RNDV_ID];
	work.ids[ITS_ATOMIC] = await_packet(scene->mock, PKT_ATOMIC_REQ)->header.arg;
	return work;
}

static void require_work_failed(struct scene *scene, struct work *work)
{
	int error = scene->listener ? FI_ECANCELED : FI_ECONNABORTED;

	mock_await_end(scene->mock);
	await_error(work->node->rx_cq, work->in.data, error);
	await_error(work->node->tx_cq, work->out.data, error);
	await_error(work->node->tx_cq, work->word.data, error);
	require(holds(work->in, 0) && holds(work->word, work->word.seed));
	if (scene->listener) {
		await_event(work->node->eq, FI_SHUTDOWN, &work->node->ep->fid);
		release(&work->node->ep->fid);
	}
	require_unharmed(scene);
}

static void send_each_malformed(char service)
{
	struct scene *scene;

	log_capture();
	scene = scene_open(service);
	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
		const struct malformed *bad = &malformed[i];
		struct work work;
		int logged;

		in_case("%s", bad->name);
		work = start_work(scene);
		logged = log_count(BROKE);
		send_malformed(scene->mock, bad, work.ids[bad->subject]);
		require_work_failed(scene, &work);
		require_eq(log_count(BROKE), logged + 1);
	}
	scene_close(scene);
}

TEST(packets, a_malformed_one_ends_only_its_session_on_rdm)
{
	send_each_malformed('R');
}

TEST(packets, a_malformed_one_ends_only_its_connection_on_framed_msg)
{
	send_each_malformed('F');
}

/* The table's packets come second in their session, and SETUP belongs first. */
static void send_each_malformed_setup_first(struct scene *scene)
{
	/* On RDM, the line that says that the peer has resumed repeats the cause. */
	const char *failed = scene->listener ? "failed: " BROKE : " s: " BROKE;

	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
		struct node *node;
		int logged;

		if (malformed[i].type != PKT_SETUP)
			continue;
		in_case("service %c, %s", scene->service, malformed[i].name);
		node = scene_admit_mock(scene);
		logged = log_count(failed);
		send_malformed(scene->mock, &malformed[i], 0);
		mock_await_end(scene->mock);
		poll_until(scene->mock, log_count(failed) == logged + 1);
		if (scene->listener) {
			await_event(node->eq, FI_SHUTDOWN, &node->ep->fid);
			release(&node->ep->fid);
		}
		require_unharmed(scene);
	}
}

TEST(packets, a_session_that_begins_with_a_malformed_setup_ends)
{
	log_capture();
	for (const char *service = "RF"; *service; service++) {
		struct scene *scene = scene_open(*service);

		send_each_malformed_setup_first(scene);
		scene_close(scene);
	}
}

/* Sends a message to the mock, which requires that type of packet, and lets the send complete. */
static void require_sent_as(struct node *node, struct mock *mock, size_t len, enum packet_type type)
{
	struct buffer out = new_buffer(node, .len = len, .seed = 1);
	struct header reply = { .type = PKT_ACK };
	const struct packet *sent;

	start_send(node, .buf = out);
	sent = await_packet(mock, type);
	if (type == PKT_RTS)
		reply = (struct header){ PKT_FIN, .arg = sent->body[RNDV_ID] };
	reply.ack = mock->received;
	send_packet(mock, reply, NULL, 0);
	await_sent(node, out);
}

TEST(packets, a_longer_setup_with_unknown_features_is_accepted_and_sets_the_eager_size)
{
	const size_t eager_size = INJECT_LIMIT + 128;

	must(setenv("FI_KEEL_EAGER_SIZE", "16k", 1));
	for (const char *service = "RF"; *service; service++) {
		struct scene *scene = scene_open(*service);
		struct node *node = scene_admit_mock(scene);

		in_case("service %c", *service);
		send_packet(scene->mock,
			    (struct header){ PKT_SETUP, HEADER_ACK_REQ, .arg = UINT64_MAX },
			    (uint64_t[RNDV_WORDS]){ SETUP_BODY(eager_size), 0, 0, UINT64_MAX },
			    SETUP_SIZE + WORD + 3);
		await_ack(scene->mock, 1);
		/* The setting promises more than INJECT_LIMIT only on RDM. */
		require_sent_as(node, scene->mock, *service == 'R' ? eager_size : INJECT_LIMIT,
				PKT_EAGER);
		require_sent_as(node, scene->mock, eager_size + 1, PKT_RTS);
		scene_close(scene);
	}
}

/* Its bounce buffers hold no more than it takes itself, whatever the setting. */
TEST(packets, framed_msg_keeps_its_own_eager_size_when_the_peers_is_larger)
{
	struct scene *scene;
	struct node *node;

	must(setenv("FI_KEEL_EAGER_SIZE", "16k", 1));
	scene = scene_open('F');
	node = scene_admit_mock(scene);
	send_packet(scene->mock, (struct header){ PKT_SETUP, .flags = HEADER_ACK_REQ },
		    (uint64_t[RNDV_WORDS]){ SETUP_BODY(16 * KIB) }, SETUP_SIZE);
	await_ack(scene->mock, 1);
	require_sent_as(node, scene->mock, 12 * KIB, PKT_RTS);
	scene_close(scene);
}

TEST(packets, an_ack_for_one_that_was_never_sent_completes_nothing_and_ends_the_session)
{
	log_capture();
	for (const char *service = "RF"; *service; service++) {
		struct scene *scene = scene_open(*service);
		struct node *node = scene_admit_mock(scene);
		struct buffer out = new_buffer(node, .len = TINY_LEN);
		int logged = log_count(BROKE);

		in_case("service %c", *service);
		/* On iWARP the side that connected has to send first. */
		send_packet(scene->mock, (struct header){ .type = PKT_ACK }, NULL, 0);
		start_send(node, .buf = out, .flags = FI_DELIVERY_COMPLETE);
		await_packet(scene->mock, PKT_EAGER);
		send_packet(scene->mock, (struct header){ PKT_ACK, .ack = 100 }, NULL, 0);
		await_error(node->tx_cq, out.data,
			    scene->listener ? FI_ECANCELED : FI_ECONNABORTED);
		mock_await_end(scene->mock);
		poll_until(scene->mock, log_count(BROKE) == logged + 1);
		scene_close(scene);
	}
}

/* An endpoint numbers the operations of all its peers together, so another peer's id is easy to
 * hit. */
TEST(packets, a_peer_cannot_finish_the_send_to_another)
{
	struct scene *scene = scene_open('R');
	struct node *node = scene->healthy.b;
	struct buffer out = new_buffer(node, .len = UNBUFFERED_LEN, .seed = 3);
	struct buffer in = new_buffer(scene->healthy.a, .len = UNBUFFERED_LEN);
	struct work work;

	start_send(node, .buf = out);
	work = start_work(scene);
	send_packet(scene->mock,
		    (struct header){ PKT_FIN,
				     .arg = MIN(work.ids[ITS_SEND], work.ids[ITS_RECEIVE]) - 1 },
		    NULL, 0);
	require_work_failed(scene, &work);
	start_recv(scene->healthy.a, .buf = in);
	await_received(scene->healthy.a, in, out);
	await_sent(node, out);
	scene_close(scene);
}

/* The adapter fails the receive, in a buffer that on RDM all peers share. */
TEST(packets, one_that_overflows_its_buffer_ends_only_its_connection)
{
	for (const char *service = "RF"; *service; service++) {
		struct scene *scene = scene_open(*service);

		in_case("service %c", *service);
		scene_admit_mock(scene);
		send_packet(scene->mock, (struct header){ .type = PKT_EAGER }, NULL,
			    sizeof(packet.body));
		mock_await_end(scene->mock);
		scene_close(scene);
	}
}

/* Returns the response. The operands are all 1, and keel takes them in as the type's own size. */
static const struct header *send_sum(struct mock *mock, struct buffer target, enum fi_datatype type,
				     size_t size)
{
	uint32_t first = mock->received;

	packet = (struct packet){ { .type = PKT_ATOMIC_REQ },
				  { ATOMIC_HEAD(FORM_FETCH, type, FI_SUM, 1), target.addr, 1,
				    target.key } };
	memset(&packet.body[4], 1, size);
	mock_send(mock, &packet, sizeof(struct header) + 4 * WORD + size);
	for (;; first++) {
		const struct header *response = mock_packet(mock, first);

		if (response->type == PKT_ATOMIC_RSP)
			return response;
	}
}

static void require_sum_refused(struct mock *mock, struct buffer target, enum fi_datatype type,
				size_t size)
{
	const struct header *response = send_sum(mock, fill(target, 1), type, size);

	require_eq(response->flags, HEADER_FAILED | HEADER_FORMAT);
	require_eq(mock->lengths[(mock->received - 1) % MOCK_RECEIVES], sizeof(*response));
	require(holds(target, 1));
}

static void require_sum_done(struct mock *mock, struct buffer target, enum fi_datatype type,
			     size_t size)
{
	require_eq(send_sum(mock, fill(target, 0), type, size)->flags & HEADER_FAILED, 0);
	require_eq(target.data[size - 1], 1);
}

static struct buffer admit_with_format(struct scene *scene, uint64_t format)
{
	struct node *node = scene_admit_mock(scene);

	send_packet(scene->mock, (struct header){ .type = PKT_SETUP },
		    (uint64_t[RNDV_WORDS]){ INJECT_LIMIT | format }, SETUP_SIZE);
	return new_region(node, .len = 8 * WORD);
}

TEST(packets, atomics_in_another_byte_order_are_refused_unless_on_single_bytes)
{
	for (const char *service = "RF"; *service; service++) {
		struct scene *scene = scene_open(*service);
		struct buffer target =
			admit_with_format(scene, FORMAT(1, sizeof(long double), LDBL_MANT_DIG));

		in_case("service %c", *service);
		require_sum_refused(scene->mock, target, FI_UINT16, sizeof(uint16_t));
		require_sum_refused(scene->mock, target, FI_UINT64, WORD);
		require_sum_refused(scene->mock, target, FI_DOUBLE, sizeof(double));
		require_sum_done(scene->mock, target, FI_UINT8, 1);
		scene_close(scene);
	}
}

TEST(packets, atomics_on_another_long_double_are_refused_and_other_types_work)
{
	/* i386's, and POWER's pair of doubles. */
	static const struct {
		size_t size, digits;
	} formats[] = { { 12, 64 }, { 16, 106 } };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(formats); i++) {
		const size_t size = formats[i / 2].size;
		struct scene *scene = scene_open("RF"[i % 2]);
		struct buffer target =
			admit_with_format(scene, FORMAT(0, size, formats[i / 2].digits));

		in_case("service %c, %zu bytes", scene->service, size);
		require_sum_refused(scene->mock, target, FI_LONG_DOUBLE, size);
		require_sum_refused(scene->mock, target, FI_LONG_DOUBLE_COMPLEX, 2 * size);
		require_sum_done(scene->mock, target, FI_UINT64, WORD);
		scene_close(scene);
	}
}
