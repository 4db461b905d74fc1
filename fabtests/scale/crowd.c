/* SPDX-License-Identifier: BSD-2-Clause */
#include "crowd.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "../common/exchange.h"

struct crowd open_crowd(size_t size, struct config config)
{
	struct crowd crowd = { size, scratch(size * sizeof(struct node *)) };

	config.type = FI_EP_RDM;
	if (!config.info)
		config.info = entries_for(hints_for(&config));
	for (size_t i = 0; i < size; i++) {
		crowd.nodes[i] = node_open(&config);
		config.beside = crowd.nodes[0];
		config.shared_queues = true;
	}
	return crowd;
}

struct server {
	struct node *node;
	struct buffer in;
};

static size_t size_to_fork;

static void listen_again(struct server *server)
{
	start_recv(server->node, .buf = server->in, .ignore = ~0ULL, .context = server);
}

static bool serve_one(struct fid_cq *cq, fi_addr_t hub)
{
	struct completion done;
	struct server *server;

	if (!poll_completion(cq, &done))
		return false;
	must(done.err);
	server = done.context;
	if (done.tag == ASKS_FOR_ECHO)
		start_send(server->node, .call = CALL_INJECT, .buf = server->in, .peer = &hub,
			   .tag = ASKS_FOR_ECHO);
	listen_again(server);
	return true;
}

static void serve(struct remote *parent)
{
	struct crowd crowd = open_crowd(size_to_fork, (struct config){ 0 });
	struct server *servers = scratch(crowd.size * sizeof(*servers));
	struct pollfd told = { .fd = parent->channel, .events = POLLIN };
	struct name name;
	fi_addr_t hub;

	require_eq(read(parent->channel, &name, sizeof(name)), sizeof(name));
	hub = node_learn(crowd.nodes[0], name);
	for (size_t i = 0; i < crowd.size; i++) {
		servers[i] = (struct server){ crowd.nodes[i],
					      new_buffer(crowd.nodes[i], .len = TINY_LEN) };
		listen_again(&servers[i]);
		name = name_of(&crowd.nodes[i]->ep->fid);
		require_eq(write(parent->channel, &name, sizeof(name)), sizeof(name));
	}
	while (serve_one(crowd.nodes[0]->rx_cq, hub) || poll(&told, 1, 1) <= 0)
		;
}

struct far_crowd fork_crowd(size_t size)
{
	size_to_fork = size;
	return (struct far_crowd){ .remote = remote_fork(serve), .size = size };
}

void meet_crowd(struct far_crowd *crowd, struct node *node)
{
	struct name name = name_of(&node->ep->fid);

	crowd->handles = scratch(crowd->size * sizeof(*crowd->handles));
	require_eq(write(crowd->remote.channel, &name, sizeof(name)), sizeof(name));
	for (size_t i = 0; i < crowd->size; i++) {
		require_eq(recv(crowd->remote.channel, &name, sizeof(name), MSG_WAITALL),
			   sizeof(name));
		crowd->handles[i] = node_learn(node, name);
	}
}

#define MOST_ECHOES 8192

/* Not on the heap, which tests measure. */
static uint8_t echoes[MOST_ECHOES][TINY_LEN];
static unsigned int round_of_echoes;

static struct buffer echo_of(size_t index)
{
	return (struct buffer){ .len = TINY_LEN, .pieces = 1, .data = echoes[index] };
}

void start_echoes(const struct far_crowd *crowd, struct node *node)
{
	require(crowd->size <= MOST_ECHOES);
	round_of_echoes++;
	for (size_t i = 0; i < crowd->size; i++) {
		start_send(node, .call = CALL_INJECT, .peer = &crowd->handles[i],
			   .buf = fill(echo_of(i), i + round_of_echoes), .tag = ASKS_FOR_ECHO);
		start_recv(node, .buf = fill(echo_of(i), 0), .peer = &crowd->handles[i],
			   .tag = ASKS_FOR_ECHO);
	}
}

void await_echoes(const struct far_crowd *crowd, struct node *node)
{
	await_successes(node->rx_cq, crowd->size);
	for (size_t i = 0; i < crowd->size; i++)
		require(holds(echo_of(i), i + round_of_echoes));
}

void end_crowd(struct far_crowd *crowd)
{
	remote_notify(&crowd->remote);
	remote_join(&crowd->remote);
}

struct node *open_hub(void)
{
	return node_open(&(struct config){
		.type = FI_EP_RDM, .caps = FI_DIRECTED_RECV, .events = FI_KEEL_SUB_PEERS });
}

void require_untroubled(struct node *node)
{
	struct fi_keel_peer_totals totals = peer_totals(node);

	require_eq(totals.suspended, 0);
	require_eq(totals.moved, 0);
	require_eq(totals.failed, 0);
}

int64_t cpu_time(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}
