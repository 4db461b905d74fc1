/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages that break the protocol, from a peer whose handshake was good. */
#include <rdma/fi_atomic.h>

#include "../common/atomic.h"
#include "scene.h"

#define WORD sizeof(uint64_t)
#define TAG 0x7a6
#define NO_SUCH_ID 0xbad
#define SUM_OF(segments) ATOMIC_HEAD(FORM_PLAIN, FI_UINT64, FI_SUM, segments)
#define BROKE "the peer broke keel's protocol"

/* What the id in a message names, of the work that keel has under way with the mock. */
enum subject {
	NOTHING,
	ITS_SEND,
	ITS_RECEIVE,
	ITS_ATOMIC
};

static const struct malformed {
	const char *name;
	enum wire_op op;
	int len; /* of the body */
	enum subject subject;
	uint64_t body[RENDEZVOUS_WORDS];
} malformed[] = {
	{ "no bytes", OP_EAGER, .len = -(int)sizeof(struct header) },
	{ "a short header", OP_EAGER, .len = -1 },
	{ "operation 0", 0, .len = RENDEZVOUS_SIZE },
	{ "an unknown operation", OP_UNKNOWN, .len = 0 },
	{ "a short ANNOUNCE", OP_ANNOUNCE, .len = RENDEZVOUS_SIZE - 1 },
	{ "a negative length", OP_ANNOUNCE, RENDEZVOUS_SIZE, .body[POSITION] = UINT64_MAX },
	{ "a REQUEST for nothing", OP_REQUEST, RENDEZVOUS_SIZE, .body = { NO_SUCH_ID } },
	{ "a REQUEST past the end",
	  OP_REQUEST,
	  RENDEZVOUS_SIZE,
	  ITS_SEND,
	  { [POSITION] = RENDEZVOUS_LEN } },
	{ "a WINDOW for nothing", OP_WINDOW, RENDEZVOUS_SIZE, .body[RECEIVERS_ID] = NO_SUCH_ID },
	{ "a WINDOW at the wrong place",
	  OP_WINDOW,
	  RENDEZVOUS_SIZE,
	  ITS_RECEIVE,
	  { [POSITION] = 1 } },
	{ "a DONE for nothing", OP_DONE, RENDEZVOUS_SIZE, .body = { NO_SUCH_ID } },
	{ "a long DONE", OP_DONE, RENDEZVOUS_SIZE + 1, .subject = ITS_SEND },
	{ "half a key", OP_WRITTEN, .len = WORD / 2 },
	{ "five keys", OP_WAS_READ, .len = 5 * WORD },
	{ "an ACK with a body", OP_ACK, .len = 1 },
	{ "a GOODBYE with a body", OP_GOODBYE, .len = 1 },
	{ "an empty ATOMIC", OP_ATOMIC, .len = 0 },
	{ "an unknown type", OP_ATOMIC, WORD, .body = { ATOMIC_HEAD(0, 0xff, FI_SUM, 0) } },
	{ "an unknown form", OP_ATOMIC, WORD,
	  .body = { ATOMIC_HEAD(FORMS, FI_UINT64, FI_SUM, 0) } },
	{ "five segments", OP_ATOMIC, 16 * WORD, .body = { SUM_OF(5) } },
	{ "no operand", OP_ATOMIC, 4 * WORD, .body = { SUM_OF(1), 0, 1 } },
	{ "a count that overflows", OP_ATOMIC, 4 * WORD, .body = { SUM_OF(1), 0, 1ULL << 61 } },
	{ "a RESULT for nothing", OP_RESULT, .len = WORD },
	{ "a long RESULT", OP_RESULT, 2 * WORD, .subject = ITS_ATOMIC },
	{ "half a name", OP_RAILS, .len = sizeof(struct wire_name) / 2 },
	{ "an ASK_KEY with a body", OP_ASK_KEY, .len = 1 },
	{ "a KEY that was not asked for", OP_KEY, .len = 0 },
	{ "a HOLD with a body", OP_HOLD, .len = 1 },
};

struct work {
	struct node *node;
	struct buffer out, in, word;
	uint64_t ids[ITS_ATOMIC + 1];
};

static struct packet message;

