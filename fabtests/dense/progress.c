/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Accepted work goes on however the program polls. Node b has a habit, and node a polls all the
 * time. Each piece of work needs b's CPU, and ends in completions at a.
 */
#include <poll.h>

#include "../common/access.h"
#include "../common/fixture.h"
#include "../loss/unpinnable.h"

/* Half of the least that work waits for a seldom poll or the long timer. */
#define STALL_MS 40
/* After so long with no poll, keel's thread has forgotten the last piece of work. */
#define SETTLE_MS 8
#define ROUNDS 3
#define BURST 500
/* More than an SRQ grows to. */
#define FLOOD 700
#define BACKLOG 150
#define TAG 1
#define UNMATCHED_TAG 2

struct scene {
	struct node *a, *b;
	struct buffer at_a, at_b; /* regions */
};

struct habit {
	const char *name;
	int poll_ms;
	void (*begin)(const struct scene *scene);
};

struct work {
	const char *name;
	/* Returns how many completions it has at a. */
	size_t (*start)(const struct scene *scene);
};

static struct buffer word_of(struct buffer buf)
{
	return slice(buf, 0, WORD);
}

static void poll_once(const struct scene *scene)
{
	poll_completion(scene->b->rx_cq, &(struct completion){ 0 });
}

static void block_briefly(const struct scene *scene)
{
	struct fi_cq_tagged_entry entry;

	require_eq(fi_cq_sread(scene->b->rx_cq, &entry, 1, NULL, 1), -FI_EAGAIN);
}

static void wait_briefly_on_descriptor(const struct scene *scene)
{
	struct pollfd watched = { .events = POLLIN };
	struct fid *cq = &scene->b->rx_cq->fid;

	poll_once(scene);
	must(fi_control(cq, FI_GETWAIT, &watched.fd));
	must(fi_trywait(scene->b->fabric, &cq, 1));
	poll(&watched, 1, 1);
}

/* While the CQ has entries, a read need not look at the adapter. */
static void gather_backlog(const struct scene *scene)
{
	for (int i = 0; i < BACKLOG; i++) {
		start_recv(scene->b, .buf = word_of(scene->at_b), .tag = TAG);
		start_send(scene->a, .buf = word_of(scene->at_a), .tag = TAG);
		await_sent(scene->a, scene->at_a);
	}
	progress();
}

static const struct habit polls_seldom = { "polls every 150 ms", 150, poll_once };
static const struct habit other_habits[] = {
	{ "polls every 80 ms", 80, poll_once },
	{ "has blocked", PATIENCE_MS, block_briefly },
	{ "has waited on a descriptor", PATIENCE_MS, wait_briefly_on_descriptor },
	{ "reads a backlog", 1, gather_backlog },
};

static size_t add_at_b(const struct scene *scene)
{
	must(op_fetch_add(scene->a,
			  &(struct op){ .buf = word_of(scene->at_a), .remote = scene->at_b }));
	return 1;
}

static size_t inject_burst_from_b(const struct scene *scene)
{
	for (int i = 0; i < BURST; i++)
		must(try_recv(scene->a, .buf = word_of(scene->at_a), .tag = TAG));
	for (int i = 0; i < BURST; i++)
		must(try_send(scene->b, .call = CALL_INJECT, .buf = word_of(scene->at_b),
			      .tag = TAG));
	return BURST;
}

/* It uses up b's receive buffers, or a's credits. */
static size_t flood_b(const struct scene *scene)
{
	for (int i = 0; i < FLOOD; i++)
		must(try_send(scene->a, .buf = word_of(scene->at_a), .tag = UNMATCHED_TAG));
	return FLOOD;
}

static size_t send_large_to_b(const struct scene *scene)
{
	must(try_recv(scene->b, .buf = scene->at_b, .tag = TAG));
	must(try_send(scene->a, .buf = scene->at_a, .tag = TAG));
	return 1;
}

