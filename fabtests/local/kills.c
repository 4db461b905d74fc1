/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that are killed at random moments, while a pair of survivors goes on. */
#include <signal.h>
#include <sys/wait.h>

#include "local.h"

#define IN_FLIGHT 4

static const size_t lens[] = { 8, 300, EAGER_LEN, EAGER_LIMIT, RENDEZVOUS_LEN, 300 * KIB };

/* Messages both ways, without end. Each that is received must be whole, and in its turn. */
struct stream {
	struct node *node;
	struct buffer out, in[IN_FLIGHT];
	size_t numbers[IN_FLIGHT]; /* of the receive in each buffer, from 1; or 0 */
	size_t sent, posted, sends_open, receives_open;
	bool has_failed;
};

static void stream_open(struct stream *stream, struct node *node)
{
	*stream = (struct stream){ .node = node,
				   .out = new_buffer(node, .len = 300 * KIB, .seed = 1) };
	for (size_t i = 0; i < IN_FLIGHT; i++)
		stream->in[i] = new_buffer(node, .len = stream->out.len);
}

static void take_completions(struct stream *stream)
{
	struct completion done;

	for (; poll_completion(stream->node->tx_cq, &done); stream->sends_open--)
		stream->has_failed |= done.err;
	for (; poll_completion(stream->node->rx_cq, &done); stream->receives_open--) {
		size_t index = (struct buffer *)done.context - stream->in;

		stream->has_failed |= done.err;
		if (!done.err) {
			require_eq(done.data, stream->numbers[index] - 1);
			require_eq(done.len, lens[done.data % ARRAY_SIZE(lens)]);
			must(memcmp(stream->in[index].data, stream->out.data, done.len));
			memset(stream->in[index].data, 0, done.len);
		}
		stream->numbers[index] = 0;
	}
}

static void stream_step(struct stream *stream, bool posts)
{
	size_t len = lens[stream->sent % ARRAY_SIZE(lens)];

	take_completions(stream);
	for (size_t i = 0; posts && i < IN_FLIGHT; i++) {
		if (stream->numbers[i])
			continue;
		start_recv(stream->node, .buf = stream->in[i], .tag = TAG,
			   .peer = &stream->node->peer, .context = &stream->in[i]);
		stream->numbers[i] = ++stream->posted;
		stream->receives_open++;
	}
	if (posts && stream->sends_open < IN_FLIGHT) {
		start_send(stream->node, .call = CALL_DATA, .buf = slice(stream->out, 0, len),
			   .tag = TAG, .data = stream->sent++);
		stream->sends_open++;
	}
}

static void run_healthy(struct stream *streams, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		stream_step(&streams[i], true);
		require(!streams[i].has_failed);
	}
}

static void be_victim(struct name survivor, int channel)
{
	struct node *node =
		node_open(&(struct config){ .type = FI_EP_RDM, .caps = FI_DIRECTED_RECV });
	struct name own = name_of(&node->ep->fid);
	struct stream stream;

	stream_open(&stream, node);
	node_learn(node, survivor);
	require_eq(write(channel, &own, sizeof(own)), sizeof(own));
	for (;;)
		run_healthy(&stream, 1);
}

/* Verbs objects do not survive a fork, so victims come from a process that has opened none. */
static void breed_victims(struct remote *test)
{
	struct name survivor;
	int status;

	require_eq(read(test->channel, &survivor, sizeof(survivor)), sizeof(survivor));
	for (int life_us; read(test->channel, &life_us, sizeof(life_us)) > 0 && life_us >= 0;) {
		pid_t pid = fork();

		if (!pid)
			be_victim(survivor, test->channel);
		remote_await(test);
		usleep(life_us);
		must(kill(pid, SIGKILL));
		require_eq(waitpid(pid, &status, 0), pid);
		require_eq(WTERMSIG(status), SIGKILL);
		remote_notify(test);
	}
}

