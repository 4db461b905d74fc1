/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads that sleep in keel: each wakes when it should, and none spins. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "../common/fixture.h"
#include "hub.h"
#include "numbered.h"

#define ROUNDS 2000
#define SLEEPERS 4
/* Automatic progress hides a lost wake-up, but not sooner than this. */
#define RESCUE_MS 100

enum way {
	BY_SREAD,
	BY_COUNTER,
	BY_CQ_DESCRIPTOR,
	BY_COUNTER_DESCRIPTOR,
	WAYS
};

/* One thread's view of one endpoint. */
struct player {
	struct node *node;
	enum way way;
	bool serves;
	struct buffer source, in;
	uint64_t received;
	int slow_waits;
	pthread_t thread;
};

static void sleep_on_descriptor(struct node *node, struct fid *fid)
{
	struct pollfd watched = { .events = POLLIN };
	int trywait = fi_trywait(node->fabric, &fid, 1);

	if (trywait == -FI_EAGAIN)
		return;
	must(trywait);
	must(fi_control(fid, FI_GETWAIT, &watched.fd));
	require(poll(&watched, 1, PATIENCE_MS));
}

static void await_message(struct player *player)
{
	struct fid_cntr *counter = player->node->counter[COUNT_RECV];
	struct fid_cq *cq = player->node->rx_cq;
	struct fi_cq_tagged_entry entry;
	int64_t start = now_ms();

	player->received++;
	if (player->way == BY_SREAD) {
		require_eq(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS), 1);
	} else if (player->way == BY_COUNTER) {
		must(fi_cntr_wait(counter, player->received, PATIENCE_MS));
	} else if (player->way == BY_CQ_DESCRIPTOR) {
		while (fi_cq_read(cq, &entry, 1) != 1)
			sleep_on_descriptor(player->node, &cq->fid);
	} else {
		while (fi_cntr_read(counter) < player->received)
			sleep_on_descriptor(player->node, &counter->fid);
	}
	require(now_ms() - start < PATIENCE_MS);
	player->slow_waits += now_ms() - start >= RESCUE_MS - 10;
}

static void post_receive(struct player *player)
{
	bool reads_cq = player->way == BY_SREAD || player->way == BY_CQ_DESCRIPTOR;

	must(try_recv(player->node, .buf = player->in, .flags = reads_cq ? FI_COMPLETION : 0));
}

static void send_numbered(struct player *player, size_t number)
{
	const struct op op = { .buf = numbered(player->source, number, mixed_len(number)) };
	ssize_t ret;

	spin_until((ret = op_send(player->node, &op)) != -FI_EAGAIN);
	must(ret);
}

static struct player player_on(struct node *node, enum way way)
{
	return (struct player){ .node = node,
				.way = way,
				.source = numbered_source(node),
				.in = new_buffer(node, .len = RENDEZVOUS_LEN),
				.received = fi_cntr_read(node->counter[COUNT_RECV]) };
}

static struct config sleeping(enum fi_ep_type type, enum fi_threading threading)
{
	return (struct config){ .type = type,
				.threading = threading,
				.cq_wait = FI_WAIT_FD,
				.counters = true,
				.selective = true };
}

static void *play(void *arg)
{
	struct player *player = arg;

	for (size_t round = 0; round < ROUNDS; round++) {
		in_case("way %d, round %zu", player->way, round);
		if (player->serves)
			send_numbered(player, round);
		await_message(player);
		require_numbered(player->in, player->source, round, mixed_len(round));
		/* A loaded machine delays a few rounds as well. */
		require(player->slow_waits <= ROUNDS / 100);
		post_receive(player);
		if (!player->serves)
			send_numbered(player, round);
	}
	return NULL;
}

/* A game of ping-pong on each pair at once, with a thread at each end. */
static void play_games(const struct pair *pairs, size_t count, enum way first_way)
{
	struct player players[2 * WAYS];

	for (size_t i = 0; i < 2 * count; i++) {
		players[i] = player_on(i % 2 ? pairs[i / 2].a : pairs[i / 2].b, first_way + i / 2);
		players[i].serves = i % 2;
		post_receive(&players[i]);
	}
	for (size_t i = 0; i < 2 * count; i++)
		must(pthread_create(&players[i].thread, NULL, play, &players[i]));
	for (size_t i = 0; i < 2 * count; i++)
		must(pthread_join(players[i].thread, NULL));
}