static size_t receive_from_b(const struct scene *scene, struct buffer out)
{
	must(try_recv(scene->a, .buf = scene->at_a, .tag = TAG));
	must(try_send(scene->b, .buf = out, .tag = TAG));
	return 1;
}

static size_t receive_segments_from_b(const struct scene *scene)
{
	return receive_from_b(scene, new_buffer(scene->b, .len = 3 * RENDEZVOUS_LEN, .pieces = 3));
}

/* It takes more packets than a send queue holds. */
static size_t receive_copy_from_b(const struct scene *scene)
{
	const struct buffer out = { .data = scratch(2 * MIB), .len = 2 * MIB };

	make_unpinnable(out);
	return receive_from_b(scene, out);
}

static size_t send_copy_to_b(const struct scene *scene)
{
	const struct buffer in = { .data = scratch(3 * MIB), .len = 3 * MIB };

	make_unpinnable(in);
	must(try_recv(scene->b, .buf = in, .tag = TAG));
	must(try_send(scene->a, .buf = scene->at_a, .tag = TAG));
	return 1;
}

static void send_across_fence(struct node *node, struct buffer buf, uint64_t tag)
{
	must(try_send(node, .buf = word_of(buf), .tag = tag));
	must(try_send(node, .buf = word_of(buf), .tag = tag, .flags = FI_FENCE));
}

static size_t fence_at_a(const struct scene *scene)
{
	send_across_fence(scene->a, scene->at_a, UNMATCHED_TAG);
	return 2;
}

static size_t fence_at_b(const struct scene *scene)
{
	for (int i = 0; i < 2; i++)
		must(try_recv(scene->a, .buf = word_of(scene->at_a), .tag = TAG));
	send_across_fence(scene->b, scene->at_b, TAG);
	return 2;
}

static size_t await_delivery_at_b(const struct scene *scene)
{
	must(try_send(scene->a, .buf = word_of(scene->at_a), .tag = UNMATCHED_TAG,
		      .flags = FI_DELIVERY_COMPLETE));
	return 1;
}

static size_t write_large_from_b(const struct scene *scene)
{
	must(op_write(scene->b, &(struct op){ .buf = scene->at_b,
					      .remote = scene->at_a,
					      .flags = FI_REMOTE_CQ_DATA }));
	return 1;
}

static size_t read_counted_from_b(const struct scene *scene)
{
	must(op_read(scene->b, &(struct op){ .buf = word_of(scene->at_b), .remote = scene->at_a }));
	return 1;
}

static const struct work works[] = {
	{ "an atomic", add_at_b },
	{ "queued sends", inject_burst_from_b },
	{ "an RTS", send_large_to_b },
	{ "a flood", flood_b },
	{ "segment requests", receive_segments_from_b },
	{ "a copied send", receive_copy_from_b },
	{ "a copied receive", send_copy_to_b },
	{ "the ack for a fence", fence_at_a },
	{ "a send behind a fence", fence_at_b },
	{ "the ack for a delivery", await_delivery_at_b },
	{ "a large write", write_large_from_b },
	{ "a counted read", read_counted_from_b },
};

/* The first of those: a request, this side's own work, and a request that starts such work. */
#define KINDS_OF_WORK 3

static struct scene open_scene(enum fi_ep_type type)
{
	struct pair pair = open_pair(.type = type, .caps = one_sided_caps(type) | FI_RMA_EVENT,
				     .one_cq = true, .cq_wait = FI_WAIT_FD);

	return (struct scene){ pair.a, pair.b, new_region(pair.a, .len = 3 * CHUNK_LEN),
			       new_region(pair.b, .len = 3 * CHUNK_LEN) };
}

/* A read that a has counted stands for a completion. */
static bool take_completion(struct node *node)
{
	struct completion done = { 0 };

	if (fi_cntr_read(node->remote_reads) && !fi_cntr_set(node->remote_reads, 0))
		return true;
	if (!poll_completion(node->tx_cq, &done))
		return false;
	must(-done.err);
	return true;
}

