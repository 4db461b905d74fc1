/* SPDX-License-Identifier: BSD-2-Clause */
#include "recovery.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

void notice_faults_quickly(void)
{
	set_keel("ACK_TIMEOUT", "16ms");
	set_keel("RETRY_COUNT", "1");
}

struct pair settle(struct pair pair)
{
	long posts;

	do {
		posts = sim("count posts");
		poll_for(2);
	} while (sim("count posts") != posts);
	return pair;
}

struct fi_keel_peer_totals peer_totals(struct node *node)
{
	struct fi_keel_peer_totals totals;

	must(fi_get_val(&node->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
	return totals;
}

long breaks_so_far(void)
{
	return sim("count broken-qps") + sim("count broken-handshakes");
}

void disarm_breaks(void)
{
	sim("break-again 0");
	sim("break-qp 0");
	sim("break-handshake 0");
}

static atomic_bool closed;

static void *poll_until_closed(void *cq)
{
	while (!closed) {
		fi_cq_read(cq, NULL, 0);
		sched_yield();
	}
	return NULL;
}

void close_beside_peer(struct pair pair)
{
	pthread_t thread;

	closed = false;
	must(pthread_create(&thread, NULL, poll_until_closed, pair.b->rx_cq));
	release(&pair.a->ep->fid);
	closed = true;
	must(pthread_join(thread, NULL));
}

void close_and_count_objects(void)
{
	release_all();
	/* The real librdmacm keeps its context. */
	require_eq(sim("count objects"), on_simulator() ? 0 : sim("count contexts"));
}

void poll_for(int ms)
{
	for (int64_t end = now_ms() + ms; now_ms() < end; sleep_ms(1))
		progress();
}
