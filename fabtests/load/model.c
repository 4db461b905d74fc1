/* SPDX-License-Identifier: BSD-2-Clause */
/* Random sends, receives, probes and cancels, against two lists searched from the front. */
#include "../common/atomic.h"
#include "../common/fixture.h"
#include "hub.h"
#include "numbered.h"

#define SENDERS 3
#define ANYONE (-1)
/* More receives than keel leaves out of its index of contexts. */
#define MOST 160
#define ROOM (EAGER_LIMIT + 1)
#define ROUNDS 6
#define PHASES 10
#define STEPS 150

/* How an MPI library fills a tag. */
struct layout {
	int communicator_shift;
	uint64_t protocol_bit, any_tag;
};

struct message {
	size_t number, len;
	uint64_t tag; /* 0 if it has none */
	int sender;
	bool has_data;
	void *claim; /* the context of the peek that has claimed it */
};

struct receive {
	uint64_t tag, ignore;
	int sender;
	struct buffer buf;
};

struct sender {
	struct pair pair;
	fi_addr_t addr;
	struct buffer source, word, remote_word;
	size_t outstanding;
};

struct model {
	struct sender senders[SENDERS];
	int sender_count;
	struct node *poster;
	struct message messages[MOST];
	struct receive receives[MOST];
	size_t message_count, receive_count, sent;
	struct buffer rooms[MOST + 1]; /* those from `receive_count` on are free */
	unsigned int state;
	uint64_t ignorable;
	const struct layout *layout; /* NULL for masks of any kind */
};

static size_t draw(struct model *model, size_t choices)
{
	return (rand_r(&model->state) >> 8) % choices;
}

/* Tags: few enough to match often, and differing in low, middle and high bits. */
static uint64_t draw_tag(struct model *model)
{
	const struct layout *layout = model->layout;
	uint64_t bits = draw(model, 10);

	if (layout && bits < 9)
		return (1 + draw(model, 3)) << layout->communicator_shift | bits % 3 |
		       (draw(model, 4) ? 0 : layout->protocol_bit);
	return bits >= 8 ? 0 : 0x100 | (bits & 1) | (bits & 2) << 31 | (bits & 4) << 61;
}

static struct receive draw_pattern(struct model *model)
{
	static const uint64_t masks[] = { 0, 0, 0, 1, 1ULL << 63, 0xffffffff00000000, 0xff, ~0ULL };
	struct receive receive = { .tag = draw_tag(model), .sender = ANYONE };

	if (receive.tag && model->layout && draw(model, 8))
		receive.ignore =
			model->layout->protocol_bit | (draw(model, 3) ? 0 : model->layout->any_tag);
	else if (receive.tag)
		receive.ignore = masks[draw(model, ARRAY_SIZE(masks))] & model->ignorable;
	if ((model->poster->info->caps & FI_DIRECTED_RECV) && draw(model, 2))
		receive.sender = (int)draw(model, SENDERS);
	return receive;
}

static bool fits(const struct receive *receive, const struct message *message)
{
	return !message->claim && !receive->tag == !message->tag &&
	       (receive->tag | receive->ignore) == (message->tag | receive->ignore) &&
	       (receive->sender == ANYONE || receive->sender == message->sender);
}

static struct message *first_message_for(struct model *model, const struct receive *receive)
{
	for (size_t i = 0; i < model->message_count; i++) {
		if (fits(receive, &model->messages[i]))
			return &model->messages[i];
	}
	return NULL;
}

static void remove_message(struct model *model, struct message *message)
{
	struct message *end = &model->messages[--model->message_count];

	memmove(message, message + 1, (end - message) * sizeof(*message));
}

static void remove_receive(struct model *model, size_t index)
{
	struct buffer room = model->rooms[index];

	for (model->receive_count--; index < model->receive_count; index++) {
		model->receives[index] = model->receives[index + 1];
		model->rooms[index] = model->rooms[index + 1];
	}
	model->rooms[index] = room;
}

/* Returns whether no send is outstanding. */
static bool drive_senders(struct model *model)
{
	size_t outstanding = 0;
	struct completion done;

	for (int i = 0; i < model->sender_count; i++) {
		struct sender *sender = &model->senders[i];

		while (poll_completion(sender->pair.a->tx_cq, &done)) {
			must(done.err);
			require(sender->outstanding--);
		}
		outstanding += sender->outstanding;
	}
	return !outstanding;
}

/* The receiver is driven by reads that take entries, because only those use the fast path. */
static struct completion await_answer(struct model *model, int sender, const void *context, int err)
{
	struct fid_cq *cq = model->senders[sender].pair.b->rx_cq;
	struct completion done;

	spin_until(poll_completion(cq, &done) || (drive_senders(model), false));
	require(done.context == context);
	require_eq(done.err, err);
	return done;
}

