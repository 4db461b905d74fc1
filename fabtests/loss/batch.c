/* SPDX-License-Identifier: BSD-2-Clause */
#include "batch.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "../common/owned.h"

/* Message N begins N bytes into the source's noise. */
#define DISTINCT 60013
/* The receives that are posted at once. */
#define GROUP 16
/* With the pauses between them, they take 100 ms. */
#define MOST_REFUSALS 100

static const struct shape shapes[] = {
	{ "tagged", BY_RECV, 1, { 0 } },
	{ "untagged", BY_RECV, 0, { 0 } },
	{ "directed", BY_SOURCE, 1, { .caps = FI_DIRECTED_RECV | FI_SOURCE } },
	{ "peek and claim", BY_CLAIM, 1, { 0 } },
	{ "multi-receive", BY_MULTI_RECV, 0, { .caps = FI_MULTI_RECV } },
	{ "shared context", BY_RECV, 1, { .shared_rx = true } },
	{ "counter", BY_COUNTER, 1, { .counters = true, .selective = true } },
	{ "descriptor", BY_DESCRIPTOR, 0, { .cq_wait = FI_WAIT_FD } },
};

const struct shape *next_shape(const struct shape *shape, enum fi_ep_type type)
{
	shape = shape ? shape + 1 : shapes;
	if (shape == shapes + ARRAY_SIZE(shapes))
		return NULL;
	/* Only RDM has directed receives. */
	return shape->way == BY_SOURCE && type != FI_EP_RDM ? shape + 1 : shape;
}

struct config config_of_shape(const struct shape *shape, enum fi_ep_type type)
{
	struct config config = shape->config;

	in_case("%s", shape->name);
	config.type = type;
	return config;
}

size_t message_len(const struct batch *batch, size_t number)
{
	/* Up to 32 bytes travel with the envelope, also past the unexpected limit. */
	static const size_t lens[] = { EAGER_LEN, 32, INJECT_LIMIT, 33, 1, 300, INJECT_LIMIT - 1 };

	return batch->len ? batch->len : lens[number % ARRAY_SIZE(lens)];
}

static struct buffer message(const struct batch *batch, size_t number)
{
	static struct buffer source = { .len = DISTINCT + LONGEST_LEN };

	if (!source.data) {
		source.data = malloc(source.len);
		require(source.data);
		fill(source, 1);
	}
	return slice(source, number % DISTINCT, message_len(batch, number));
}

void require_message(const struct batch *batch, size_t number, const void *data)
{
	struct buffer sent = message(batch, number);

	if (memcmp(data, sent.data, sent.len) != 0)
		fail("the %zu bytes received are not message %zu", sent.len, number);
}

/* False for -FI_EAGAIN. */
static bool try_message(struct node *node, const struct batch *batch, size_t number)
{
	static uint8_t copy[INJECT_LIMIT];
	struct op op = { .buf = message(batch, number), .tag = batch->tag, .data = number };
	ssize_t posting;

	if (batch->inject) {
		require(op.buf.len <= sizeof(copy));
		op.buf.data = memcpy(copy, op.buf.data, op.buf.len);
		op.call = number % 2 ? CALL_INJECT_DATA : CALL_INJECT;
	} else {
		op.flags = batch->flags | FI_COMPLETION | (number % 2 ? FI_REMOTE_CQ_DATA : 0);
	}
	posting = op_send(node, &op);
	if (batch->inject)
		memset(copy, 0, op.buf.len);
	if (posting == -FI_EAGAIN)
		return false;
	must(posting);
	return true;
}

long send_all(struct node *node, const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		wait_until(try_message(node, batch, batch->first + i));
	return 0;
}

long send_until_refused(struct node *node, const struct batch *batch)
{
	size_t sent = 0;

	for (int refusals = 0; sent < batch->count && refusals < MOST_REFUSALS;) {
		if (try_message(node, batch, batch->first + sent)) {
			sent++;
			refusals = 0;
			continue;
		}
		usleep(20 * ++refusals);
		progress();
	}
	return sent;
}

long await_sends(struct node *node, const struct batch *batch)
{
	long failed = 0;

	for (size_t i = 0; i < batch->count; i++)
		failed += next_completion(node->tx_cq).err != 0;
	return failed;
}

long count_sent(struct node *node, const struct batch *batch)
{
	struct completion done;
	long sent = 0;

	for (; poll_completion(node->tx_cq, &done); sent++)
		require_eq(-done.err, 0);
	return sent;
}

/* Messages that are received at once, one behind the other in one buffer. */
struct group {
	struct node *node;
	const struct batch *batch;
	size_t first, count;
	struct buffer whole, parts[GROUP];
	struct fi_context contexts[GROUP];
};

static void check_completion(const struct group *group, size_t index, const struct completion *done)
{
	size_t number = group->first + index;

	require_eq(-done->err, 0);
	require(index < group->count);
	require_eq(done->len, group->parts[index].len);
	require_eq(done->tag, group->batch->tag);
	require_eq(!!(done->flags & FI_REMOTE_CQ_DATA), number % 2);
	if (number % 2)
		require_eq(done->data, number);
}

