/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The instructions of one operation in the shapes that MPI libraries use: 32 in flight, distinct
 * tags, a named source, and a completion for each. Two ports of one process are both counted, with
 * the driver's share and the copies. Waiting, and making and checking the data, are not counted.
 * The same rounds, outside callgrind, show what the operations ask of the software ConnectX.
 */
#include <pthread.h>
#include <string.h>

#include "callgrind.h"
#include "hold.h"

enum {
	BATCH = 32,
	WARM_UP_ROUNDS = 16,
	/* A sample is long enough to hold periodic work, such as acks and reposted buffers. */
	ROUNDS_IN_SAMPLE = 4,
	/* Their median leaves out any in which a stall or a timer made more work. */
	SAMPLES = 7,
	/* Enough for any stack to take in a batch of messages. */
	POLLS_FOR_BATCH = 4,
	MESSAGES_TO_IDLE_PEER = 8,
	STAMP_INTERVAL = 256,
	ALL_TAG_BITS = 0xffff
};

/* Each operation of a batch has a slot of its own in send_buf and in recv_buf. */
#define SLOT (64 * KIB)

/* Of the data cache that `counted_in_full` has callgrind simulate. */
#define SIMULATED_CACHE_SIZE (8 * MIB)

static const uint64_t addend = 1;

struct pair {
	struct port *from, *to;
	const struct mpi_calls *mpi;
};

struct shape {
	const char *name;
	size_t len;
	/* Posts a batch of operations, and waits for them all. */
	void (*run)(struct pair pair, size_t len);
	bool fetches; /* the data goes from the recv_buf to the send_buf */
	bool adds;
};

static uint64_t completions(struct pair pair)
{
	return pair.from->sent + pair.to->received;
}

static void poll_both(struct pair pair)
{
	pair.from->stack->poll(pair.from);
	pair.to->stack->poll(pair.to);
}

static void poll_or_wait(struct pair pair)
{
	uint64_t before = completions(pair);

	poll_both(pair);
	if (completions(pair) == before)
		wait_for_wire();
}

/* A round begins with the ports' counts at 0. */
static void await(struct pair pair, uint64_t count)
{
	wait_for_wire();
	while (completions(pair) < count)
		poll_or_wait(pair);
}

static void post_receives(struct pair pair, size_t len, uint64_t ignore)
{
	for (size_t i = 0; i < BATCH; i++)
		pair.mpi->post_recv(pair.to, pair.to->recv_buf + i * SLOT, len, i & ~ignore,
				    ignore);
}

static void post_sends(struct pair pair, size_t len,
		       bool (*send)(struct port *port, const void *buf, size_t len, uint64_t tag))
{
	for (size_t i = 0; i < BATCH; i++) {
		while (!send(pair.from, pair.from->send_buf + i * SLOT, len, i))
			poll_or_wait(pair);
	}
}

static void run_expected(struct pair pair, size_t len)
{
	post_receives(pair, len, 0);
	post_sends(pair, len, pair.mpi->send);
	await(pair, 2 * BATCH);
}

static void run_injected(struct pair pair, size_t len)
{
	post_receives(pair, len, 0);
	post_sends(pair, len, pair.from->stack->send);
	await(pair, 2 * BATCH);
}

static void run_any_tag(struct pair pair, size_t len)
{
	post_receives(pair, len, ALL_TAG_BITS);
	post_sends(pair, len, pair.mpi->send);
	await(pair, 2 * BATCH);
}

static void run_unexpected(struct pair pair, size_t len)
{
	post_sends(pair, len, pair.mpi->send);
	await(pair, BATCH);
	for (int i = 0; i < POLLS_FOR_BATCH; i++)
		poll_both(pair);
	post_receives(pair, len, 0);
	await(pair, 2 * BATCH);
}

static uint64_t remote(struct pair pair, size_t slot)
{
	return (uintptr_t)pair.to->recv_buf + slot * SLOT;
}

static void run_puts(struct pair pair, size_t len)
{
	for (size_t i = 0; i < BATCH; i++) {
		while (!pair.mpi->put(pair.from, pair.from->send_buf + i * SLOT, remote(pair, i),
				      i == BATCH - 1))
			poll_or_wait(pair);
	}
	await(pair, BATCH);
}