static void require_envelope(const struct completion *done, const struct message *message)
{
	require_flags(done->flags, FI_RECV | (message->tag ? FI_TAGGED : FI_MSG));
	require_eq(done->len + done->olen, message->len);
	require_eq(done->tag, message->tag);
	require_eq(!!(done->flags & FI_REMOTE_CQ_DATA), message->has_data);
	if (message->has_data)
		require_eq(done->data, message->number);
}

static void await_match(struct model *model, const struct message *message, struct buffer buf,
			const void *context)
{
	struct completion done = await_answer(model, message->sender, context,
					      message->len > buf.len ? FI_ETRUNC : 0);

	require_envelope(&done, message);
	require_numbered(buf, model->senders->source, message->number, MIN(message->len, buf.len));
}

/* The target runs an atomic in order, so this proves arrival without posting a receive. */
static void await_unmatched(struct sender *sender)
{
	struct completion done = { 0 };

	op_post(op_atomic_read, sender->pair.a,
		&(struct op){ .buf = sender->word, .remote = sender->remote_word });
	for (sender->outstanding++; done.context != sender->word.data; sender->outstanding--) {
		struct completion stray;

		spin_until((require(!poll_completion(sender->pair.b->rx_cq, &stray)),
			    poll_completion(sender->pair.a->tx_cq, &done)));
		must(done.err);
	}
}

static void send_one(struct model *model)
{
	static const enum call calls[] = { CALL_INJECT, CALL_PLAIN, CALL_DATA };
	struct message message = { .number = model->sent++ };
	enum call call = calls[draw(model, ARRAY_SIZE(calls))];
	struct sender *sender;

	message.len = mixed_len(draw(model, 70));
	message.tag = draw_tag(model);
	message.sender = (int)draw(model, model->sender_count);
	if (message.len > INJECT_LIMIT && call == CALL_INJECT)
		call = CALL_PLAIN;
	message.has_data = call_has_data(call);
	sender = &model->senders[message.sender];
	start_send(sender->pair.a, .call = call, .tag = message.tag, .data = message.number,
		   .buf = numbered(sender->source, message.number, message.len));
	sender->outstanding += !call_injects(call);

	for (size_t i = 0; i < model->receive_count; i++) {
		if (fits(&model->receives[i], &message)) {
			await_match(model, &message, model->receives[i].buf, model->rooms[i].data);
			remove_receive(model, i);
			return;
		}
	}
	model->messages[model->message_count++] = message;
	await_unmatched(sender);
}

static void post(struct model *model, const struct receive *receive, struct op op)
{
	op.tag = receive->tag;
	op.ignore = receive->ignore;
	op.peer = receive->sender == ANYONE ? NULL : &model->senders[receive->sender].addr;
	must(op_recv(model->poster, &op));
}

static void post_receive(struct model *model, struct receive receive)
{
	struct message *message = first_message_for(model, &receive);

	receive.buf =
		slice(model->rooms[model->receive_count], 0, draw(model, 8) ? ROOM : TINY_LEN);
	post(model, &receive,
	     (struct op){ .call = draw(model, 4) ? CALL_PLAIN : CALL_MSG, .buf = receive.buf });
	if (message) {
		await_match(model, message, receive.buf, receive.buf.data);
		remove_message(model, message);
	} else {
		model->receives[model->receive_count++] = receive;
	}
}

static void peek(struct model *model)
{
	static const uint64_t ways[] = { 0, FI_CLAIM, FI_DISCARD };
	const uint64_t way = ways[draw(model, ARRAY_SIZE(ways))];
	const struct receive receive = draw_pattern(model);
	struct message *message = first_message_for(model, &receive);
	struct fi_context *context;
	struct completion done;

	if (!receive.tag)
		return;
	context = scratch(sizeof(*context));
	post(model, &receive, (struct op){ .flags = FI_PEEK | way, .context = context });
	if (!message) {
		await_answer(model, 0, context, FI_ENOMSG);
		return;
	}
	done = await_answer(model, message->sender, context, 0);
	require_envelope(&done, message);
	if (way == FI_CLAIM)
		message->claim = context;
	else if (way == FI_DISCARD)
		remove_message(model, message);
}

/* Receives or discards it, by its claim if it has one. */
static void take(struct model *model, struct message *message)
{
	const struct receive receive = { .tag = message->tag, .sender = ANYONE };
	struct op op = { .buf = model->rooms[MOST], .flags = FI_CLAIM, .context = message->claim };

	if (!message->claim) {
		post_receive(model, receive);
		return;
	}
	op.flags |= draw(model, 3) ? 0 : FI_DISCARD;
	post(model, &receive, op);
	if (op.flags & FI_DISCARD)
		await_answer(model, message->sender, op.context, 0);
	else
		await_match(model, message, op.buf, op.context);
	remove_message(model, message);
}

