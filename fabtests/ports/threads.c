/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads that work, open and close while the link flaps. Most useful under TSan. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "watch.h"

#define POLLERS 4

/* Relaxed throughout, so that the test adds no order between the threads that would hide a race. */
static atomic_bool stop;

struct worker {
	pthread_t thread;
	struct node *node;
	struct buffer out, in;
	atomic_uint rounds;
};

static bool next_round(struct worker *worker)
{
	atomic_fetch_add_explicit(&worker->rounds, 1, memory_order_relaxed);
	sched_yield();
	return !atomic_load_explicit(&stop, memory_order_relaxed);
}

static void *send_to_self(void *argument)
{
	struct worker *worker = argument;
	struct node *node = worker->node;
	struct completion done;
	unsigned int seed = 0;

	do {
		must(try_recv(node, .buf = worker->in));
		must(try_send(node, .buf = fill(worker->out, ++seed)));
		for (int i = 0; i < 2; i++) {
			spin_until(poll_completion(node->tx_cq, &done));
			require_eq(-done.err, 0);
		}
		require(holds(worker->in, seed));
	} while (next_round(worker));
	return NULL;
}

static void *open_and_close(void *argument)
{
	struct worker *worker = argument;
	struct fi_info *info = worker->node->info;

	do {
		struct fid_fabric *fabric;
		struct fid_domain *domain;
		struct fid_eq *eq;

		must(fi_fabric(info->fabric_attr, &fabric, NULL));
		must(fi_eq_open(fabric, &(struct fi_eq_attr){ 0 }, &eq, NULL));
		subscribe(eq, FI_KEEL_SUB_ALL);
		must(fi_domain(fabric, info, &domain, NULL));
		port_now(&eq->fid);
		must(fi_close(&domain->fid));
		must(fi_close(&eq->fid));
		must(fi_close(&fabric->fid));
	} while (next_round(worker));
	return NULL;
}

static void await_a_round_of_each(struct worker *workers)
{
	for (int i = 0; i <= POLLERS; i++) {
		unsigned int rounds =
			atomic_load_explicit(&workers[i].rounds, memory_order_relaxed);

		spin_until(atomic_load_explicit(&workers[i].rounds, memory_order_relaxed) > rounds);
	}
}

TEST(threads, four_poll_their_domains_while_a_fifth_opens_and_closes_and_the_link_flaps)
{
	struct worker *workers = scratch((POLLERS + 1) * sizeof(*workers));
	struct fid_eq *eq = watch(SUB_LINK);

	for (int i = 0; i <= POLLERS; i++) {
		struct node *node =
			node_open(&(struct config){ .type = FI_EP_RDM, .one_cq = true });
		size_t len = i % 2 ? RENDEZVOUS_LEN : TINY_LEN;

		node_learn(node, name_of(&node->ep->fid));
		workers[i].node = node;
		workers[i].out = new_buffer(node, .len = len);
		workers[i].in = new_buffer(node, .len = len);
	}
	for (int i = 0; i <= POLLERS; i++)
		must(pthread_create(&workers[i].thread, NULL,
				    i < POLLERS ? send_to_self : open_and_close, &workers[i]));
	for (int flap = 0; flap < 10; flap++) {
		await_a_round_of_each(workers);
		flap_in_step(eq, 1);
	}
	await_a_round_of_each(workers);
	atomic_store_explicit(&stop, true, memory_order_relaxed);
	for (int i = 0; i <= POLLERS; i++)
		must(pthread_join(workers[i].thread, NULL));
	require_no_entry(eq, 0);
}
