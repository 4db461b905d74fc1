/* SPDX-License-Identifier: BSD-2-Clause */
/* Stopped peers do not hold up a healthy one. The test's own process talks to them all. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "../common/process.h"
#include "loss.h"

#define MOST_PEERS 200
#define ORDINARY_LIMIT (8 * MIB)
#define LARGE_LEN (2 * MIB + 1)
/* Many segments under the ordinary limit. */
#define HUGE_LEN (12 * MIB)
#define HUGE_SEED 5

/* The endpoints of one worker. It is in shared memory. */
struct crowd {
	enum fi_ep_type type;
	size_t size;
	struct worker *worker;
	struct name hub, names[MOST_PEERS];
	struct buffer region, huge;	 /* the worker's */
	struct node *theirs[MOST_PEERS]; /* in the worker */
	struct node *ours[MOST_PEERS];	 /* in this process: how it reaches each of theirs */
};

/* In a worker: its own crowd. */
static struct crowd *mine;
/* Here: the node whose domain and CQs all others share. Only FI_COMPLETION gives an entry. */
static struct node *hub;
static struct listener *listener;

static struct config config_beside(enum fi_ep_type type, struct node *first)
{
	return (struct config){ .type = type,
				.caps = ONE_SIDED,
				.selective = true,
				.info = first && type == FI_EP_RDM ? first->info : NULL,
				.beside = first,
				.shared_queues = first };
}

static long open_theirs(struct node *unused, const struct batch *batch)
{
	for (size_t i = 0; i < mine->size; i++) {
		struct config config = config_beside(mine->type, mine->theirs[0]);
		struct node *node = node_open(&config);

		mine->theirs[i] = node;
		if (mine->type == FI_EP_RDM) {
			mine->names[i] = name_of(&node->ep->fid);
			node->peer = i ? mine->theirs[0]->peer : node_learn(node, mine->hub);
			continue;
		}
		must(fi_connect(node->ep, &mine->hub.addr, NULL, 0));
		await_event(node->eq, FI_CONNECTED, &node->ep->fid);
	}
	mine->region = new_region(mine->theirs[0], .len = LARGE_LEN);
	return 0;
}

static struct crowd *fork_crowd(enum fi_ep_type type, size_t size)
{
	struct rlimit files;

	must(getrlimit(RLIMIT_NOFILE, &files));
	must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }));
	mine = mmap(NULL, sizeof(*mine), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(mine != MAP_FAILED);
	mine->type = type;
	mine->size = size;
	mine->worker = worker_fork();
	return mine;
}

static struct node *accept_one(void)
{
	struct event request = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
	struct node *node = server_open(listener, &request);

	must(fi_accept(node->ep, NULL, 0));
	await_event(node->eq, FI_CONNECTED, &node->ep->fid);
	if (!hub)
		hub = node;
	listener->config.beside = hub;
	listener->config.shared_queues = true;
	return node;
}

static struct node *view_of(struct name name)
{
	struct node *view = scratch(sizeof(*view));

	*view = *hub;
	node_learn(view, name);
	return view;
}

static void meet(struct crowd *crowd)
{
	struct config config = config_beside(crowd->type, NULL);
	bool rdm = crowd->type == FI_EP_RDM;

	if (!hub && rdm)
		hub = node_open(&config);
	else if (!hub)
		listener = listener_open(&config);
	crowd->hub = name_of(rdm ? &hub->ep->fid : &listener->pep->fid);
	begin(crowd->worker, open_theirs, 0);
	for (size_t i = 0; !rdm && i < crowd->size; i++)
		crowd->ours[i] = accept_one();
	finish(crowd->worker);
	for (size_t i = 0; rdm && i < crowd->size; i++)
		crowd->ours[i] = view_of(crowd->names[i]);
}

static long receive_on_each(struct node *unused, const struct batch *batch)
{
	for (size_t i = 0; i < mine->size; i++)
		receive_all(mine->theirs[i], batch);
	return 0;
}

/* Returns when every earlier operation for the crowd has completed. */
static void fence(struct crowd *crowd)
{
	for (size_t i = 0; i < crowd->size; i++)
		run_here(crowd->ours[i], send_all, .count = 1, .tag = LATER_TAG,
			 .flags = FI_FENCE | FI_DELIVERY_COMPLETE);
	must(run_here(hub, await_sends, .count = crowd->size));
	run(crowd->worker, receive_on_each, .count = 1, .tag = LATER_TAG);
}

static long echo(struct node *unused, const struct batch *batch)
{
	struct node *node = mine->theirs[0];
	struct buffer buf = new_buffer(node, .len = batch->len);

	start_recv(node, .buf = buf, .flags = FI_COMPLETION);
	await_success(node->rx_cq, buf.data);
	start_send(node, .buf = buf, .flags = FI_COMPLETION);
	await_sent(node, buf);
	return 0;
}

