/* SPDX-License-Identifier: BSD-2-Clause */
#include "traffic.h"

#include <stdlib.h>
#include <sys/param.h>

#include "atomic.h"
#include "exchange.h"
#include "owned.h"

#define PIECES 3
#define ROOM_FOR_GAPS 128
#define MESSAGES (TRAFFIC_SEND | TRAFFIC_DELIVERY_COMPLETE | TRAFFIC_VECTOR)
#define DELIVERED_WRITES (TRAFFIC_WRITE | TRAFFIC_FENCE)

struct item {
	enum traffic_kind kind;
	struct buffer local;
	struct buffer remote;
	uint64_t earlier_atomics;
	bool awaits_initiator;
	bool awaits_target;
};

/* One direction. It is the only reader of the sender's tx_cq and of the receiver's rx_cq. */
struct flow {
	struct node *from;
	struct node *to;
	struct item *items;
	struct buffer sum;
	uint64_t writes, reads, atomics;
	size_t count;
	size_t depth;
	size_t started; /* items below this have been posted, */
	size_t matched; /* have their receive if they need one, */
	size_t done;	/* and have completed at both ends */
};

struct traffic {
	struct flow flows[2];
	size_t flow_count;
};

static bool is_message(const struct item *item)
{
	return item->kind & MESSAGES;
}

static unsigned int seed_of(size_t number)
{
	return (unsigned int)number + 1;
}

static enum traffic_kind pick_kind(unsigned int kinds, unsigned int *state)
{
	unsigned int kind;

	do
		kind = 1U << rand_r(state) % 8;
	while (!(kind & kinds));
	return kind;
}

static void flow_init(struct flow *flow, struct node *from, struct node *to,
		      struct traffic_plan plan)
{
	static const size_t lens[] = { 1,	  TINY_LEN,    TINY_LEN,	200,
				       EAGER_LEN, EAGER_LIMIT, EAGER_LIMIT + 1, RENDEZVOUS_LEN };
	const size_t slot_len = MAX(plan.len, RENDEZVOUS_LEN) + ROOM_FOR_GAPS;
	size_t depth = MIN(TRAFFIC_DEPTH, MIN(from->info->tx_attr->size, to->info->rx_attr->size));
	struct buffer local = new_buffer(from, .len = MIN(depth, plan.count) * slot_len);
	struct buffer remote = plan.kinds & ~MESSAGES ? new_region(to, .len = local.len)
						      : new_buffer(to, .len = local.len);
	unsigned int state = plan.kinds + plan.seed;

	*flow = (struct flow){ .from = from, .to = to, .count = plan.count, .depth = depth };
	flow->items = scratch(plan.count * sizeof(*flow->items));
	if (plan.kinds & TRAFFIC_ATOMIC)
		flow->sum = new_region(to, .len = sizeof(uint64_t), .on_host = true);
	for (size_t n = 0; n < plan.count; n++) {
		struct item *item = &flow->items[n];
		size_t len = plan.len ? plan.len : lens[rand_r(&state) % ARRAY_SIZE(lens)];
		size_t offset = n % depth * slot_len;

		item->kind = pick_kind(plan.kinds, &state);
		item->local = slice(local, offset, len);
		item->remote = slice(remote, offset, is_message(item) ? slot_len : len);
		if (item->kind == TRAFFIC_VECTOR)
			item->local.pieces = PIECES;
		item->earlier_atomics = flow->atomics;
		flow->writes += !!(item->kind & (DELIVERED_WRITES | TRAFFIC_WRITE_DATA));
		flow->reads += item->kind == TRAFFIC_READ;
		flow->atomics += item->kind == TRAFFIC_ATOMIC;
	}
}

struct traffic *traffic_start(struct pair pair, struct traffic_plan plan)
{
	struct traffic *traffic = scratch(sizeof(*traffic));

	flow_init(&traffic->flows[traffic->flow_count++], pair.a, pair.b, plan);
	if (plan.both_ways)
		flow_init(&traffic->flows[traffic->flow_count++], pair.b, pair.a, plan);
	return traffic;
}

static void post_receives(struct flow *flow, size_t end)
{
	for (; flow->matched < end; flow->matched++) {
		struct item *item = &flow->items[flow->matched];

		if (is_message(item))
			start_recv(flow->to, .buf = item->remote, .context = item);
	}
}

static void start_sum(struct flow *flow, struct item *item)
{
	item->local.len = flow->sum.len;
	op_post(op_fetch_add, flow->from,
		&(struct op){ .buf = with_word(host_view(item->local), 1),
			      .remote = flow->sum,
			      .context = item });
}

static void start_item(struct flow *flow, size_t number)
{
	struct item *item = &flow->items[number];
	struct op op = {
		.buf = item->local, .remote = item->remote, .data = number, .context = item
	};
	bool reads = item->kind == TRAFFIC_READ;

	fill(item->local, reads ? 0 : seed_of(number));
	fill(slice(item->remote, 0, item->local.len), reads ? seed_of(number) : 0);
	item->awaits_initiator = true;
	item->awaits_target = is_message(item) || item->kind == TRAFFIC_WRITE_DATA;
	if (item->awaits_target && has_cq_data(flow->from))
		op.flags |= FI_REMOTE_CQ_DATA;
	if (item->kind & (TRAFFIC_DELIVERY_COMPLETE | DELIVERED_WRITES))
		op.flags |= FI_DELIVERY_COMPLETE;
	if (item->kind == TRAFFIC_FENCE)
		op.flags |= FI_FENCE;

	/* With tags, every other batch of receives is late, so some messages are unexpected. */
	if (!(flow->to->info->caps & FI_TAGGED) || number / flow->depth % 2 == 0)
		post_receives(flow, number + 1);

	if (is_message(item))
		op_post(op_send, flow->from, &op);
	else if (item->kind == TRAFFIC_ATOMIC)
		start_sum(flow, item);
	else
		op_post(reads ? op_read : op_write, flow->from, &op);
}

