/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs of numbered messages, and each way to receive them. Every byte and the order are checked. */
#ifndef FABTESTS_BATCH_H
#define FABTESTS_BATCH_H

#include "../common/completion.h"
#include "../common/op.h"

#define LONGEST_LEN (CHUNK_LEN + KIB)

enum way {
	BY_RECV,
	BY_SOURCE, /* a receive that is directed at the node's peer */
	BY_CLAIM,
	BY_MULTI_RECV,
	BY_COUNTER,    /* with no completion */
	BY_DESCRIPTOR, /* sleeping on the CQ's descriptor */
};

/* A message's bytes depend on its number. An odd number is also the message's CQ data. */
struct batch {
	size_t first, count;
	size_t len; /* by default each has another, up to INJECT_LIMIT */
	uint64_t tag;
	bool inject;
	uint64_t flags; /* of sends that are not injects */
	enum way way;
};

/* What a node can be told to do, in this process or in a worker. */
typedef long step(struct node *node, const struct batch *batch);
#define run_here(node, what, ...) what(node, &(struct batch){ __VA_ARGS__ })

/* Waits until every message has been accepted. An inject's buffer is wiped at once. */
step send_all;
/* Stops when -FI_EAGAIN persists. Returns how many were accepted. */
step send_until_refused;
/* Waits for `count` completions of sends. Returns how many of them failed. */
step await_sends;
/* Takes the completions of sends that are there, which must be successes. Returns how many. */
step count_sent;

step receive_all;
/* No message with that tag is waiting. */
step require_no_message;

size_t message_len(const struct batch *batch, size_t number);
void require_message(const struct batch *batch, size_t number, const void *data);

/* A way to receive, with the tag and the kind of endpoint that it needs. */
struct shape {
	const char *name;
	enum way way;
	uint64_t tag;
	struct config config;
};

/* The first shape after NULL, and NULL after the last that this type of endpoint has. */
const struct shape *next_shape(const struct shape *shape, enum fi_ep_type type);

/* Also names the test's case. */
struct config config_of_shape(const struct shape *shape, enum fi_ep_type type);

#endif
