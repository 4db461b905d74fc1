/* SPDX-License-Identifier: BSD-2-Clause */
/* What a message costs an endpoint that has N other peers, and one that has none. */
#include "growth.h"

enum {
	BATCH = 16,
	MESSAGES_TO_IDLE_PEER = 3,
	/* Senders this far apart have QP numbers with equal low bits, if those go in sequence. */
	LOCKSTEP = 256,
};

struct crowd {
	struct fabric_port **ports;
	fi_addr_t *addrs; /* in the hub's AV */
};

static uint64_t word;

/* Only the hub's instructions count. */
static void pass_batch(struct scene *scene,
		       bool (*send)(struct port *, const void *, size_t, uint64_t))
{
	struct port *hub = &scene->hub->port, *talker = &scene->talker->port;
	uint64_t sent = hub->sent + BATCH, received = talker->received + BATCH;

	for (int i = 0; i < BATCH; i++) {
		while (!send(hub, &word, WORD, 0))
			port_poll(hub);
	}
	port_await(hub, NULL, sent, 0);
	CALLGRIND_TOGGLE_COLLECT;
	for (int i = 0; i < BATCH; i++)
		talker->stack->post_recv(talker, &word, WORD, 0);
	port_await(talker, NULL, 0, received);
	CALLGRIND_TOGGLE_COLLECT;
	port_poll(hub);
}

static void inject_batch(struct scene *scene, size_t number)
{
	pass_batch(scene, options.stack->send);
}

static void send_batch(struct scene *scene, size_t number)
{
	pass_batch(scene, options.stack->mpi->send);
}

static void receive_batch(struct scene *scene, size_t number)
{
	const struct crowd *crowd = scene->variant;
	struct port *hub = &scene->hub->port;
	uint64_t received = hub->received + BATCH;

	for (size_t i = 0; i < BATCH; i++) {
		size_t sender = scene->crowd ? number + i % 2 * LOCKSTEP : 0;
		struct port *port =
			scene->crowd ? &crowd->ports[sender]->port : &scene->talker->port;

		scene->hub->peer = scene->crowd ? crowd->addrs[sender] : scene->talker_addr;
		options.stack->mpi->post_recv(hub, &word, WORD, 0, 0);
		CALLGRIND_TOGGLE_COLLECT;
		port_send(port, NULL, &word, WORD, 0);
		port_poll(port);
		CALLGRIND_TOGGLE_COLLECT;
	}
	port_await(hub, NULL, 0, received);
}

static void gather_peers(struct scene *scene, struct crowd *crowd)
{
	struct host host = growth_open_host();

	crowd->ports = allocate(scene->crowd * sizeof(struct fabric_port *));
	crowd->addrs = allocate(scene->crowd * sizeof(fi_addr_t));
	for (size_t i = 0; i < scene->crowd; i++) {
		struct name name = { 0 };

		crowd->ports[i] = fabric_open_rdm(&host, &name);
		crowd->addrs[i] = growth_join(scene->hub, &scene->hub_name, crowd->ports[i], &name);
	}
}

/* Injects that no later completion covers. */
static void touch_peers(struct scene *scene, const struct crowd *crowd)
{
	for (size_t i = 0; i < scene->crowd; i++) {
		scene->hub->peer = crowd->addrs[i];
		for (int n = 0; n < MESSAGES_TO_IDLE_PEER; n++)
			port_send(&scene->hub->port, NULL, &word, WORD, 1);
		port_poll(&scene->hub->port);
		port_poll(&crowd->ports[i]->port);
	}
	scene->hub->peer = scene->talker_addr;
}

void measure_crowd(void)
{
	struct crowd crowd = { 0 };
	struct scene scenes[] = { growth_open_scene(0, &crowd),
				  growth_open_scene(options.crowd, &crowd) };

	if (options.crowd < 2 * LOCKSTEP)
		die("crowd needs a --crowd of %d or more", 2 * LOCKSTEP);
	gather_peers(&scenes[1], &crowd);
	for (size_t i = 0; i < COUNT_OF(scenes); i++) {
		touch_peers(&scenes[i], &crowd);
		growth_count_steps(&scenes[i], "inject-batch", inject_batch);
		touch_peers(&scenes[i], &crowd);
		growth_count_steps(&scenes[i], "send-batch", send_batch);
		growth_count_steps(&scenes[i], "receive-batch", receive_batch);
	}
}
