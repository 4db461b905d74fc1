/* SPDX-License-Identifier: BSD-2-Clause */
#include "write_model.h"

#include "../common/access.h"

#define LANES 3
#define PIECES 3
#define ROOM_FOR_GAPS 128
#define LONG_LEN (2 * CHUNK_LEN + 5 * KIB)
#define ONE_LONG_IN 128
/* A target polls one byte in so many, and the last. That is at least one in each packet. */
#define FLAG_SPACING KIB

enum kind {
	WRITE,
	TURN, /* a write to the shared word */
	MESSAGE,
	READ,
	ATOMIC,
};

/* A byte that the target polls. */
struct flag {
	volatile uint8_t *at;
	uint8_t value;
	bool is_set;   /* in this step */
	bool was_seen; /* and reset */
};

/* The memory of one operation at a time. */
struct room {
	struct buffer local, remote;
	struct flag *flags;
	bool is_taken;
};

struct item {
	struct lane *lane;
	struct room *room;
	struct buffer local, remote;
	enum kind kind;
	size_t number;
	uint64_t op_flags;
	uint64_t word; /* that a turn writes, or an atomic fetches */
	size_t flag_count, flags_seen;
	bool awaits_initiator, awaits_target, is_interrupted;
};

/* One initiator's operations to one target. */
struct lane {
	struct node *from, *to;
	fi_addr_t peer;
	size_t index;
	struct item items[WRITE_MODEL_DEPTH];
	struct room rooms[WRITE_MODEL_DEPTH], long_room;
	struct buffer sum;
	uint64_t atomics;
	size_t started, done;
	size_t succeeded_writes;
	bool has_turn; /* that has not ended */
};

struct write_model {
	struct lane lanes[LANES];
	struct buffer word;
	uint64_t word_started; /* the last value that was posted, */
	uint64_t word_seen;    /* the highest that the target has seen, */
	uint64_t word_failed;  /* and the last whose write failed */
	unsigned int random;
	bool is_draining;
	struct write_totals totals;
};

static unsigned int draw(struct write_model *model, unsigned int choices)
{
	return rand_r(&model->random) % choices;
}

static struct item *item_at(struct lane *lane, size_t number)
{
	return &lane->items[number % WRITE_MODEL_DEPTH];
}

static uint64_t id_of(const struct item *item)
{
	return item->number * LANES + item->lane->index;
}

static unsigned int seed_of(const struct item *item)
{
	return (unsigned int)id_of(item) + 1;
}

static _Noreturn void fail_item(const struct item *item, const char *what)
{
	fail("operation %zu of initiator %zu (kind %d, %zu bytes, flags %#llx) %s", item->number,
	     item->lane->index, item->kind, item->local.len, (unsigned long long)item->op_flags,
	     what);
}

static struct room new_room(struct lane *lane, size_t len)
{
	return (struct room){
		.local = new_buffer(lane->from, .len = len + ROOM_FOR_GAPS),
		.remote = new_region(lane->to, .len = len + ROOM_FOR_GAPS),
		.flags = scratch((len / FLAG_SPACING + 2) * sizeof(struct flag)),
	};
}

static void open_lane(struct write_model *model, size_t index, struct node *from, struct node *to)
{
	struct lane *lane = &model->lanes[index];

	lane->from = from;
	lane->to = to;
	lane->index = index;
	lane->peer = node_learn(from, name_of(&to->ep->fid));
	lane->sum = new_region(to, .len = WORD);
	lane->long_room = new_room(lane, LONG_LEN);
	for (size_t i = 0; i < WRITE_MODEL_DEPTH; i++)
		lane->rooms[i] = new_room(lane, RENDEZVOUS_LEN);
}

struct write_model *write_model_start(struct node *target, struct node *first, struct node *second,
				      unsigned int seed)
{
	struct write_model *model = scratch(sizeof(*model));

	model->random = seed;
	model->word = new_region(target, .len = WORD);
	node_learn(target, name_of(&second->ep->fid));
	open_lane(model, 0, first, target);
	open_lane(model, 1, second, target);
	open_lane(model, 2, target, first);
	return model;
}