static void say(struct mock *mock, struct header header, const uint64_t *body, int len)
{
	message.header = header;
	memcpy(message.body, body, RENDEZVOUS_SIZE);
	mock_send(mock, &message, sizeof(header) + len);
}

static const struct packet *await_packet(struct mock *mock, enum wire_op op)
{
	for (uint32_t i = 0;; i++) {
		const struct packet *heard = mock_packet(mock, i);

		if (heard->header.op == op)
			return heard;
	}
}

/* A send, a receive and an atomic, which all wait for the mock. */
static struct work start_work(struct scene *scene)
{
	struct node *node = scene_admit_mock(scene);
	struct work work = { node, new_buffer(node, .len = RENDEZVOUS_LEN, .seed = 1),
			     new_buffer(node, .len = RENDEZVOUS_LEN),
			     .word = new_buffer(node, .len = WORD, .seed = 2) };

	say(scene->mock, (struct header){ OP_ANNOUNCE, HEADER_TAGGED, .tag = TAG },
	    (uint64_t[RENDEZVOUS_WORDS]){ [POSITION] = RENDEZVOUS_LEN }, RENDEZVOUS_SIZE);
	start_recv(node, .buf = work.in, .tag = TAG);
	start_send(node, .buf = work.out);
	op_post(op_fetch_add, node, &(struct op){ .buf = work.word, .remote = work.word });
	work.ids[NOTHING] = NO_SUCH_ID;
	work.ids[ITS_SEND] = await_packet(scene->mock, OP_ANNOUNCE)->body[SENDERS_ID];
	work.ids[ITS_RECEIVE] = await_packet(scene->mock, OP_REQUEST)->body[RECEIVERS_ID];
	work.ids[ITS_ATOMIC] = await_packet(scene->mock, OP_ATOMIC)->header.tag;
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
		struct malformed bad = malformed[i];
		struct work work;
		int logged;

		in_case("%s", bad.name);
		work = start_work(scene);
		logged = log_count(BROKE);
		if (bad.subject == ITS_SEND || bad.subject == ITS_RECEIVE)
			bad.body[bad.subject == ITS_SEND ? SENDERS_ID : RECEIVERS_ID] =
				work.ids[bad.subject];
		say(scene->mock, (struct header){ bad.op, .tag = work.ids[bad.subject] }, bad.body,
		    bad.len);
		require_work_failed(scene, &work);
		require_eq(log_count(BROKE), logged + 1);
	}
	scene_close(scene);
}

TEST(messages, a_malformed_one_ends_only_its_session_on_rdm)
{
	send_each_malformed('R');
}

TEST(messages, a_malformed_one_ends_only_its_connection_on_framed_msg)
{
	send_each_malformed('F');
}

/* Ids are the endpoint's, so a neighbour's is easy to hit. */
TEST(messages, a_peer_cannot_finish_the_send_to_another)
{
	struct scene *scene = scene_open('R');
	struct node *node = scene->healthy.b;
	struct buffer out = new_buffer(node, .len = RENDEZVOUS_LEN, .seed = 3);
	struct buffer in = new_buffer(scene->healthy.a, .len = RENDEZVOUS_LEN);
	struct work work;

	start_send(node, .buf = out);
	work = start_work(scene);
	say(scene->mock, (struct header){ .op = OP_DONE },
	    (uint64_t[RENDEZVOUS_WORDS]){ MIN(work.ids[ITS_SEND], work.ids[ITS_RECEIVE]) - 1 },
	    RENDEZVOUS_SIZE);
	require_work_failed(scene, &work);
	start_recv(scene->healthy.a, .buf = in);
	await_received(scene->healthy.a, in, out);
	await_sent(node, out);
	scene_close(scene);
}

/* The adapter fails it, in a buffer that on RDM all peers share. */
TEST(messages, one_that_overflows_its_buffer_ends_only_its_connection)
{
	for (const char *service = "RF"; *service; service++) {
		struct scene *scene = scene_open(*service);

		in_case("service %c", *service);
		scene_admit_mock(scene);
		say(scene->mock, (struct header){ .op = OP_EAGER },
		    (uint64_t[RENDEZVOUS_WORDS]){ 0 }, sizeof(message.body));
		mock_await_end(scene->mock);
		scene_close(scene);
	}
}