/* Each buffer is new, so that no registration that a stopped peer holds can serve it. */
static void exchange_with(struct crowd *healthy, size_t len)
{
	static unsigned int seed;
	struct node *node = healthy->ours[0];
	struct buffer out = new_buffer(node, .len = len, .seed = ++seed);
	struct buffer in = new_buffer(node, .len = len), remote = slice(healthy->region, 0, len);
	int64_t start = now_ms();

	begin(healthy->worker, echo, .len = len);
	start_recv(node, .buf = in, .flags = FI_COMPLETION);
	start_send(node, .buf = out, .flags = FI_COMPLETION);
	await_sent(node, out);
	await_received(node, in, out);
	finish(healthy->worker);

	start_write(node, .buf = out, .remote = remote, .flags = FI_COMPLETION);
	await_sent(node, out);
	start_read(node, .buf = fill(in, 0), .remote = remote, .flags = FI_COMPLETION);
	await_sent(node, in);
	require(holds(in, out.seed));
	require_took(start, 0, 0);
}

static void require_unhindered(struct crowd *healthy)
{
	static const size_t lens[] = { TINY_LEN, 4 * KIB, EAGER_LIMIT, LARGE_LEN };
	struct buffer word = new_buffer(hub, .len = sizeof(uint64_t));

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++)
		exchange_with(healthy, lens[i]);
	op_post(op_fetch_add, healthy->ours[0],
		&(struct op){ .buf = word,
			      .remote = slice(healthy->region, 0, word.len),
			      .flags = FI_COMPLETION });
	await_sent(hub, word);
}

struct load {
	const char *name;
	op_call *call;
	size_t len;
	uint64_t flags;
};

static const struct load loads[] = {
	{ "tiny injects", op_send, 8, FI_INJECT },
	{ "eager sends", op_send, 4 * KIB, 0 },
	{ "the largest injects", op_send, INJECT_LIMIT, FI_INJECT },
	{ "large sends", op_send, RENDEZVOUS_LEN, 0 },
	{ "writes", op_write, 4 * KIB, FI_DELIVERY_COMPLETE },
	{ "reads", op_read, RENDEZVOUS_LEN, 0 },
	{ "atomics", op_add, KIB, 0 },
};

static long receive_load(struct node *unused, const struct batch *batch)
{
	struct buffer in = new_buffer(mine->theirs[0], .len = batch->len);

	for (size_t i = 0; i < mine->size; i++) {
		for (size_t n = 0; n < batch->count; n++)
			start_recv(mine->theirs[i], .buf = in, .tag = 10 + n,
				   .flags = FI_COMPLETION);
		await_successes(mine->theirs[i]->rx_cq, batch->count);
	}
	require(holds(in, 1));
	return 0;
}

/* `each` is below the size of the send queue, so no call may give -FI_EAGAIN for long. */
static void bear_load(struct crowd *crowd, struct crowd *healthy, const struct load *load,
		      size_t each)
{
	struct buffer bufs[MOST_PEERS];

	in_case("%s", load->name);
	for (size_t i = 0; i < crowd->size; i++)
		bufs[i] = new_buffer(hub, .len = load->len, .seed = 1);
	worker_stop(crowd->worker);
	for (size_t n = 0; n < each * crowd->size; n++)
		op_post(load->call, crowd->ours[n % crowd->size],
			&(struct op){ .buf = bufs[n % crowd->size],
				      .remote = slice(crowd->region, 0, load->len),
				      .tag = 10 + n / crowd->size,
				      .flags = load->flags });
	require_unhindered(healthy);

	worker_continue(crowd->worker);
	if (load->call == op_send)
		run(crowd->worker, receive_load, .count = each, .len = load->len);
	fence(crowd);
}

struct scene {
	enum fi_ep_type type;
	size_t peers;
	size_t each;  /* operations for each stopped peer */
	size_t loads; /* the first so many; by default all */
	bool ordinary_user, unconnected;
};

static void stop_peers(struct scene scene)
{
	struct crowd *crowd = fork_crowd(scene.type, scene.peers);
	struct crowd *healthy = fork_crowd(scene.type, 1);

	if (scene.ordinary_user)
		limit_locked_memory(ORDINARY_LIMIT);
	meet(healthy);
	meet(crowd);
	if (!scene.unconnected)
		fence(crowd);
	for (size_t i = 0; i < (scene.loads ? scene.loads : ARRAY_SIZE(loads)); i++)
		bear_load(crowd, healthy, &loads[i], scene.each);
	end_workers();
}

#define with_stopped(...) stop_peers((struct scene){ __VA_ARGS__ })

TEST_RDM_AND_FRAMED(isolation, two_stopped_peers_hold_up_nobody_under_an_ordinary_memory_limit)
{
	with_stopped(.type = type, .peers = 2, .each = 600, .ordinary_user = true);
}

TEST_RDM_AND_FRAMED(isolation, seventeen_stopped_peers_hold_up_nobody)
{
	with_stopped(.type = type, .peers = 17, .each = 300, .loads = 2);
}

TEST(rdm_isolation, seventeen_peers_that_were_stopped_before_first_contact_hold_up_nobody)
{
	with_stopped(.type = FI_EP_RDM, .peers = 17, .each = 300, .loads = 1, .unconnected = true,
		     .ordinary_user = true);
}