static uint8_t *byte_at(const struct iovec *iov, size_t offset)
{
	for (; offset >= iov->iov_len; iov++)
		offset -= iov->iov_len;
	return (uint8_t *)iov->iov_base + offset;
}

/* No byte of a pattern is 0. */
static void place_flags(struct item *item)
{
	struct iovec local[MAX_PIECES], remote[MAX_PIECES];
	size_t last = item->local.len - 1;

	buffer_iov(item->local, local);
	buffer_iov(item->remote, remote);
	item->flag_count = howmany(last, FLAG_SPACING) + 1;
	for (size_t i = 0; i < item->flag_count; i++) {
		size_t offset = MIN(i * FLAG_SPACING, last);

		item->room->flags[i] = (struct flag){ .at = byte_at(remote, offset),
						      .value = *byte_at(local, offset) };
	}
}

static void post(op_call *call, struct item *item)
{
	op_post(call, item->lane->from,
		&(struct op){ .buf = item->local,
			      .remote = item->remote,
			      .peer = &item->lane->peer,
			      .tag = item->kind == MESSAGE ? item->lane->index + 1 : 0,
			      .data = id_of(item),
			      .flags = item->op_flags,
			      .context = item });
}

static void start_write_item(struct write_model *model, struct item *item)
{
	if (item->local.len >= PIECES && !draw(model, 8))
		item->local.pieces = PIECES;
	if (item->local.len >= PIECES && !draw(model, 8))
		item->remote.pieces = PIECES;
	item->op_flags |= draw(model, 4) ? 0 : FI_REMOTE_CQ_DATA;
	item->op_flags |= draw(model, 4) ? 0 : FI_DELIVERY_COMPLETE;
	item->op_flags |= draw(model, 32) ? 0 : FI_FENCE;
	item->op_flags |= item->local.len > INJECT_LIMIT || draw(model, 4) ? 0 : FI_INJECT;
	item->awaits_target = item->op_flags & FI_REMOTE_CQ_DATA;
	fill(item->local, seed_of(item));
	place_flags(item);
	post(op_write, item);
	if (item->op_flags & FI_INJECT)
		fill(item->local, 0);
}

static void start_turn(struct write_model *model, struct item *item)
{
	item->lane->has_turn = true;
	item->word = ++model->word_started;
	item->local = with_word(slice(item->room->local, 0, WORD), item->word);
	item->remote = model->word;
	post(op_write, item);
}

static void start_message(struct item *item)
{
	item->op_flags = FI_REMOTE_CQ_DATA;
	item->awaits_target = true;
	fill(item->local, seed_of(item));
	start_recv(item->lane->to, .buf = item->remote, .tag = item->lane->index + 1,
		   .context = item);
	post(op_send, item);
}

static void start_sum(struct item *item)
{
	item->word = item->lane->atomics++;
	item->local = with_word(slice(item->room->local, 0, WORD), 1);
	item->remote = item->lane->sum;
	post(op_fetch_add, item);
}

/* The other initiator's value has landed, though its write may not have completed. */
static bool is_turn_of(const struct write_model *model, const struct lane *lane)
{
	return !lane->has_turn && model->word_started % 2 == lane->index &&
	       MAX(model->word_seen, model->word_failed) == model->word_started;
}

static enum kind pick_kind(struct write_model *model, const struct lane *lane)
{
	static const enum kind kinds[] = { WRITE, WRITE, WRITE, WRITE,	 WRITE,	  WRITE,
					   WRITE, WRITE, READ,	MESSAGE, MESSAGE, ATOMIC };

	return is_turn_of(model, lane) ? TURN : kinds[draw(model, ARRAY_SIZE(kinds))];
}