static void run_gets(struct pair pair, size_t len)
{
	for (size_t i = 0; i < BATCH; i++) {
		while (!pair.mpi->get(pair.from, pair.from->send_buf + i * SLOT, remote(pair, i)))
			poll_or_wait(pair);
	}
	await(pair, BATCH);
}

static void run_fetch_adds(struct pair pair, size_t len)
{
	for (size_t i = 0; i < BATCH; i++) {
		while (!pair.mpi->fetch_add(pair.from, &addend, pair.from->send_buf + i * SLOT,
					    remote(pair, i)))
			poll_or_wait(pair);
	}
	await(pair, BATCH);
}

enum {
	SEND,
	INJECT,
	RENDEZVOUS
};

static const struct shape shapes[] = {
	[SEND] = { "send", WORD, .run = run_expected },
	[INJECT] = { "inject", WORD, .run = run_injected },
	[RENDEZVOUS] = { "64-kib", SLOT, .run = run_expected },
	{ "1-kib", KIB, .run = run_expected },
	{ "any-tag", WORD, .run = run_any_tag },
	{ "unexpected", WORD, .run = run_unexpected },
	{ "put", WORD, .run = run_puts },
	{ "get", WORD, .run = run_gets, .fetches = true },
	{ "fetch-add", WORD, .run = run_fetch_adds, .fetches = true, .adds = true },
};

/* No two stamps are the same, so stale or misplaced data shows. */
static void stamp(char *slot, size_t len)
{
	static uint64_t serial;

	for (size_t at = 0; at < len; at += STAMP_INTERVAL)
		*(uint64_t *)(slot + at) = ++serial * 0x9e3779b97f4a7c15;
	*(uint64_t *)(slot + len - WORD) = ++serial * 0x9e3779b97f4a7c15;
}

/* In an empty cache that holds a whole round, the round's misses are the lines that it touches. */
static void evict_simulated_cache(void)
{
	static const volatile char *unrelated;

	if (!unrelated)
		unrelated = allocate(SIMULATED_CACHE_SIZE);
	/* valgrind drops a load whose value is not used. */
	for (size_t at = 0; at < SIMULATED_CACHE_SIZE; at += CACHE_LINE)
		require(!unrelated[at], "reading zeroes");
}

static void run_round(struct pair pair, const struct shape *shape, bool cold)
{
	char *source = shape->fetches ? pair.to->recv_buf : pair.from->send_buf;
	char *sink = shape->fetches ? pair.from->send_buf : pair.to->recv_buf;
	uint64_t first_words[BATCH];

	for (size_t i = 0; i < BATCH; i++) {
		stamp(source + i * SLOT, shape->len);
		memcpy(&first_words[i], source + i * SLOT, WORD);
	}
	pair.from->sent = 0;
	pair.to->received = 0;
	if (cold)
		evict_simulated_cache();
	CALLGRIND_TOGGLE_COLLECT;
	shape->run(pair, shape->len);
	CALLGRIND_TOGGLE_COLLECT;
	for (size_t i = 0; i < BATCH; i++) {
		const uint64_t *original = (uint64_t *)(source + i * SLOT),
			       *copy = (uint64_t *)(sink + i * SLOT);

		if (*copy != first_words[i] || *original != *copy + (shape->adds ? addend : 0) ||
		    memcmp(original + 1, copy + 1, shape->len - WORD) != 0)
			die("%s: operation %zu of a batch moved the wrong data", shape->name, i);
	}
}

static void count_shape(struct pair pair, const struct shape *shape, const char *suffix)
{
	char figure[48];

	snprintf(figure, sizeof(figure), "shape/%s%s", shape->name, suffix);
	hold_control_thread();
	/* The first rounds under instrumentation are slow, so they belong to the warm-up. */
	begin_count();
	for (int round = 0; round < WARM_UP_ROUNDS; round++) {
		/*
		 * Work that had to wait for a pool to grow starts a 2 ms timer for some seconds,
		 * which callgrind's pace would put into every round. A pause stops it.
		 */
		if (round == WARM_UP_ROUNDS * 3 / 4) {
			release_control_thread();
			hold_control_thread();
		}
		run_round(pair, shape, false);
	}
	for (int sample = 0; sample < SAMPLES; sample++) {
		begin_count();
		for (int round = 0; round < ROUNDS_IN_SAMPLE; round++)
			run_round(pair, shape, options.cold_cache);
		dump_count(figure, 0, ROUNDS_IN_SAMPLE * BATCH);
	}
	release_control_thread();
}