static void drain_unexpected(struct node *node)
{
	do
		start_recv(node, .tag = TAG, .flags = FI_PEEK | FI_DISCARD, .context = node);
	while (next_completion(node->rx_cq).err != FI_ENOMSG);
}

/* Returns how many messages had been posted for it. */
static size_t outlive_one(struct remote *breeder, struct stream *stream, struct stream survivors[2])
{
	int life_us = (int)(random() % 4 ? random() % 4000 : random() % 300);
	struct node *node = stream->node;
	struct name name;

	require_eq(write(breeder->channel, &life_us, sizeof(life_us)), sizeof(life_us));
	require_eq(read(breeder->channel, &name, sizeof(name)), sizeof(name));
	node_learn(node, name);
	stream->sent = stream->posted = 0;
	stream->has_failed = false;
	remote_notify(breeder);
	spin_until((stream_step(stream, !stream->has_failed), run_healthy(survivors, 2),
		    stream->has_failed && !stream->sends_open));
	/* A peer that has never been heard from may yet start, so receives wait for it. */
	for (size_t i = 0; stream->posted <= IN_FLIGHT && i < IN_FLIGHT; i++)
		fi_cancel(&node->ep->fid, &stream->in[i]);
	spin_until((stream_step(stream, false), !stream->receives_open));
	remote_await(breeder);
	drain_unexpected(node);
	must(fi_av_remove(node->av, &node->peer, 1, 0));
	return stream->posted;
}

struct usage {
	size_t descriptors, mappings, heap;
};

static struct usage settled_usage(void)
{
	/* Channels close on the control thread. */
	sleep_ms(300);
	progress();
	return (struct usage){ count_descriptors(), count_mappings(getpid(), NULL), heap_in_use() };
}

TEST(kills, the_survivors_go_on_and_their_memory_and_descriptors_level_off)
{
	const unsigned int kills = number_from("FABTESTS_KILLS", 500);
	struct remote breeder = remote_fork(breed_victims);
	struct usage early = { 0 }, late;
	struct stream stream, survivors[2];
	size_t busy_lives = 0;
	struct name name;
	struct pair pair;

	must(setenv("FI_KEEL_CLOSE_TIMEOUT", "0", 1));
	/* A victim that dies before its first greeting is looked for on the adapter. */
	must(setenv("FI_KEEL_PEER_TIMEOUT", "100ms", 1));
	srandom(number_from("FABTESTS_SEED", 1));
	pair = open_pair(.type = FI_EP_RDM, .caps = FI_DIRECTED_RECV);
	stream_open(&survivors[0], pair.a);
	stream_open(&survivors[1], pair.b);
	stream_open(&stream,
		    node_open(&(struct config){
			    .type = FI_EP_RDM, .caps = FI_DIRECTED_RECV, .beside = pair.a }));
	name = name_of(&stream.node->ep->fid);
	require_eq(write(breeder.channel, &name, sizeof(name)), sizeof(name));
	for (unsigned int i = 0; i < kills; i++) {
		size_t posted = survivors[0].posted;

		in_case("kill %u", i);
		busy_lives += outlive_one(&breeder, &stream, survivors) > 2 * IN_FLIGHT;
		spin_until((run_healthy(survivors, 2), survivors[0].posted > posted + IN_FLIGHT));
		if (i == kills / 2)
			early = settled_usage();
	}
	late = settled_usage();
	printf("# %zu of %u died busy; descriptors %zu, %zu; mappings %zu, %zu; heap %zu, %zu\n",
	       busy_lives, kills, early.descriptors, late.descriptors, early.mappings,
	       late.mappings, early.heap, late.heap);
	require(busy_lives > 0);
	require_eq(late.descriptors, early.descriptors);
	require_eq(late.mappings, early.mappings);
	require(late.heap < early.heap + 128 * KIB);
	require_eq(write(breeder.channel, &(int){ -1 }, sizeof(int)), sizeof(int));
	remote_join(&breeder);
}
