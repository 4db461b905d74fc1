/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers that cannot be pinned, and a process that may pin very little. */
#include <errno.h>
#include <rdma/fi_ext_keel.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/fixture.h"
#include "../common/process.h"
#include "verbs.h"

TEST(rdm_memory, messages_larger_than_the_locked_memory_limit_cross_in_pieces)
{
	const size_t limit = 8 * MIB;
	struct buffer out[2], in[2];
	struct node *nodes[2];
	struct pair pair;

	limit_locked_memory(limit);
	pair = open_pair(.type = FI_EP_RDM);
	nodes[0] = pair.a;
	nodes[1] = pair.b;
	for (int i = 0; i < 2; i++) {
		out[i] = new_buffer(nodes[i], .len = limit + MIB + 1, .seed = i + 1);
		in[i] = new_buffer(nodes[i], .len = out[i].len);
		start_send(nodes[i], .buf = out[i], .tag = 1);
	}
	for (int i = 0; i < 2; i++)
		start_recv(nodes[i], .buf = in[i], .tag = 1);
	for (int i = 0; i < 2; i++) {
		await_received(nodes[i], in[i], out[!i]);
		await_sent(nodes[!i], out[!i]);
	}
}

TEST(rdm_memory, unmatched_messages_do_not_use_up_what_a_matched_one_needs)
{
	const size_t unmatched = 300;
	struct buffer out, in;
	struct pair pair;

	limit_locked_memory(8 * MIB);
	pair = open_pair(.type = FI_EP_RDM);
	out = new_buffer(pair.a, .len = UNBUFFERED_LEN, .seed = 1);
	in = new_buffer(pair.b, .len = out.len);
	for (size_t n = 0; n < unmatched; n++)
		start_send(pair.a, .buf = out, .tag = 1);
	exchange(pair.a, pair.b, 2 * MIB);
	for (size_t n = 0; n < unmatched; n++) {
		start_recv(pair.b, .buf = fill(in, 0), .tag = 1);
		await_received(pair.b, in, out);
	}
	await_successes(pair.a->tx_cq, unmatched);
}

TEST(rdm_memory, acks_get_through_when_sends_that_wait_for_them_could_hold_every_buffer)
{
	const size_t count = 200;
	struct node *nodes[2];
	struct pair pair;

	limit_locked_memory(2 * MIB);
	must(setenv("FI_KEEL_INLINE_SIZE", "0", 1));
	pair = open_warm_pair(.type = FI_EP_RDM);
	nodes[0] = pair.a;
	nodes[1] = pair.b;
	for (size_t n = 0; n < 2 * count; n++)
		must(try_send(nodes[n % 2], .buf = new_buffer(nodes[n % 2], .len = TINY_LEN),
			      .tag = 1, .flags = FI_DELIVERY_COMPLETE));
	await_successes(pair.a->tx_cq, count);
	await_successes(pair.b->tx_cq, count);
}

#define INJECTS 48

/* Each message has to arrive before the next is sent, so nothing later can free its buffer. */
static void inject_without_more_memory(struct node *from, struct node **to, const fi_addr_t *peers,
				       size_t count)
{
	struct buffer out = new_buffer(from, .len = KIB);

	verbs_disguise.writable_region_errno = ENOMEM;
	for (size_t n = 0; n < INJECTS; n++) {
		struct buffer in = new_buffer(to[n % count], .len = out.len);

		in_case("message %zu", n);
		start_recv(to[n % count], .buf = in, .tag = 1);
		start_send(from, .call = CALL_INJECT, .buf = fill(out, n + 1), .tag = 1,
			   .peer = &peers[n % count]);
		await_received(to[n % count], in, fill(out, n + 1));
	}
}

TEST_RDM_AND_FRAMED(memory, injects_arrive_when_the_bounce_buffers_cannot_grow)
{
	struct pair pair = open_warm_pair(.type = type);

	inject_without_more_memory(pair.a, &pair.b, &pair.a->peer, 1);
	/* A keepalive would free the buffers too, after a stall of a second or more. */
	if (type == FI_EP_RDM) {
		struct fi_keel_peer_totals totals;

		must(fi_get_val(&pair.a->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
		require_eq(totals.probes, 0);
	}
}

/* An RDM endpoint starts with 8 bounce buffers, which all its peers share. */
TEST(rdm_memory, idle_peers_do_not_keep_the_bounce_buffers_when_those_cannot_grow)
{
	const struct config config = { .type = FI_EP_RDM };
	struct node *from = node_open(&config), *to[12];
	fi_addr_t peers[ARRAY_SIZE(to)];

	for (size_t i = 0; i < ARRAY_SIZE(to); i++) {
		to[i] = node_open(&config);
		pair_warm(pair_introduce(from, to[i]));
		peers[i] = from->peer;
	}
	inject_without_more_memory(from, to, peers, ARRAY_SIZE(to));
}

TEST_RDM_AND_FRAMED(memory, a_receive_buffer_that_cannot_be_pinned_is_filled_by_copying)
{
	/* EFAULT is what Linux returns for a shared mapping of a file. */
	static const int errors[] = { EFAULT, ENOMEM };
	struct pair pair = open_warm_pair(.type = type);

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		verbs_disguise.writable_region_errno = errors[i];
		exchange(pair.a, pair.b, 5 * RENDEZVOUS_LEN + 1);
	}
}

/* A dying adapter refuses registrations before its event comes, and a spare may take over. */
TEST(rdm_memory, a_registration_that_the_adapter_fails_does_not_fail_the_message)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);

	for (int at_receiver = 0; at_receiver <= 1; at_receiver++) {
		struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1);
		struct buffer in = new_buffer(pair.b, .len = out.len);

		in_case("at the %s", at_receiver ? "receiver" : "sender");
		verbs_disguise.next_region_errno = at_receiver ? 0 : EIO;
		start_send(pair.a, .buf = out, .tag = 1, .flags = FI_MATCH_COMPLETE);
		require_eq(verbs_disguise.next_region_errno, 0);
		verbs_disguise.next_region_errno = at_receiver ? EIO : 0;
		start_recv(pair.b, .buf = in, .tag = 1);
		await_received(pair.b, in, out);
		await_sent(pair.a, out);
		require_eq(verbs_disguise.next_region_errno, 0);
	}
}

TEST(rdm_memory, an_unusable_buffer_fails_its_own_operation_and_no_other)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct buffer good = new_buffer(pair.a, .len = UNBUFFERED_LEN, .seed = 1);
	struct buffer bad = { .len = good.len };

	/* Before 6.2, Linux would pin a private mapping in spite of its protection. */
	bad.data = mmap(NULL, bad.len, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(bad.data != MAP_FAILED);
	require_eq(try_send(pair.a, .buf = bad, .tag = 1), -FI_EFAULT);

	start_send(pair.a, .buf = good, .tag = 1);
	start_recv(pair.b, .buf = bad, .tag = 1);
	await_error(pair.b->rx_cq, bad.data, FI_EFAULT);
	await_error(pair.a->tx_cq, good.data, FI_EREMOTEIO);

	in_case("a message that has been buffered");
	start_send(pair.a, .buf = slice(good, 0, RENDEZVOUS_LEN), .tag = 1);
	await_sent(pair.a, good);
	start_recv(pair.b, .buf = bad, .tag = 1);
	await_error(pair.b->rx_cq, bad.data, FI_EFAULT);
	exchange(pair.a, pair.b, RENDEZVOUS_LEN);
}