static void start_item(struct write_model *model, struct lane *lane)
{
	static const size_t lens[] = { 1,	    WORD,	  WORD,		 200,
				       EAGER_LEN,   4 * KIB,	  4 * KIB + 1,	 INJECT_LIMIT,
				       EAGER_LIMIT, 20 * KIB + 1, RENDEZVOUS_LEN };
	struct item *item = item_at(lane, lane->started);
	enum kind kind = pick_kind(model, lane);
	bool is_long = kind == WRITE && !lane->long_room.is_taken && !draw(model, ONE_LONG_IN);
	struct room *room = is_long ? &lane->long_room : &lane->rooms[item - lane->items];
	size_t len = is_long ? LONG_LEN : lens[draw(model, ARRAY_SIZE(lens))];

	room->is_taken = true;
	*item = (struct item){ .lane = lane,
			       .room = room,
			       .local = slice(room->local, 0, len),
			       .remote = slice(room->remote, 0, len),
			       .kind = kind,
			       .number = lane->started++,
			       .awaits_initiator = true };
	switch (kind) {
	case WRITE:
		start_write_item(model, item);
		break;
	case TURN:
		start_turn(model, item);
		break;
	case MESSAGE:
		start_message(item);
		break;
	case READ:
		fill(item->remote, seed_of(item));
		post(op_read, item);
		break;
	case ATOMIC:
		start_sum(item);
		break;
	}
}

static void require_all_landed(const struct item *item, const char *otherwise)
{
	for (size_t i = 0; i < item->flag_count; i++) {
		if (!item->room->flags[i].was_seen && !*item->room->flags[i].at)
			fail_item(item, otherwise);
	}
}

static void interrupt(struct write_model *model, struct item *item)
{
	if ((item->op_flags & FI_REMOTE_CQ_DATA) && !item->awaits_target)
		fail_item(item, "failed, and its CQ data has arrived");
	item->is_interrupted = true;
	item->awaits_target = false;
	if (item->kind == TURN)
		model->word_failed = MAX(model->word_failed, item->word);
}

static void complete_at_initiator(struct write_model *model, const struct completion *done)
{
	struct item *item = done->context;

	if (!item->awaits_initiator)
		fail_item(item, "completed twice");
	item->awaits_initiator = false;
	if (done->err == FI_EINTR && (item->kind == WRITE || item->kind == TURN))
		interrupt(model, item);
	else if (done->err)
		fail_item(item, fi_strerror(done->err));
	else if (item->op_flags & FI_DELIVERY_COMPLETE)
		require_all_landed(item, "completed before it was delivered");
	else if (item->kind == READ && !holds(item->local, seed_of(item)))
		fail_item(item, "read other bytes");
	else if (item->kind == ATOMIC && word_in(item->local) != item->word)
		fail_item(item, "did not fetch the number of earlier atomics");

	/* The buffer is the application's again. A replay that still reads it gets zeros. */
	fill(item->local, 0);
}

static void complete_at_target(struct write_model *model, const struct completion *done)
{
	struct item *item = item_at(&model->lanes[done->data % LANES], done->data / LANES);

	require_eq(-done->err, 0);
	if (!item->awaits_target || id_of(item) != done->data)
		fail("CQ data %llu came twice, or for a write that failed",
		     (unsigned long long)done->data);
	item->awaits_target = false;
	if (item->kind == WRITE)
		require_all_landed(item, "has its CQ data before its bytes");
	else if (done->context != item || !holds(item->remote, seed_of(item)))
		fail_item(item, "was received out of order, or with other bytes");
}

static bool take_completions(struct write_model *model, struct node *node)
{
	struct completion done;
	bool took = false;

	for (; poll_completion(node->tx_cq, &done); took = true)
		complete_at_initiator(model, &done);
	for (; poll_completion(node->rx_cq, &done); took = true)
		complete_at_target(model, &done);
	return took;
}

static void look_at_flags(struct item *item)
{
	for (size_t i = 0; i < item->flag_count; i++) {
		struct flag *flag = &item->room->flags[i];
		uint8_t value = *flag->at;

		if (value && value != flag->value)
			fail_item(item, "has a byte of another write's in its place");
		if (value && flag->was_seen)
			fail_item(item, "has landed twice");
		flag->is_set = value;
	}
}

static void reset_flags(struct item *item)
{
	for (size_t i = 0; i < item->flag_count; i++) {
		struct flag *flag = &item->room->flags[i];

		if (!flag->is_set)
			continue;
		*flag->at = 0;
		flag->was_seen = true;
		item->flags_seen++;
	}
}

static void for_each_item(struct write_model *model, void (*visit)(struct item *item))
{
	for (struct lane *lane = model->lanes; lane < model->lanes + LANES; lane++) {
		for (size_t n = lane->done; n < lane->started; n++)
			visit(item_at(lane, n));
	}
}