TEST_EACH_TYPE(wakeups, none_is_missed_in_a_ping_pong_by_any_way_of_waiting)
{
	for (enum way way = 0; way < WAYS; way++)
		play_games(hub_open(1, sleeping(type, FI_THREAD_DOMAIN)), 1, way);
}

TEST_EACH_TYPE(wakeups, none_is_missed_by_threads_that_each_have_a_cq_in_one_domain)
{
	play_games(hub_open(WAYS, sleeping(type, FI_THREAD_COMPLETION)), WAYS, 0);
}

/* Threads that all sleep on the queues of one endpoint. */
struct dormitory {
	struct node *node;
	atomic_size_t tickets, woken;
	pthread_t threads[SLEEPERS];
};

static void start_sleepers(struct dormitory *dormitory, void *(*run)(void *))
{
	dormitory->tickets = 0;
	dormitory->woken = 0;
	for (int i = 0; i < SLEEPERS; i++)
		must(pthread_create(&dormitory->threads[i], NULL, run, dormitory));
}

static void join_sleepers(struct dormitory *dormitory)
{
	for (int i = 0; i < SLEEPERS; i++)
		must(pthread_join(dormitory->threads[i], NULL));
}

static void *take_entries(void *arg)
{
	struct dormitory *dormitory = arg;
	struct fi_cq_tagged_entry entry;

	for (; dormitory->tickets++ < ROUNDS; dormitory->woken++)
		require_eq(fi_cq_sread(dormitory->node->rx_cq, &entry, 1, NULL, -1), 1);
	return NULL;
}

/* Each has a threshold of its own, so most wake-ups are for another. */
static void *take_counts(void *arg)
{
	struct dormitory *dormitory = arg;

	for (size_t ticket; (ticket = dormitory->tickets++) < ROUNDS; dormitory->woken++)
		must(fi_cntr_wait(dormitory->node->counter[COUNT_RECV], ticket + 1, -1));
	return NULL;
}

TEST_MSG_AND_RDM(wakeups, none_is_missed_by_threads_that_share_a_cq_or_a_counter)
{
	for (enum way way = BY_SREAD; way <= BY_COUNTER; way++) {
		struct pair pair = *hub_open(1, sleeping(type, FI_THREAD_SAFE));
		struct player sender = player_on(pair.a, way), receiver = player_on(pair.b, way);
		struct dormitory dormitory = { .node = pair.b };

		start_sleepers(&dormitory, way == BY_SREAD ? take_entries : take_counts);
		for (size_t round = 0; round < ROUNDS; round++) {
			in_case("way %d, round %zu", way, round);
			post_receive(&receiver);
			send_numbered(&sender, round);
			spin_until((fi_cq_read(pair.a->tx_cq, NULL, 0), dormitory.woken > round));
		}
		join_sleepers(&dormitory);
	}
}

static void *await_signal(void *arg)
{
	struct dormitory *dormitory = arg;
	struct fi_cq_tagged_entry entry;

	dormitory->tickets++;
	require_eq(fi_cq_sread(dormitory->node->rx_cq, &entry, 1, NULL, -1), -FI_EAGAIN);
	dormitory->woken++;
	return NULL;
}

/* Nothing shows that a thread has got as far as sleeping, so a failure is tried again, slower. */
TEST(rdm_signals, one_fi_cq_signal_wakes_every_thread_that_sleeps)
{
	size_t woken = 0;

	for (int pause = 50; woken < SLEEPERS; pause *= 4) {
		const struct config config = sleeping(FI_EP_RDM, FI_THREAD_SAFE);
		struct dormitory dormitory = { .node = node_open(&config) };

		require(pause < 4000);
		start_sleepers(&dormitory, await_signal);
		spin_until(dormitory.tickets == SLEEPERS);
		sleep_ms(pause);
		must(fi_cq_signal(dormitory.node->rx_cq));
		sleep_ms(pause);
		woken = dormitory.woken;
		spin_until(dormitory.woken == SLEEPERS || fi_cq_signal(dormitory.node->rx_cq));
		join_sleepers(&dormitory);
	}
}

