/* SPDX-License-Identifier: BSD-2-Clause */
/* A server whose clients are killed in mid-transfer. This test also runs on a real device. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "../common/access.h"
#include "../common/process.h"
#include "../common/remote.h"
#include "recovery.h"

#define STREAM_TAG 1
#define NEVER_TAG 2
#define CLIENT_DEPTH 4
/* A dead client keeps its `struct seat` until its operations have failed, which takes seconds. */
#define SEATS 100
#define RECEIVES ((size_t)SEATS * CLIENT_DEPTH + 16)
#define SLACK (256 * KIB)

static const struct config config = { .type = FI_EP_RDM,
				      .caps = FI_RMA | FI_DIRECTED_RECV,
				      .one_cq = true };

/* What a client is told, and what it answers. */
struct ticket {
	struct name name;
	struct buffer region;
	uint32_t number;
	pid_t pid;
};

static size_t len_of(uint32_t message)
{
	static const size_t lens[] = { TINY_LEN, RENDEZVOUS_LEN, EAGER_LEN, EAGER_LIMIT + 1 };

	return lens[message % ARRAY_SIZE(lens)];
}

/* Numbered messages, each with a write behind it, for as long as it lives. */
static _Noreturn void be_client(int channel, struct ticket ticket)
{
	struct node *node = node_open(&config);
	struct buffer out = new_buffer(node, .len = RENDEZVOUS_LEN, .seed = 1);

	node_learn(node, ticket.name);
	ticket.name = name_of(&node->ep->fid);
	ticket.pid = getpid();
	require_eq(write(channel, &ticket, sizeof(ticket)), sizeof(ticket));
	for (uint32_t message = 0;;) {
		for (int i = 0; i < CLIENT_DEPTH; i++, message++) {
			start_send(node, .buf = slice(out, 0, len_of(message)), .tag = STREAM_TAG,
				   .data = (uint64_t)ticket.number << 32 | message,
				   .flags = FI_REMOTE_CQ_DATA);
			start_write(node, .buf = out, .remote = ticket.region);
		}
		for (int left = 2 * CLIENT_DEPTH; left;) {
			struct completion done;

			if (!poll_completion(node->tx_cq, &done)) {
				sleep_ms(1);
				continue;
			}
			must(done.err);
			left--;
		}
	}
}

/* The spawner opens no device, so it can fork at any time. */
static void spawn_clients(struct remote *server)
{
	struct fi_param *params;
	struct ticket ticket;
	int count;

	/* This starts libfabric, which would otherwise be most of each client's life. */
	must(fi_getparams(&params, &count));
	fi_freeparams(params);
	signal(SIGCHLD, SIG_IGN);
	while (read(server->channel, &ticket, sizeof(ticket)) == sizeof(ticket)) {
		pid_t pid = fork();

		require(pid >= 0);
		if (pid)
			continue;
		must(prctl(PR_SET_PDEATHSIG, SIGKILL));
		be_client(server->channel, ticket);
	}
}

struct seat {
	uint32_t number;
	pid_t pid;
	fi_addr_t addr;
	bool killed;
	bool waiting[2]; /* a send that the client never receives; a receive it never matches */
};

struct server {
	struct remote spawner;
	struct node *node;
	struct buffer in, out, region;
	struct seat seats[SEATS];
	uint32_t *messages; /* for each client: how many arrived or failed */
	uint32_t clients;
	size_t cut_short; /* receives that failed because a client died */
	unsigned int random;
};

static void receive_into(struct server *server, size_t index)
{
	start_recv(server->node, .buf = fill(slot(server->in, index, RENDEZVOUS_LEN), 0),
		   .tag = STREAM_TAG);
}

static bool is_taken(const struct seat *seat)
{
	return seat->waiting[0] || seat->waiting[1];
}

static void note_failure(struct server *server, const struct completion *done)
{
	struct seat *seat = &server->seats[((char *)done->context - (char *)server->seats) /
					   sizeof(struct seat)];
	bool *waiting = done->context;

	require(seat->killed && done->err && *waiting);
	*waiting = false;
	if (!is_taken(seat))
		must(fi_av_remove(server->node->av, &seat->addr, 1, 0));
}

static void note_message(struct server *server, const struct completion *done, size_t index)
{
	uint32_t client = done->data >> 32, message = (uint32_t)done->data;

	if (done->err) {
		server->cut_short++;
	} else {
		require(client < server->clients);
		require_eq(done->len, len_of(message));
		require(holds(slice(server->in, index * RENDEZVOUS_LEN, done->len), 1));
		server->messages[client]++;
	}
	receive_into(server, index);
}