static void cancel(struct model *model, size_t index)
{
	must(fi_cancel(&model->poster->ep->fid, model->rooms[index].data));
	await_answer(model, 0, model->rooms[index].data, FI_ECANCELED);
	remove_receive(model, index);
}

/* Neither list grows beyond its bound. With a bound of 1, most receives are alone. */
static void step(struct model *model, size_t most_messages, size_t most_receives)
{
	size_t choice = draw(model, 20);

	if (model->message_count >= most_messages || (choice == 0 && model->message_count))
		take(model, &model->messages[draw(model, model->message_count)]);
	else if (model->receive_count > most_receives || (choice == 1 && model->receive_count))
		cancel(model, draw(model, model->receive_count));
	else if (choice < 4)
		peek(model);
	else if (choice < 12 && model->receive_count < most_receives)
		post_receive(model, draw_pattern(model));
	else
		send_one(model);
}

/* Fills one list up, with few matches, so that later steps have to search far in it. */
static void pile_up(struct model *model, size_t most_messages, size_t most_receives)
{
	bool of_receives = draw(model, 2);

	for (size_t n = 0; n < MOST; n++) {
		if (of_receives && model->receive_count < most_receives)
			post_receive(model, draw_pattern(model));
		else if (!of_receives && model->message_count < most_messages)
			send_one(model);
	}
}

static void finish(struct model *model)
{
	while (model->message_count)
		take(model, model->messages);
	while (model->receive_count)
		cancel(model, 0);
	wait_until(drive_senders(model));
	for (int i = 0; i < model->sender_count; i++)
		require_quiet(model->senders[i].pair.b->rx_cq);
}

static void add_sender(struct model *model, struct pair pair)
{
	model->senders[model->sender_count++] = (struct sender){
		.pair = pair,
		.addr = pair.b->peer,
		.source = numbered_source(pair.a),
		.word = new_buffer(pair.a, .len = sizeof(uint64_t)),
		.remote_word = new_region(pair.b, .len = sizeof(uint64_t)),
	};
	model->poster = pair.b->shared_rx ? context_of(pair.b) : pair.b;
}

/* keel's tables adapt to the bits that receives ignore, so each round begins with new endpoints. */
static void compare(void (*open)(struct model *model, struct config config), enum fi_ep_type type)
{
	static const uint64_t ignorable[ROUNDS] = { ~0ULL, 1ULL << 63 | 1, 0, ~0ULL };
	static const struct layout open_mpi = { 34, 1ULL << 32, 0x7fffffff };
	static const struct layout mpich = { 31, 1ULL << 56, 0x7fffffff };
	static const struct layout *const layouts[ROUNDS] = { [4] = &open_mpi, [5] = &mpich };
	static const size_t bounds[] = { 1, 1, 4, MOST };
	const unsigned int seed = number_from("FABTESTS_SEED", 1);

	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct model *model = scratch(sizeof(*model));

		model->state = seed * ROUNDS + round;
		model->ignorable = ignorable[round];
		model->layout = layouts[round];
		open(model, (struct config){ .type = type, .caps = FI_RMA | FI_ATOMIC });
		for (size_t i = 0; i < ARRAY_SIZE(model->rooms); i++)
			model->rooms[i] = new_buffer(model->poster, .len = ROOM);
		for (int phase = 0; phase < PHASES; phase++) {
			size_t most_messages = bounds[draw(model, ARRAY_SIZE(bounds))];
			size_t most_receives = bounds[draw(model, ARRAY_SIZE(bounds))];

			in_case("seed %u, round %u, phase %d", seed, round, phase);
			pile_up(model, most_messages, most_receives);
			for (int n = 0; n < STEPS; n++) {
				in_case("seed %u, round %u, phase %d, step %d", seed, round, phase,
					n);
				step(model, most_messages, most_receives);
			}
		}
		finish(model);
		release_all();
	}
}

static void open_one_sender(struct model *model, struct config config)
{
	add_sender(model, pair_open(&config));
}

static void open_named_senders(struct model *model, struct config config)
{
	struct node *receiver;

	config.caps |= FI_DIRECTED_RECV;
	receiver = node_open(&config);
	for (int i = 0; i < SENDERS; i++)
		add_sender(model, pair_introduce(node_open(&config), receiver));
}

static void open_shared_context(struct model *model, struct config config)
{
	struct pair *hub;

	config.shared_rx = true;
	hub = hub_open(SENDERS, config);
	for (int i = 0; i < SENDERS; i++)
		add_sender(model, hub[i]);
}

TEST_RDM_AND_FRAMED(model, one_senders_messages_match_as_in_the_model)
{
	compare(open_one_sender, type);
}

TEST(rdm_model, directed_receives_match_as_in_the_model)
{
	compare(open_named_senders, FI_EP_RDM);
}

TEST_RDM_AND_FRAMED(model, a_shared_context_matches_as_in_the_model)
{
	compare(open_shared_context, type);
}