TEST_RDM_AND_FRAMED(multitude, seventeen_stopped_peers_hold_up_nobody_under_any_load)
{
	with_stopped(.type = type, .peers = 17, .each = 300);
}

TEST(rdm_multitude, seventeen_stopped_peers_hold_up_nobody_under_an_ordinary_memory_limit)
{
	with_stopped(.type = FI_EP_RDM, .peers = 17, .each = 300, .ordinary_user = true);
}

TEST_RDM_AND_FRAMED(multitude, two_hundred_stopped_peers_hold_up_nobody)
{
	with_stopped(.type = type, .peers = MOST_PEERS, .each = 300, .loads = 2);
}

TEST(rdm_isolation, seventeen_peers_that_have_lost_power_hold_up_nobody)
{
	struct crowd *crowd = fork_crowd(FI_EP_RDM, 17), *healthy = fork_crowd(FI_EP_RDM, 1);

	limit_locked_memory(ORDINARY_LIMIT);
	meet(healthy);
	meet(crowd);
	fence(crowd);
	sim("power-off %d", crowd->worker->remote.pid);
	for (size_t i = 0; i < crowd->size; i++)
		run_here(crowd->ours[i], send_all, .count = 300, .inject = true);
	require_unhindered(healthy);
	worker_kill(crowd->worker);
	require(try_release(&hub->ep->fid) < 0);
	end_workers();
}

/* Returns when the first byte has landed. */
static void await_first_byte(struct buffer in)
{
	wait_until(*(volatile uint8_t *)in.data);
}

static long start_huge_receive(struct node *unused, const struct batch *batch)
{
	mine->huge = new_buffer(mine->theirs[0], .len = HUGE_LEN);
	start_recv(mine->theirs[0], .buf = mine->huge, .tag = TAG, .flags = FI_COMPLETION);
	await_first_byte(mine->huge);
	return stop_polling(NULL, batch);
}

static long finish_huge_receive(struct node *unused, const struct batch *batch)
{
	await_success(mine->theirs[0]->rx_cq, mine->huge.data);
	require(holds(mine->huge, HUGE_SEED));
	return 0;
}

static long start_huge_send(struct node *unused, const struct batch *batch)
{
	mine->huge = new_buffer(mine->theirs[0], .len = HUGE_LEN, .seed = HUGE_SEED);
	start_send(mine->theirs[0], .buf = mine->huge, .tag = TAG, .flags = FI_COMPLETION);
	return 0;
}

static long finish_huge_send(struct node *unused, const struct batch *batch)
{
	await_sent(mine->theirs[0], mine->huge);
	return 0;
}

#define IN_MIDSTREAM 5

/* Every process has the ordinary limit, so that messages go in segments in both directions. */
static struct crowd *meet_one_by_one(enum fi_ep_type type, struct crowd *peers[IN_MIDSTREAM])
{
	struct crowd *healthy = fork_crowd(type, 1);

	limit_locked_memory(ORDINARY_LIMIT);
	for (size_t i = 0; i < IN_MIDSTREAM; i++)
		peers[i] = fork_crowd(type, 1);
	meet(healthy);
	for (size_t i = 0; i < IN_MIDSTREAM; i++)
		meet(peers[i]);
	return healthy;
}

TEST_RDM_AND_FRAMED(isolation, receivers_that_are_stopped_in_the_middle_of_a_message_hold_up_nobody)
{
	struct crowd *peers[IN_MIDSTREAM], *healthy = meet_one_by_one(type, peers);

	for (size_t i = 0; i < IN_MIDSTREAM; i++) {
		in_case("receiver %zu", i);
		start_send(peers[i]->ours[0], .tag = TAG,
			   .buf = new_buffer(hub, .len = HUGE_LEN, .seed = HUGE_SEED));
		run(peers[i]->worker, start_huge_receive, 0);
		worker_stop(peers[i]->worker);
	}
	require_unhindered(healthy);
	for (size_t i = 0; i < IN_MIDSTREAM; i++) {
		worker_continue(peers[i]->worker);
		run(peers[i]->worker, finish_huge_receive, 0);
	}
	end_workers();
}

TEST_RDM_AND_FRAMED(isolation, senders_that_are_stopped_in_the_middle_of_a_message_hold_up_nobody)
{
	struct crowd *peers[IN_MIDSTREAM], *healthy = meet_one_by_one(type, peers);
	struct buffer in[IN_MIDSTREAM];

	for (size_t i = 0; i < IN_MIDSTREAM; i++) {
		in_case("sender %zu", i);
		in[i] = new_buffer(hub, .len = HUGE_LEN);
		start_recv(peers[i]->ours[0], .buf = in[i], .tag = TAG);
		run(peers[i]->worker, start_huge_send, 0);
		await_first_byte(in[i]);
		worker_stop(peers[i]->worker);
	}
	require_unhindered(healthy);
	for (size_t i = 0; i < IN_MIDSTREAM; i++) {
		worker_continue(peers[i]->worker);
		run(peers[i]->worker, finish_huge_send, 0);
		wait_until(holds(in[i], HUGE_SEED));
	}
	end_workers();
}