static void serve(struct server *server)
{
	struct completion done;

	for (int n = 0; n < 64 && poll_completion(server->node->rx_cq, &done); n++) {
		size_t offset = (uintptr_t)done.context - (uintptr_t)server->in.data;

		if (offset < server->in.len)
			note_message(server, &done, offset / RENDEZVOUS_LEN);
		else
			note_failure(server, &done);
	}
}

#define serve_until(server, condition) retry_until((serve(server), condition), #condition)

static void await_messages(struct server *server, const struct seat *seat, uint32_t more)
{
	uint32_t wanted = server->messages[seat->number] + more;

	serve_until(server, server->messages[seat->number] >= wanted);
}

static void admit(struct server *server, struct seat *seat)
{
	struct ticket ticket = { .name = name_of(&server->node->ep->fid),
				 .region = server->region,
				 .number = server->clients++ };
	int channel = server->spawner.channel;

	serve_until(server, !is_taken(seat));
	require_eq(write(channel, &ticket, sizeof(ticket)), sizeof(ticket));
	serve_until(server, recv(channel, &ticket, sizeof(ticket), MSG_DONTWAIT) == sizeof(ticket));
	*seat = (struct seat){ .number = ticket.number,
			       .pid = ticket.pid,
			       .addr = node_learn(server->node, ticket.name),
			       .waiting = { true, true } };
	start_send(server->node, .buf = server->out, .tag = NEVER_TAG,
		   .context = &seat->waiting[0]);
	start_recv(server->node, .peer = &seat->addr, .tag = NEVER_TAG,
		   .context = &seat->waiting[1]);
}

static void kill_client(struct seat *seat)
{
	seat->killed = true;
	must(kill(seat->pid, SIGKILL));
}

/* The first seat is for the client that lives. */
static void kill_clients(struct server *server, size_t count)
{
	for (size_t n = 0; n < count; n++) {
		struct seat *seat = &server->seats[1 + n % (SEATS - 1)];

		in_case("client %u", server->clients);
		admit(server, seat);
		await_messages(server, seat, 1 + rand_r(&server->random) % (3 * CLIENT_DEPTH));
		kill_client(seat);
		await_messages(server, server->seats, 1);
	}
	for (size_t i = 1; i < SEATS; i++)
		serve_until(server, !is_taken(&server->seats[i]));
	serve_until(server, peer_totals(server->node).peers == 1);
}

struct usage {
	size_t heap, descriptors, pinned;
	long regions, others; /* verbs objects */
};

static struct usage measure(struct server *server)
{
	struct usage usage = { .heap = heap_in_use(),
			       .descriptors = count_descriptors(),
			       .pinned = pinned_bytes() };

	if (on_simulator()) {
		usage.regions = sim("count mrs");
		usage.others = sim("count objects") - usage.regions;
	}
	printf("after %u clients: heap %zu KiB, pinned %zu KiB, %zu descriptors, %ld regions, "
	       "%ld other objects\n",
	       server->clients, usage.heap / KIB, usage.pinned / KIB, usage.descriptors,
	       usage.regions, usage.others);
	return usage;
}

/* Ends with no client alive, so that all that is measured is the server's. */
static struct usage serve_batch(struct server *server, size_t count)
{
	admit(server, server->seats);
	kill_clients(server, count - 1);
	kill_client(server->seats);
	serve_until(server, !is_taken(server->seats) && !peer_totals(server->node).peers);
	return measure(server);
}

TEST(killed_clients, the_server_keeps_serving_and_what_it_holds_levels_off)
{
	const size_t kills = number_from("FABTESTS_KILLS", 500), first = kills * 2 / 5;
	struct remote spawner = remote_fork(spawn_clients);
	struct server *server = scratch(sizeof(*server));
	struct usage early, late;

	/* The cache would hide a leak among the regions that it keeps. */
	set_keel("CACHE_SIZE", "0");
	server->spawner = spawner;
	server->random = number_from("FABTESTS_SEED", 1);
	server->messages = scratch(kills * sizeof(*server->messages));
	server->node = node_open(&config);
	server->in = new_buffer(server->node, .len = RECEIVES * RENDEZVOUS_LEN);
	server->out = new_buffer(server->node, .len = UNBUFFERED_LEN);
	server->region = new_region(server->node, .len = RENDEZVOUS_LEN);
	for (size_t i = 0; i < RECEIVES; i++)
		receive_into(server, i);

	early = serve_batch(server, first);
	late = serve_batch(server, kills - first);
	printf("%zu receives were cut short\n", server->cut_short);
	require_eq(peer_totals(server->node).failed, kills);
	require_eq(late.descriptors, early.descriptors);
	require_eq(late.others, early.others);
	/* A pool may have grown once more. */
	require(late.regions <= early.regions + 2);
	require(late.pinned <= early.pinned + SLACK);
	require(late.heap <= early.heap + SLACK);
	remote_kill(&server->spawner);
}
