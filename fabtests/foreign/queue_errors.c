/* SPDX-License-Identifier: BSD-2-Clause */
/* A hardware CQ or SRQ fails, on a device that reports nothing else. */
#include <rdma/fi_ext_keel.h>

#include "../common/traffic.h"
#include "scene.h"

#define QUEUE_LOST "this domain no longer uses the adapter"

/* The device is unharmed, so a new domain works, and none of the old one's objects is left. */
static void require_work_fails(enum fi_ep_type type, const char *fault)
{
	struct pair pair = open_warm_pair(.type = type);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);
	struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN);
	int logged = log_count(QUEUE_LOST);

	start_recv(pair.b, .buf = in, .tag = type == FI_EP_RDM);
	if (type == FI_EP_RDM)
		start_send(pair.a, .buf = out);
	simulate(fault);
	await_error(pair.b->rx_cq, in.data, type == FI_EP_RDM ? FI_ENODEV : FI_ECANCELED);
	if (type == FI_EP_RDM)
		await_error(pair.a->tx_cq, out.data, FI_ENODEV);
	wait_until(log_count(QUEUE_LOST) == logged + 2);
	require_eq(try_send(pair.a, .buf = out), -FI_ENODEV);
	open_warm_pair(.type = type);
	release_all();
	require_eq(simulate("count objects"), 0);
}

TEST_EACH_TYPE(queue_error, work_fails_with_the_cq)
{
	log_capture();
	require_work_fails(type, "cq-error sim0");
}

TEST(rdm_queue_error, work_fails_with_the_srq)
{
	log_capture();
	require_work_fails(FI_EP_RDM, "srq-error sim0");
}

/* A write that may have landed fails if its target loses the adapter, so there are none. */
static void require_traffic_moves(const char *fault)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	struct traffic *traffic = start_traffic(pair, .kinds = TRAFFIC_SEND | TRAFFIC_READ,
						.count = 200, .both_ways = true);
	struct fi_keel_peer_totals totals;

	traffic_run_until(traffic, 100);
	simulate(fault);
	traffic_finish(traffic);
	write_and_read(pair.a, pair.b, RENDEZVOUS_LEN);
	must(fi_get_val(&pair.a->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
	require(totals.on_spare_path == 1 && !totals.failed);
}

TEST(spare_queue_error, traffic_moves_to_a_spare_adapter_when_the_cq_fails)
{
	require_traffic_moves("cq-error sim0");
}

TEST(spare_queue_error, traffic_moves_to_a_spare_adapter_when_the_srq_fails)
{
	require_traffic_moves("srq-error sim0");
}

TEST(spare_queue_error, work_fails_when_the_spares_cq_fails_too)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	await_arrival(pair.a, pair.b);
	simulate("cq-error sim0");
	pair_warm(pair);
	start_recv(pair.b, .buf = in);
	simulate("cq-error sim1");
	await_error(pair.b->rx_cq, in.data, FI_ENODEV);
}