/* A claim finds its message only after that has arrived. */
static bool try_claim(struct group *group, size_t index)
{
	struct completion found;

	start_recv(group->node, .tag = group->batch->tag, .flags = FI_PEEK | FI_CLAIM,
		   .context = &group->contexts[index]);
	found = next_completion(group->node->rx_cq);
	if (found.err == FI_ENOMSG)
		return false;
	check_completion(group, index, &found);
	return true;
}

static void post_receives(struct group *group)
{
	struct node *node = group->node;
	enum way way = group->batch->way;

	for (size_t i = 0; way == BY_CLAIM && i < group->count; i++)
		wait_until(try_claim(group, i));
	for (size_t i = 0; i < group->count; i++)
		start_recv(node, .buf = group->parts[i], .tag = group->batch->tag,
			   .peer = way == BY_SOURCE ? &node->peer : NULL,
			   .context = &group->contexts[i],
			   .flags = (way == BY_CLAIM ? FI_CLAIM : 0) |
				    (way == BY_COUNTER ? 0 : FI_COMPLETION));
}

static struct completion sleep_for_completion(struct node *node)
{
	struct pollfd watched = { .events = POLLIN };
	struct fid *cq = &node->rx_cq->fid;
	struct completion done;

	must(fi_control(cq, FI_GETWAIT, &watched.fd));
	while (!poll_completion(node->rx_cq, &done)) {
		if (!fi_trywait(node->fabric, &cq, 1))
			require(poll(&watched, 1, PATIENCE_MS));
	}
	return done;
}

static void receive_with_completions(struct group *group)
{
	struct node *node = group->node;
	bool ended[GROUP] = { false };

	post_receives(group);
	for (size_t n = 0; n < group->count; n++) {
		struct completion done = group->batch->way == BY_DESCRIPTOR
						 ? sleep_for_completion(node)
						 : next_completion(node->rx_cq);
		size_t index = (struct fi_context *)done.context - group->contexts;

		check_completion(group, index, &done);
		require(!ended[index]);
		ended[index] = true;
		if (group->batch->way == BY_SOURCE)
			require_eq(done.source, node->peer);
	}
}

static void receive_with_counter(struct group *group)
{
	struct fid_cntr *counter = group->node->counter[COUNT_RECV];
	uint64_t wanted = fi_cntr_read(counter) + group->count;
	struct completion stray;

	post_receives(group);
	must(fi_cntr_wait(counter, wanted, PATIENCE_MS));
	require_eq(fi_cntr_read(counter), wanted);
	require(!poll_completion(group->node->rx_cq, &stray));
}

static void receive_into_one_buffer(struct group *group)
{
	struct node *node = group->node;
	size_t messages = 0, least = 1;
	struct completion done;

	must(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
		       sizeof(least)));
	start_recv(node, .buf = group->whole, .flags = FI_MULTI_RECV);
	do {
		size_t index = 0;

		done = await_success(node->rx_cq, group->whole.data);
		if (!(done.flags & FI_RECV))
			continue;
		while (index < group->count && group->parts[index].data != done.buf)
			index++;
		check_completion(group, index, &done);
		messages++;
	} while (!(done.flags & FI_MULTI_RECV));
	require_eq(messages, group->count);
}

static void receive_group(struct group *group)
{
	size_t offset = 0;

	for (size_t i = 0; i < group->count; i++)
		group->whole.len += message_len(group->batch, group->first + i);
	group->whole.data = calloc(1, group->whole.len);
	require(group->whole.data);
	for (size_t i = 0; i < group->count; offset += group->parts[i++].len)
		group->parts[i] =
			slice(group->whole, offset, message_len(group->batch, group->first + i));

	if (group->batch->way == BY_MULTI_RECV)
		receive_into_one_buffer(group);
	else if (group->batch->way == BY_COUNTER)
		receive_with_counter(group);
	else
		receive_with_completions(group);

	for (size_t i = 0; i < group->count; i++)
		require_message(group->batch, group->first + i, group->parts[i].data);
	free(group->whole.data);
}

long receive_all(struct node *node, const struct batch *batch)
{
	for (size_t done = 0; done < batch->count; done += GROUP)
		receive_group(&(struct group){ .node = node,
					       .batch = batch,
					       .first = batch->first + done,
					       .count = MIN(GROUP, batch->count - done) });
	return 0;
}

long require_no_message(struct node *node, const struct batch *batch)
{
	struct fi_context context;

	start_recv(node, .tag = batch->tag, .context = &context, .flags = FI_COMPLETION);
	require_quiet(node->rx_cq);
	must(fi_cancel(&node->ep->fid, &context));
	await_error(node->rx_cq, &context, FI_ECANCELED);
	return 0;
}
