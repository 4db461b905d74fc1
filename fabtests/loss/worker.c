/* SPDX-License-Identifier: BSD-2-Clause */
#include "worker.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/owned.h"
#include "../common/pair.h"
#include "../sim/sim.h"

#define MOST_WORKERS 16
#define WARM_TAG 0x77

/* A fork has the same code at the same addresses, so a step can be sent as a pointer. */
struct request {
	step *what;
	struct batch batch;
	struct config config;
	struct name name;
};

struct reply {
	long result;
	struct name name;
};

/* In the test's process. */
static struct worker workers[MOST_WORKERS];
static size_t worker_count;

/* In a worker's process. */
static struct {
	struct request request;
	struct reply reply;
	struct node *node;
	struct listener *listener;
	int poll_interval_us; /* negative for never */
} self = { .poll_interval_us = 2000 };

static bool is_readable(int channel, int within_us)
{
	const struct timespec timeout = { .tv_nsec = within_us * 1000L };
	struct pollfd watched = { .fd = channel, .events = POLLIN };

	return ppoll(&watched, 1, within_us < 0 ? NULL : &timeout, NULL) > 0;
}

static void serve(struct remote *test)
{
	for (;;) {
		while (!is_readable(test->channel, self.poll_interval_us))
			progress();
		/* The test has failed, and has said why. */
		if (read(test->channel, &self.request, sizeof(self.request)) <= 0)
			_exit(1);
		self.reply.result = self.request.what(self.node, &self.request.batch);
		require_eq(write(test->channel, &self.reply, sizeof(self.reply)),
			   sizeof(self.reply));
	}
}

struct worker *worker_fork(void)
{
	require(worker_count < MOST_WORKERS);
	workers[worker_count] = (struct worker){ .remote = remote_fork(serve) };
	return &workers[worker_count++];
}

static void send_request(struct worker *worker, struct request request)
{
	require_eq(write(worker->remote.channel, &request, sizeof(request)), sizeof(request));
}

void worker_begin(struct worker *worker, step *what, struct batch batch)
{
	send_request(worker, (struct request){ .what = what, .batch = batch });
}

bool is_busy(const struct worker *worker)
{
	return !is_readable(worker->remote.channel, 0);
}

long worker_finish_at(const char *file, int line, struct worker *worker)
{
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct reply reply;

	while (!is_readable(worker->remote.channel, 1000)) {
		progress();
		yield_before(deadline, file, line, "the worker");
	}
	if (read(worker->remote.channel, &reply, sizeof(reply)) != sizeof(reply))
		fail_at(file, line, "the worker has died");
	worker->name = reply.name;
	return reply.result;
}

static long open_rdm(struct node *node, const struct batch *batch)
{
	struct config *config = &self.request.config;
	const struct name *name = &self.request.name;

	config->type = FI_EP_RDM;
	config->info = entries_for(hints_for(config));
	memcpy(config->info->src_addr, &name->addr, name->len);
	self.node = node_open(config);
	self.reply.name = name_of(&self.node->ep->fid);
	return 0;
}

struct worker *worker_open_at(struct name name, struct config config)
{
	struct worker *worker = worker_fork();

	send_request(worker, (struct request){ .what = open_rdm, .config = config, .name = name });
	finish(worker);
	return worker;
}

struct worker *worker_open(struct config config)
{
	return worker_open_at((struct name){ 0 }, config);
}

static long learn_name(struct node *node, const struct batch *batch)
{
	node_learn(node, self.request.name);
	return 0;
}

void worker_learn(struct worker *worker, const struct worker *other)
{
	send_request(worker, (struct request){ .what = learn_name, .name = other->name });
	finish(worker);
}

static long start_listening(struct node *node, const struct batch *batch)
{
	self.listener = listener_open(&self.request.config);
	self.reply.name = name_of(&self.listener->pep->fid);
	return 0;
}

static long accept_client(struct node *node, const struct batch *batch)
{
	struct event request = await_event(self.listener->eq, FI_CONNREQ, &self.listener->pep->fid);

	self.node = server_open(self.listener, &request);
	must(fi_accept(self.node->ep, NULL, 0));
	await_event(self.node->eq, FI_CONNECTED, &self.node->ep->fid);
	return 0;
}

static long connect_to_name(struct node *node, const struct batch *batch)
{
	self.node = node_open(&self.request.config);
	must(fi_connect(self.node->ep, &self.request.name.addr, NULL, 0));
	await_event(self.node->eq, FI_CONNECTED, &self.node->ep->fid);
	return 0;
}

struct workers workers_connect(struct config config, void (*meanwhile)(struct workers both))
{
	struct worker *receiver = worker_fork(), *sender = worker_fork();

	send_request(receiver, (struct request){ .what = start_listening, .config = config });
	finish(receiver);
	send_request(sender, (struct request){ .what = connect_to_name,
					       .config = config,
					       .name = receiver->name });
	if (meanwhile)
		meanwhile((struct workers){ sender, receiver });
	run(receiver, accept_client, 0);
	finish(sender);
	return (struct workers){ sender, receiver };
}

struct workers workers_open(struct config config)
{
	struct workers both;

	if (is_connected_type(config.type))
		return workers_connect(config, NULL);
	both.receiver = worker_open(config);
	both.sender = worker_open(config);
	worker_learn(both.sender, both.receiver);
	worker_learn(both.receiver, both.sender);
	return both;
}

static void pass_message(struct worker *from, struct worker *to)
{
	run(from, send_all, .count = 1, .tag = WARM_TAG, .flags = FI_DELIVERY_COMPLETE);
	run(to, receive_all, .count = 1, .tag = WARM_TAG);
	must(run(from, await_sends, .count = 1));
}

struct workers workers_warm(struct workers both)
{
	pass_message(both.sender, both.receiver);
	pass_message(both.receiver, both.sender);
	return both;
}

long close_endpoint(struct node *node, const struct batch *batch)
{
	return try_release(&node->ep->fid);
}

long stop_polling(struct node *node, const struct batch *batch)
{
	self.poll_interval_us = -1;
	return 0;
}

long poll_often(struct node *node, const struct batch *batch)
{
	self.poll_interval_us = 20;
	return 0;
}

void worker_stop(struct worker *worker)
{
	remote_freeze(&worker->remote);
}

void worker_continue(struct worker *worker)
{
	remote_thaw(&worker->remote);
}

void worker_kill(struct worker *worker)
{
	remote_kill(&worker->remote);
	worker->remote.pid = 0;
}

void worker_join(struct worker *worker)
{
	remote_join(&worker->remote);
	worker->remote.pid = 0;
}

/* Not _exit(): the sanitizers look for leaks at exit. */
static long close_and_exit(struct node *node, const struct batch *batch)
{
	release_all();
	exit(0);
}

void end_workers(void)
{
	for (; worker_count; worker_count--) {
		struct worker *worker = &workers[worker_count - 1];

		if (!worker->remote.pid)
			continue;
		begin(worker, close_and_exit, 0);
		worker_join(worker);
	}
	release_all();
	require_eq(sim("count objects"), 0);
}