static void ignore_signal(int number)
{
}

static void interrupt_sleepers(struct dormitory *dormitory)
{
	for (int i = 0; i < SLEEPERS; i++)
		pthread_kill(dormitory->threads[i], SIGUSR1);
	sleep_ms(1);
}

TEST(rdm_signals, a_posix_signal_ends_a_blocking_read_but_no_wait_for_a_threshold)
{
	const struct config config = sleeping(FI_EP_RDM, FI_THREAD_SAFE);
	struct dormitory dormitory = { .node = node_open(&config) };

	must(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore_signal }, NULL));
	start_sleepers(&dormitory, await_signal);
	spin_until((interrupt_sleepers(&dormitory), dormitory.woken == SLEEPERS));
	join_sleepers(&dormitory);

	start_sleepers(&dormitory, take_counts);
	for (int i = 0; i < 50; i++)
		interrupt_sleepers(&dormitory);
	require_eq(dormitory.woken, 0);
	must(fi_cntr_add(dormitory.node->counter[COUNT_RECV], ROUNDS));
	join_sleepers(&dormitory);
}

static int64_t cpu_ms(void)
{
	return clock() / (CLOCKS_PER_SEC / 1000);
}

static void *await_two_messages(void *player)
{
	await_message(player);
	await_message(player);
	return NULL;
}

/* The first message signals every wait object. None may stay signalled. */
TEST_EACH_TYPE(idle, threads_that_sleep_in_every_way_use_no_cpu)
{
	const int idle_ms = 600;
	struct config config = sleeping(type, FI_THREAD_SAFE);
	struct player senders[WAYS], sleepers[WAYS];
	struct pair *hub;
	int64_t used;

	config.auto_progress = type != FI_EP_MSG;
	hub = hub_open(WAYS, config);
	for (enum way way = 0; way < WAYS; way++) {
		pair_warm(hub[way]);
		senders[way] = player_on(hub[way].a, way);
		sleepers[way] = player_on(hub[way].b, way);
		post_receive(&sleepers[way]);
		post_receive(&sleepers[way]);
		must(pthread_create(&sleepers[way].thread, NULL, await_two_messages,
				    &sleepers[way]));
	}
	sleep_ms(50);
	for (enum way way = 0; way < WAYS; way++)
		send_numbered(&senders[way], 0);
	sleep_ms(50);
	used = cpu_ms();
	sleep_ms(idle_ms);
	used = cpu_ms() - used;
	fprintf(stderr, "%d ms of CPU in %d ms\n", (int)used, idle_ms);
	require(used < idle_ms / 20);
	for (enum way way = 0; way < WAYS; way++) {
		send_numbered(&senders[way], 0);
		must(pthread_join(sleepers[way].thread, NULL));
	}
}

/* The receiver polls just before each message, so that keel's thread has to take over each time. */
TEST_RDM_AND_FRAMED(auto_progress, a_large_message_is_soon_read_for_a_receiver_that_does_not_poll)
{
	struct pair pair = open_warm_pair(.type = type, .auto_progress = true);
	struct buffer in = new_buffer(pair.b, .len = RENDEZVOUS_LEN);
	struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN);
	const int rounds = 40;
	int prompt = 0;

	require_eq(pair.b->info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	for (int round = 1; round <= rounds; round++) {
		int64_t start = now_ms();
		struct completion sent;

		out = fill(out, round);
		start_recv(pair.b, .buf = in);
		start_send(pair.a, .buf = out);
		spin_until(poll_completion(pair.a->tx_cq, &sent));
		must(sent.err);
		prompt += now_ms() - start < RESCUE_MS / 2;
		await_received(pair.b, in, out);
	}
	require(prompt >= rounds / 2);
}
