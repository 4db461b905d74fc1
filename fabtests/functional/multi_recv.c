/* SPDX-License-Identifier: BSD-2-Clause */
/* Receive buffers that take many messages each. */
#include "../common/fixture.h"

#define MIN_ROOM ((size_t)1024)
#define BUFFERS 2
#define PER_BUFFER 3
#define MESSAGES (BUFFERS * PER_BUFFER)

struct landing {
	struct buffer buf;
	size_t messages;
	bool released;
};

static void post_buffers(struct node *node, struct landing landings[BUFFERS])
{
	for (int i = 0; i < BUFFERS; i++)
		start_recv(node, .buf = landings[i].buf, .flags = FI_MULTI_RECV);
}

/* A release may ride on the buffer's last message or follow it, but never precede one. */
static void take_completion(struct node *node, struct landing landings[BUFFERS],
			    const size_t lens[PER_BUFFER], struct buffer arrived[MESSAGES])
{
	struct completion done = next_completion(node->rx_cq);
	size_t index = done.context != landings[0].buf.data;
	struct landing *landing = &landings[index];

	must(done.err);
	require(done.context == landing->buf.data && !landing->released);
	if (done.flags & FI_RECV) {
		require_eq(done.data / PER_BUFFER, index);
		require_eq(done.len, lens[done.data % PER_BUFFER]);
		require((uint8_t *)done.buf >= landing->buf.data);
		arrived[done.data] =
			slice(landing->buf, (uint8_t *)done.buf - landing->buf.data, done.len);
		landing->messages++;
	}
	if (done.flags & FI_MULTI_RECV) {
		require_eq(landing->messages, PER_BUFFER);
		landing->released = true;
	}
}

static void check_packing(struct pair pair, const size_t lens[PER_BUFFER], bool unexpected)
{
	/* Exactly the last message leaves less than the minimum. */
	size_t room = lens[0] + lens[1] + lens[2] + MIN_ROOM - 1;
	struct landing landings[BUFFERS] = { { .buf = new_buffer(pair.b, .len = room) },
					     { .buf = new_buffer(pair.b, .len = room) } };
	struct buffer arrived[MESSAGES] = { 0 };

	in_case("%zu, %zu and %zu bytes", lens[0], lens[1], lens[2]);
	if (!unexpected)
		post_buffers(pair.b, landings);
	for (int n = 0; n < MESSAGES; n++)
		start_send(pair.a, .call = CALL_DATA, .data = n,
			   .buf = new_buffer(pair.a, .len = lens[n % PER_BUFFER], .seed = 1 + n));
	if (unexpected) {
		await_arrival(pair.a, pair.b);
		post_buffers(pair.b, landings);
	}

	while (!landings[0].released || !landings[1].released)
		take_completion(pair.b, landings, lens, arrived);
	for (int n = 0; n < MESSAGES; n++)
		require(arrived[n].data && holds(arrived[n], 1 + n));
	await_successes(pair.a->tx_cq, MESSAGES);
}

static void check_every_mix(enum fi_ep_type type, bool unexpected)
{
	static const size_t mixes[][PER_BUFFER] = {
		{ EAGER_LEN, 64, EAGER_LEN },
		{ RENDEZVOUS_LEN, RENDEZVOUS_LEN, RENDEZVOUS_LEN },
		/* The eager message uses up the buffer while the others are still being read. */
		{ RENDEZVOUS_LEN, RENDEZVOUS_LEN, EAGER_LEN },
	};
	struct pair pair = open_pair(.type = type, .caps = FI_MULTI_RECV);
	size_t min_room = MIN_ROOM;
	size_t size = sizeof(min_room);

	/* After fi_enable, as MPICH does it. */
	must(fi_setopt(&pair.b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_room, size));
	min_room = 0;
	must(fi_getopt(&pair.b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_room, &size));
	require_eq(min_room, MIN_ROOM);

	for (size_t i = 0; i < ARRAY_SIZE(mixes); i++)
		check_packing(pair, mixes[i], unexpected);
	exchange(pair.a, pair.b, TINY_LEN);
}

TEST_RDM_AND_FRAMED(multi_recv, expected_messages_are_packed_and_the_release_comes_last)
{
	check_every_mix(type, false);
}

TEST_RDM_AND_FRAMED(multi_recv, unexpected_messages_are_packed_and_the_release_comes_last)
{
	check_every_mix(type, true);
}

#define DEFAULT_MIN_ROOM (16 * KIB)

TEST_RDM_AND_FRAMED(multi_recv, by_default_no_message_of_up_to_16_kib_is_truncated)
{
	struct pair pair = open_pair(.type = type, .caps = FI_MULTI_RECV);
	struct buffer out = new_buffer(pair.a, .len = DEFAULT_MIN_ROOM, .seed = 1);
	struct buffer first = new_buffer(pair.b, .len = 2 * out.len);
	struct buffer second = new_buffer(pair.b, .len = out.len);
	size_t min_room = 0, size = sizeof(min_room);

	must(fi_getopt(&pair.b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_room, &size));
	require_eq(min_room, DEFAULT_MIN_ROOM);
	start_recv(pair.b, .buf = first, .flags = FI_MULTI_RECV);
	start_recv(pair.b, .buf = second, .flags = FI_MULTI_RECV);
	start_send(pair.a, .buf = out);
	require_eq(await_received(pair.b, first, out).flags & FI_MULTI_RECV, 0);
	start_send(pair.a, .buf = slice(out, 0, 1));
	require_flags(await_success(pair.b->rx_cq, first.data).flags, FI_MULTI_RECV);
	start_send(pair.a, .buf = out);
	require_flags(await_received(pair.b, second, out).flags, FI_MULTI_RECV);
	await_successes(pair.a->tx_cq, 3);
}

TEST_RDM_AND_FRAMED(multi_recv, a_buffer_below_the_minimum_takes_one_message_and_is_released)
{
	struct pair pair = open_pair(.type = type, .caps = FI_MULTI_RECV);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);

	for (int unexpected = 0; unexpected <= 1; unexpected++) {
		struct landing landings[BUFFERS] = { { .buf = new_buffer(pair.b, .len = KIB) },
						     { .buf = new_buffer(pair.b, .len = KIB) } };

		if (!unexpected)
			post_buffers(pair.b, landings);
		for (int n = 0; n < BUFFERS; n++) {
			start_send(pair.a, .buf = fill(out, 1 + n));
			await_sent(pair.a, out);
		}
		if (unexpected) {
			await_arrival(pair.a, pair.b);
			post_buffers(pair.b, landings);
		}
		for (int n = 0; n < BUFFERS; n++)
			require_flags(
				await_received(pair.b, landings[n].buf, fill(out, 1 + n)).flags,
				FI_MULTI_RECV);
	}
}