/* Returns the longest time for which a had no completion. */
static int64_t run_work(const struct scene *scene, const struct habit *habit,
			const struct work *work)
{
	int64_t last_poll, last_completion, stall = 0;
	size_t left;

	habit->begin(scene);
	left = work->start(scene);
	last_poll = last_completion = now_ms();
	while (left) {
		int64_t now = now_ms();

		stall = MAX(stall, now - last_completion);
		if (now - last_poll >= habit->poll_ms) {
			poll_once(scene);
			last_poll = now;
		}
		if (take_completion(scene->a)) {
			last_completion = now;
			left--;
		} else {
			require(stall < PATIENCE_MS / 2);
			usleep(50);
		}
	}
	return stall;
}

/* The last message takes the event that keel's thread may still be waiting for. */
static void settle(const struct scene *scene)
{
	struct completion done;

	/* A poll that always came straight after the work would show that b sleeps. */
	sleep_ms(SETTLE_MS / 4);
	await_delivery_at_b(scene);
	await_sent(scene->a, scene->at_a);
	sleep_ms(SETTLE_MS / 2);
	while (poll_completion(scene->b->rx_cq, &done))
		must(-done.err);
	await_arrival(scene->a, scene->b);
	sleep_ms(SETTLE_MS);
}

/* A busy machine may hold up a round. */
static void require_prompt(const struct scene *scene, const struct habit *habit,
			   const struct work *work)
{
	int prompt = 0;

	in_case("%s, and b %s", work->name, habit->name);
	fprintf(stderr, "%s, and b %s: ms of the longest stall:", work->name, habit->name);
	for (int round = 0; round < ROUNDS; round++) {
		int64_t stall;

		settle(scene);
		stall = run_work(scene, habit, work);
		fprintf(stderr, " %d", (int)stall);
		prompt += stall < STALL_MS;
	}
	fprintf(stderr, "\n");
	require(prompt > ROUNDS / 2);
}

TEST_RDM_AND_FRAMED(progress, no_work_waits_for_a_side_that_polls_seldom)
{
	struct scene scene = open_scene(type);

	for (size_t i = 0; i < ARRAY_SIZE(works); i++)
		require_prompt(&scene, &polls_seldom, &works[i]);
	settle(&scene);
}

TEST_RDM_AND_FRAMED(progress, nor_for_one_that_has_slept_or_reads_a_backlog)
{
	struct scene scene = open_scene(type);

	for (size_t i = 0; i < ARRAY_SIZE(other_habits) * KINDS_OF_WORK; i++)
		require_prompt(&scene, &other_habits[i / KINDS_OF_WORK], &works[i % KINDS_OF_WORK]);
	settle(&scene);
}

TEST(rdm_progress, nor_does_work_that_has_to_connect_first)
{
	for (size_t i = 0; i < KINDS_OF_WORK; i++) {
		int prompt = 0;

		in_case("%s", works[i].name);
		for (int round = 0; round < ROUNDS; round++) {
			struct scene scene = open_scene(FI_EP_RDM);

			prompt += run_work(&scene, &polls_seldom, &works[i]) < STALL_MS;
		}
		require(prompt > ROUNDS / 2);
	}
}

/* Each write costs the reader an entry, and it has posted nothing that would bound them. */
TEST(rdm_backlog, a_slow_reader_holds_up_a_flood_of_cq_data)
{
	const struct scene scene = open_scene(FI_EP_RDM);
	const struct op write = { .call = CALL_INJECT_DATA,
				  .buf = word_of(scene.at_a),
				  .remote = scene.at_b };
	int64_t last_read = 0, last_write = now_ms();
	size_t written = 0, read = 0;

	while (now_ms() - last_write < STALL_MS) {
		if (now_ms() > last_read) {
			read += poll_completion(scene.b->rx_cq, &(struct completion){ 0 });
			last_read = now_ms();
		}
		if (!op_write(scene.a, &write)) {
			last_write = now_ms();
			require(++written - read < 80000);
		}
	}
	fprintf(stderr, "held up after %zu writes\n", written);
	await_successes(scene.b->rx_cq, written - read);
}