static void poll_memory(struct write_model *model)
{
	const volatile uint64_t *word = (const void *)model->word.data;
	uint64_t value = *word;

	for_each_item(model, look_at_flags);
	/* A command waits for the copy that is under way, which may store a byte more than once. */
	sim("count bytes");
	for_each_item(model, reset_flags);
	if (value != *word)
		return;
	if (value < model->word_seen || value > model->word_started)
		fail("the shared word was %llu, and is %llu", (unsigned long long)model->word_seen,
		     (unsigned long long)value);
	model->word_seen = value;
}

static bool has_ended(const struct write_model *model, const struct item *item)
{
	if (item->awaits_initiator || item->awaits_target)
		return false;
	if (item->is_interrupted)
		return true;
	return item->kind == TURN ? model->word_seen >= item->word
				  : item->flags_seen == item->flag_count;
}

/* Leaves the room zeroed, so that whatever lands late is found in the next operation's place. */
static void retire(struct write_model *model, struct item *item)
{
	bool is_write = item->kind == WRITE || item->kind == TURN;

	if (item->kind == WRITE && !item->is_interrupted) {
		look_at_flags(item);
		for (size_t i = 0; i < item->flag_count; i++)
			*item->room->flags[i].at = item->room->flags[i].value;
		if (!holds(item->remote, seed_of(item)))
			fail_item(item, "has put other bytes between its flags");
	}
	if (item->kind == TURN)
		item->lane->has_turn = false;
	else if (item->kind != ATOMIC)
		fill(item->remote, 0);
	item->room->is_taken = false;
	item->lane->succeeded_writes += is_write && !item->is_interrupted;
	model->totals.writes += is_write;
	model->totals.interrupted += item->is_interrupted;
	model->totals.turns += item->kind == TURN;
}

bool write_model_step(struct write_model *model)
{
	bool took = false;

	for (struct lane *lane = model->lanes; lane < model->lanes + LANES; lane++)
		took |= take_completions(model, lane->from);
	poll_memory(model);
	for (struct lane *lane = model->lanes; lane < model->lanes + LANES; lane++) {
		while (lane->done < lane->started && has_ended(model, item_at(lane, lane->done)))
			retire(model, item_at(lane, lane->done++));
		while (!model->is_draining && lane->started < lane->done + WRITE_MODEL_DEPTH)
			start_item(model, lane);
	}
	return took;
}

size_t write_model_done(const struct write_model *model)
{
	return MIN(MIN(model->lanes[0].done, model->lanes[1].done), model->lanes[2].done);
}

static bool is_idle(struct write_model *model)
{
	bool idle = true;

	for (struct lane *lane = model->lanes; lane < model->lanes + LANES; lane++)
		idle &= lane->done == lane->started;
	return idle;
}

/* Whatever is repeated or late would arrive ahead of this message. */
static void require_nothing_follows(struct lane *lane)
{
	lane->from->peer = lane->peer;
	exchange(lane->from, lane->to, TINY_LEN);
	require_eq(word_in(lane->sum), lane->atomics);
	require(holds(lane->long_room.remote, 0));
	for (size_t i = 0; i < WRITE_MODEL_DEPTH; i++)
		require(holds(lane->rooms[i].remote, 0));
}

static void require_writes_counted(const struct write_model *model)
{
	const struct lane *lanes = model->lanes;

	if (!lanes[0].to->remote_writes)
		return;
	require_eq(fi_cntr_read(lanes[0].to->remote_writes),
		   lanes[0].succeeded_writes + lanes[1].succeeded_writes);
	require_eq(fi_cntr_read(lanes[2].to->remote_writes), lanes[2].succeeded_writes);
}

struct write_totals write_model_drain(struct write_model *model)
{
	model->is_draining = true;
	spin_until((write_model_step(model), is_idle(model)));
	model->is_draining = false;
	for (struct lane *lane = model->lanes; lane < model->lanes + LANES; lane++)
		require_nothing_follows(lane);
	poll_memory(model);
	require_writes_counted(model);
	return model->totals;
}
