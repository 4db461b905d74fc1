/* SPDX-License-Identifier: BSD-2-Clause */
/* What depends on the simulated device. Each suite is run in the worlds that its comment names. */
#include "../sim/sim.h"
#include "dgram.h"

static void require_sums_by(const struct node *node, enum fi_keel_csum who)
{
	require_eq(int_option(node, FI_KEEL_OPT_TX_CSUM), who);
	require_eq(int_option(node, FI_KEEL_OPT_RX_CSUM), who);
}

/* mlx4 on InfiniBand. */
TEST(offload, the_adapter_makes_and_checks_the_sums)
{
	require_sums_by(open_dgram(.checksums = true), FI_KEEL_CSUM_ADAPTER);
}

/* Every other device that has UD, whatever its capability bits claim. */
TEST(no_offload, software_makes_and_checks_the_sums)
{
	require_sums_by(open_dgram(.checksums = true), FI_KEEL_CSUM_SOFTWARE);
}

/* qedr and cxgb4. */
TEST(no_ud, no_datagram_entry_is_offered)
{
	require(is_offered(FI_EP_RDM));
	require(!is_offered(FI_EP_DGRAM));
}

/* An InfiniBand port without IPoIB. */
TEST(af_ib, datagram_endpoints_are_named_by_gid)
{
	require_eq(name_of(&open_dgram()->ep->fid).addr.ss_family, AF_IB);
}

static struct node *open_on(const char *device)
{
	struct fi_info *info = dgram_entries();

	while (info && strcmp(info->nic->device_attr->name, device) != 0)
		info = info->next;
	require(info);
	return open_dgram(.info = info, .checksums = true);
}

/* mlx4, and then mlx5, both on InfiniBand. */
TEST(mixed, every_pairing_of_adapter_and_software_agrees_on_the_sums)
{
	static const char *const devices[] = { "sim0", "sim1" };

	for (int from = 0; from < 2; from++) {
		for (int to = 0; to < 2; to++) {
			struct pair pair =
				pair_introduce(open_on(devices[from]), open_on(devices[to]));

			require_sums_by(pair.a,
					from ? FI_KEEL_CSUM_SOFTWARE : FI_KEEL_CSUM_ADAPTER);
			exchange_every_shape(pair.a, pair.b);
		}
	}
}

/* InfiniBand. */
TEST(subnet, handles_survive_a_new_lid)
{
	struct pair pair = pair_warm(open_dgram_pair(.caps = FI_SOURCE));

	sim("lid sim0:1 77");
	require_eq(reach(pair.a, pair.b).source, pair.b->peer);
	require_eq(reach(pair.b, pair.a).source, pair.a->peer);
}

static void lose_device(const char *command)
{
	struct pair pair = pair_warm(open_dgram_pair());
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer in = new_buffer(pair.a, .len = TINY_LEN);
	struct node *gone = open_dgram();

	/* This send waits for its route. */
	node_learn(pair.a, name_of(&gone->ep->fid));
	release(&gone->ep->fid);
	start_send(pair.a, .buf = out);
	start_recv(pair.a, .buf = in);
	sim("%s", command);
	await_error(pair.a->tx_cq, out.data, FI_ENODEV);
	await_error(pair.a->rx_cq, in.data, FI_ENODEV);
	require_eq(try_send(pair.a, .buf = out), -FI_ENODEV);
	require_eq(try_recv(pair.a, .buf = in), -FI_ENODEV);
	require_quiet(pair.a->tx_cq);
	release_all();
	require_eq(sim("count objects"), 0);
}

/* Any device that has UD. */
TEST(loss, removal_fails_each_waiting_operation_and_everything_closes)
{
	lose_device("remove sim0");
	sim("add sim0");
	pair_warm(open_dgram_pair());
}

TEST(loss, failure_fails_each_waiting_operation_and_everything_closes)
{
	lose_device("fatal sim0");
}

TEST(loss, a_qp_that_breaks_is_started_again_with_its_receives)
{
	struct pair pair = pair_warm(open_dgram_pair());
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer in = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer reply = new_buffer(pair.b, .len = TINY_LEN, .seed = 1);

	start_recv(pair.a, .buf = in);
	sim("break-qp 1 before");
	start_send(pair.a, .buf = out);
	require(next_completion(pair.a->tx_cq).context == out.data);
	require_eq(sim("count broken-qps"), 1);
	reach(pair.a, pair.b);
	start_send(pair.b, .buf = reply);
	await_received(pair.a, in, reply);
}