/* The software ConnectX's names. */
static const char *const adapter_counts[] = { "posts", "wqe-blocks", "doorbells", "send-cqes",
					      "scattered-cqes" };

static void sample_adapter_work(struct pair pair, const struct shape *shape, const char *suffix)
{
	long before[COUNT_OF(adapter_counts)];
	char figure[64];

	for (size_t i = 0; i < COUNT_OF(adapter_counts); i++)
		before[i] = connectx_count(adapter_counts[i]);
	for (int round = 0; round < ROUNDS_IN_SAMPLE; round++)
		run_round(pair, shape, false);
	for (size_t i = 0; i < COUNT_OF(adapter_counts); i++) {
		long count = connectx_count(adapter_counts[i]) - before[i];

		snprintf(figure, sizeof(figure), "shape/%s%s-%s", shape->name, suffix,
			 adapter_counts[i]);
		report(figure, 0, (double)count / (ROUNDS_IN_SAMPLE * BATCH));
	}
}

static void count_adapter_work(struct pair pair, const struct shape *shape, const char *suffix)
{
	hold_control_thread();
	for (int round = 0; round < WARM_UP_ROUNDS; round++)
		run_round(pair, shape, false);
	for (int sample = 0; sample < SAMPLES; sample++)
		sample_adapter_work(pair, shape, suffix);
	release_control_thread();
}

/* The sender first talks to `idle_peers` others, which then stay connected and silent. */
static struct pair open_pair(unsigned long idle_peers)
{
	struct name names[2];
	struct port *ports[2];

	if (!options.stack->mpi)
		die("this measure needs a stack with tags");
	options.for_mpi = true;
	ports[0] = port_open(BATCH * SLOT, &names[0]);
	for (unsigned long i = 0; i < idle_peers; i++) {
		ports[1] = port_open(WORD, &names[1]);
		port_connect(ports, names);
		/* Connecting has passed the first. */
		for (int message = 1; message < MESSAGES_TO_IDLE_PEER; message++)
			port_pass(ports[0], ports[1], WORD);
	}
	ports[1] = port_open(BATCH * SLOT, &names[1]);
	port_connect(ports, names);
	options.stack->mpi->prepare_rma(ports[0], ports[1], BATCH * SLOT);
	return (struct pair){ ports[0], ports[1], options.stack->mpi };
}

static void for_each_shape(void (*count)(struct pair pair, const struct shape *shape,
					 const char *suffix))
{
	struct pair pair = open_pair(0);
	bool cached = !pair.mpi->has_cache || pair.mpi->has_cache(pair.from);

	for (size_t i = 0; i < COUNT_OF(shapes); i++)
		count(pair, &shapes[i], i == RENDEZVOUS && !cached ? "-uncached" : "");
}

void measure_shapes(void)
{
	require_callgrind(true);
	for_each_shape(count_shape);
}

void measure_adapter_work(void)
{
	if (RUNNING_ON_VALGRIND || connectx_count("doorbells") < 0)
		die("this measure needs the software ConnectX, which sees no doorbell under "
		    "valgrind");
	for_each_shape(count_adapter_work);
}

static void *poll_in_thread(void *pair)
{
	poll_both(*(struct pair *)pair);
	return NULL;
}

void measure_thread_safe(void)
{
	struct pair pair;
	pthread_t second;

	require_callgrind(true);
	options.thread_safe = true;
	pair = open_pair(0);
	count_shape(pair, &shapes[SEND], "-thread-safe");
	/* keel's lock is biased to one thread, until another's call makes it a mutex for good. */
	if (pthread_create(&second, NULL, poll_in_thread, &pair) || pthread_join(second, NULL))
		die("cannot run a second thread");
	count_shape(pair, &shapes[SEND], "-second-thread");
}

void measure_idle_peers(void)
{
	struct pair pair;

	require_callgrind(true);
	pair = open_pair(options.crowd);
	count_shape(pair, &shapes[SEND], "-idle-peers");
	count_shape(pair, &shapes[INJECT], "-idle-peers");
}
