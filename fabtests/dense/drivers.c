/* SPDX-License-Identifier: BSD-2-Clause */
/* Habits of single drivers. Each suite needs the world that sim-dense.sh gives it. */
#include <sched.h>

#include "../common/access.h"
#include "../common/fixture.h"
#include "../sim/sim.h"

TEST_EACH_TYPE(no_inline, small_messages_and_writes_arrive)
{
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA);

	exchange(pair.a, pair.b, TINY_LEN);
	exchange_largest_inject(pair.a, pair.b);
	write_and_read(pair.a, pair.b, TINY_LEN);
}

/* An inject that is not inline needs a bounce buffer, which is registered. */
static bool injects_inline(size_t queue_size, size_t len)
{
	struct pair pair = open_pair(.type = FI_EP_MSG, .queue_size = queue_size);
	struct buffer out = new_buffer(pair.a, .len = len), in = new_buffer(pair.b, .len = len);
	long before = sim("count registrations");

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .call = CALL_INJECT, .buf = out);
	await_received(pair.b, in, out);
	return sim("count registrations") == before;
}

TEST(deep_queue, takes_no_inline_space_from_later_ones)
{
	require(!injects_inline(4096, 256));
	require(injects_inline(64, 256));
}

static struct buffer refused_region(struct node *node)
{
	return region_over(node, new_buffer(node, .len = EAGER_LEN), FI_REMOTE_READ);
}

TEST_EACH_TYPE(blame, a_refusal_goes_to_the_write_and_not_to_the_inject_before_it)
{
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA);
	struct buffer message = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN), target = refused_region(pair.b);

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .call = CALL_INJECT, .buf = message);
	await_received(pair.b, in, message);
	start_write(pair.a, .buf = out, .remote = target);
	await_error(pair.a->tx_cq, out.data, FI_EACCES);
	require_quiet(pair.a->tx_cq);
}

enum {
	WRITES = 9,
	BAD_WRITE = 5
};

/* The target clears what has landed, so a write that landed twice would show. */
static void clear_landed(struct buffer target, int *landings)
{
	for (int i = 0; i < WRITES; i++) {
		if (!holds(slot(target, i, EAGER_LEN), 1))
			continue;
		fill(slot(target, i, EAGER_LEN), 0);
		landings[i]++;
	}
}

TEST(merged_blame, only_the_refused_write_fails_and_each_other_lands_once)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	struct buffer target = new_region(pair.b, .len = WRITES * EAGER_LEN);
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	struct buffer refused = refused_region(pair.b);
	int landings[WRITES] = { 0 };
	struct completion done;

	for (int i = 0; i < WRITES; i++)
		start_write(pair.a, .buf = out, .context = &landings[i],
			    .remote = i == BAD_WRITE ? refused : slot(target, i, EAGER_LEN),
			    .flags = i + 1 < WRITES ? FI_MORE : 0);
	for (int i = 0; i < WRITES; i++) {
		spin_until((clear_landed(target, landings), poll_completion(pair.a->tx_cq, &done)));
		require_eq(done.err, done.context == &landings[BAD_WRITE] ? FI_EACCES : 0);
	}
	clear_landed(target, landings);
	for (int i = 0; i < WRITES; i++)
		require_eq(landings[i], i != BAD_WRITE);
	pair_warm(pair);
}

TEST(vectors, a_domain_takes_the_vector_of_its_cpu)
{
	cpu_set_t allowed, one;

	must(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int cpu = 0, tried = 0; cpu < CPU_SETSIZE && tried < 2; cpu++) {
		long before = sim("count cqs-on-vector %d", cpu % 16);

		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		must(sched_setaffinity(0, sizeof(one), &one));
		node_open(&(struct config){ .type = FI_EP_RDM });
		require_eq(sim("count cqs-on-vector %d", cpu % 16), before + 1);
		tried++;
	}
}

TEST(vectors, fi_affinity_chooses_another)
{
	struct fi_info *info = entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }));
	struct fi_cq_attr attr = { .flags = FI_AFFINITY };
	struct fid_domain *domain;
	struct fid_cq *cq;

	must(fi_domain(fabric_open(info), info, &domain, NULL));
	own(&domain->fid);
	attr.signaling_vector = sim("count cqs-on-vector 5") ? 6 : 5;
	must(fi_cq_open(domain, &attr, &cq, NULL));
	require_eq(sim("count cqs-on-vector %d", attr.signaling_vector), 1);
	require_eq(sim("count cqs"), 1);
	must(fi_close(&cq->fid));
}
