/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_THREAD_SAFE: several threads on one endpoint and one CQ. */
#include <pthread.h>
#include <stdatomic.h>

#include "../common/fixture.h"

#define THREADS 4
#define ROUNDS 100

/* Any thread may read any thread's completion, and hands it over through this. */
struct request {
	atomic_int completions;
	struct completion done;
};

struct worker {
	struct pair pair;
	uint64_t tag;
	struct buffer out;
	struct buffer in;
	struct request send;
	struct request recv;
	pthread_t thread;
};

static void dispatch(struct fid_cq *cq)
{
	struct completion done;

	if (poll_completion(cq, &done)) {
		struct request *request = done.context;

		must(done.err);
		request->done = done;
		request->completions++;
	}
}

static bool finished(struct worker *worker, int round)
{
	dispatch(worker->pair.a->tx_cq);
	dispatch(worker->pair.b->rx_cq);
	return worker->send.completions >= round && worker->recv.completions >= round;
}

static void *work(void *arg)
{
	static const size_t lens[] = { TINY_LEN, EAGER_LEN, TINY_LEN, EAGER_LIMIT + 1 };
	struct worker *worker = arg;

	for (int round = 1; round <= ROUNDS; round++) {
		size_t len = lens[round % ARRAY_SIZE(lens)];
		struct buffer out = fill(slice(worker->out, 0, len), worker->tag * ROUNDS + round);

		start_recv(worker->pair.b, .buf = worker->in, .tag = worker->tag,
			   .context = &worker->recv);
		start_send(worker->pair.a, .buf = out, .tag = worker->tag,
			   .context = &worker->send);
		spin_until(finished(worker, round));
		require_eq(worker->send.completions, round);
		require_eq(worker->recv.completions, round);
		require_eq(worker->recv.done.len, len);
		require(holds(slice(worker->in, 0, len), out.seed));
	}
	return NULL;
}

TEST(rdm_threads, threads_share_an_endpoint_and_its_cq_in_both_directions)
{
	struct pair pair =
		open_pair(.type = FI_EP_RDM, .threading = FI_THREAD_SAFE, .one_cq = true);
	struct worker *workers = scratch(THREADS * sizeof(*workers));

	for (int i = 0; i < THREADS; i++) {
		struct worker *worker = &workers[i];

		worker->pair = i % 2 ? pair : (struct pair){ pair.b, pair.a };
		worker->tag = 1 + i;
		worker->out = new_buffer(worker->pair.a, .len = EAGER_LIMIT + 1);
		worker->in = new_buffer(worker->pair.b, .len = EAGER_LIMIT + 1);
	}
	for (int i = 0; i < THREADS; i++)
		must(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	for (int i = 0; i < THREADS; i++)
		must(pthread_join(workers[i].thread, NULL));
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->tx_cq);
}