static struct item *item_of(struct flow *flow, const struct completion *done)
{
	size_t number =
		done->flags & FI_REMOTE_WRITE
			? done->data
			: ((uintptr_t)done->context - (uintptr_t)flow->items) / sizeof(struct item);

	if (done->err)
		fail("operation %zu failed: %s", number, fi_strerror(done->err));
	require(number < flow->started);
	return &flow->items[number];
}

static void complete_at_initiator(struct flow *flow, const struct completion *done)
{
	struct item *item = item_of(flow, done);
	size_t number = item - flow->items;

	if (!item->awaits_initiator)
		fail("operation %zu completed twice", number);
	item->awaits_initiator = false;
	if (item->kind == TRAFFIC_ATOMIC)
		require_eq(word_in(item->local), item->earlier_atomics);
	for (size_t n = flow->done; item->kind == TRAFFIC_FENCE && n < number; n++) {
		if (flow->items[n].awaits_initiator)
			fail("fenced operation %zu completed before %zu", number, n);
	}
	if (item->kind & (TRAFFIC_READ | DELIVERED_WRITES))
		require(holds(item->local, seed_of(number)) &&
			holds(item->remote, seed_of(number)));

	/* The buffer is the application's again. A replay that still reads it gets zeros. */
	fill(item->local, 0);
}

static void complete_at_target(struct flow *flow, const struct completion *done)
{
	struct item *item = item_of(flow, done);
	size_t number = item - flow->items;

	if (!item->awaits_target)
		fail("operation %zu arrived twice", number);
	item->awaits_target = false;
	if (has_cq_data(flow->to) && done->data != number)
		fail("receive %zu got message %zu", number, (size_t)done->data);
	if (is_message(item))
		require_eq(done->len, item->local.len);
	require(holds(slice(item->remote, 0, item->local.len), seed_of(number)));
}

static void flow_step(struct flow *flow)
{
	struct completion done;

	while (poll_completion(flow->from->tx_cq, &done))
		complete_at_initiator(flow, &done);
	while (poll_completion(flow->to->rx_cq, &done))
		complete_at_target(flow, &done);
	while (flow->done < flow->started && !flow->items[flow->done].awaits_initiator &&
	       !flow->items[flow->done].awaits_target)
		flow->done++;

	post_receives(flow, flow->started);
	while (flow->started < MIN(flow->count, flow->done + flow->depth))
		start_item(flow, flow->started++);
}

/* Steps every flow, and returns this flow's progress. */
static size_t step(struct traffic *traffic, const struct flow *watched)
{
	for (size_t i = 0; i < traffic->flow_count; i++)
		flow_step(&traffic->flows[i]);
	return watched->done;
}

static void run_until(struct traffic *traffic, const struct flow *flow, size_t done)
{
	while (flow->done < done) {
		size_t oldest_operation = flow->done;

		spin_until(step(traffic, flow) > oldest_operation);
	}
}

void traffic_run_until(struct traffic *traffic, size_t done)
{
	run_until(traffic, &traffic->flows[0], done);
	require(traffic->flows[0].started > traffic->flows[0].done);
}

bool traffic_step(struct traffic *traffic)
{
	step(traffic, traffic->flows);
	return traffic_done(traffic) < traffic->flows[0].count;
}

size_t traffic_done(const struct traffic *traffic)
{
	return MIN(traffic->flows[0].done, traffic->flows[traffic->flow_count - 1].done);
}

bool traffic_is_counted(struct traffic *traffic)
{
	step(traffic, traffic->flows);
	for (size_t i = 0; i < traffic->flow_count; i++) {
		const struct flow *flow = &traffic->flows[i];

		if (flow->to->remote_writes &&
		    (fi_cntr_read(flow->to->remote_writes) < flow->writes ||
		     fi_cntr_read(flow->to->remote_reads) < flow->reads + flow->atomics))
			return false;
	}
	return true;
}

static void require_totals(const struct flow *flow)
{
	if (flow->atomics)
		require_eq(word_in(flow->sum), flow->atomics);
	if (flow->to->remote_writes) {
		require_eq(fi_cntr_read(flow->to->remote_writes), flow->writes);
		require_eq(fi_cntr_read(flow->to->remote_reads), flow->reads + flow->atomics);
	}
}

void traffic_finish(struct traffic *traffic)
{
	for (size_t i = 0; i < traffic->flow_count; i++)
		run_until(traffic, &traffic->flows[i], traffic->flows[i].count);

	/* A duplicate of the final operations would arrive ahead of this last message. */
	for (size_t i = 0; i < traffic->flow_count; i++) {
		exchange(traffic->flows[i].from, traffic->flows[i].to, TINY_LEN);
		require_totals(&traffic->flows[i]);
	}
}
