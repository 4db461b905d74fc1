/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses and MACs that change, on RoCE, and the GID slots that keel has to let go of. */
#include "../common/traffic.h"
#include "watch.h"

#define OPERATIONS 4

static bool is_listed(struct fid_eq *eq, union ibv_gid gid)
{
	struct fi_keel_gid gids[16];
	struct fi_keel_list list = { .items = gids,
				     .item_size = sizeof(*gids),
				     .count = ARRAY_SIZE(gids) };
	bool found = false;

	must(fi_get_val(&eq->fid, FI_KEEL_GIDS, &list));
	for (size_t i = 0; i < list.count; i++)
		found |= is_gid(gids[i].address, gid);
	return found;
}

static void change_mac(struct fid_eq *eq, enum mac from, enum mac to)
{
	struct fi_keel_port_entry entry;

	cable_set_mac(to);
	entry = await_entry(eq, FI_KEEL_ADDR_CHANGE);
	must(strcmp(entry.device, cable_device()));
	require_eq(entry.port, 1);
	require(is_gid(entry.old_address, cable_default_gid(from)));
	require(is_gid(entry.new_address, cable_default_gid(to)));
	require_eq(entry.flags, 0);
	require_no_entry(eq, SETTLE_MS);
}

TEST(address, a_new_mac_is_one_entry_with_the_old_and_the_new_gid)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	change_mac(eq, FIRST_MAC, OTHER_MAC);
	change_mac(eq, OTHER_MAC, FIRST_MAC);
}

TEST(address, a_gid_that_only_moves_to_another_slot_is_no_entry)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	/* Its connection holds the address's slot while the kernel adds the address again. */
	open_warm_pair(.type = FI_EP_RDM);
	change_mac(eq, FIRST_MAC, OTHER_MAC);
	change_mac(eq, OTHER_MAC, FIRST_MAC);
}

TEST(address, one_that_goes_and_returns_is_one_entry_each_time)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);
	struct fi_keel_port_entry gone, back;

	cable_set_address(false);
	gone = await_entry(eq, FI_KEEL_ADDR_CHANGE);
	require(is_gid(gone.old_address, cable_address_gid()));
	require_eq(gone.new_address.type, FI_KEEL_GID_NONE);
	require_eq(gone.flags, 0);
	require(!is_listed(eq, cable_address_gid()));

	cable_set_address(true);
	back = await_entry(eq, FI_KEEL_ADDR_CHANGE);
	require_eq(back.old_address.type, FI_KEEL_GID_NONE);
	require(is_gid(back.new_address, cable_address_gid()));
	require(back.new_address.ifindex && back.new_address.ifindex == gone.old_address.ifindex);
	require(is_listed(eq, cable_address_gid()));
	require_no_entry(eq, SETTLE_MS);
}

TEST_MSG_AND_RDM(address, its_slot_is_released_while_the_application_does_not_poll)
{
	open_warm_pair(.type = type);
	cable_set_address(false);
	spin_until(!cable_held_slots());
	cable_set_address(true);
}

static void await_one_error_each(struct fid_cq *cq, struct buffer buffers)
{
	bool failed[OPERATIONS] = { false };

	for (int i = 0; i < OPERATIONS; i++) {
		struct completion done = next_completion(cq);
		size_t nth = ((uint8_t *)done.context - buffers.data) / EAGER_LEN;

		require(done.err && nth < OPERATIONS && !failed[nth]);
		failed[nth] = true;
	}
	require_quiet(cq);
}

TEST(msg_address, losing_it_gives_fi_shutdown_and_one_error_for_each_operation)
{
	struct pair pair = open_warm_pair(.type = FI_EP_MSG);
	struct buffer in = new_buffer(pair.a, .len = OPERATIONS * EAGER_LEN);
	struct buffer out = new_buffer(pair.a, .len = OPERATIONS * EAGER_LEN);

	/* The peer posts nothing, so all of these wait. */
	for (int i = 0; i < OPERATIONS; i++) {
		start_recv(pair.a, .buf = slot(in, i, EAGER_LEN));
		start_send(pair.a, .buf = slot(out, i, EAGER_LEN));
	}
	cable_set_address(false);
	await_event(pair.a->eq, FI_SHUTDOWN, &pair.a->ep->fid);
	await_event(pair.b->eq, FI_SHUTDOWN, &pair.b->ep->fid);
	await_one_error_each(pair.a->rx_cq, in);
	await_one_error_each(pair.a->tx_cq, out);
	require_no_entry(pair.a->eq, 0);
	require(try_send(pair.a, .buf = slot(out, 0, EAGER_LEN)) < 0);
	cable_set_address(true);
}

TEST(msg_address, a_passive_endpoint_returns_with_it_under_the_same_name)
{
	struct listener *listener = listener_open(&(struct config){ .type = FI_EP_MSG });
	struct name name = name_of(&listener->pep->fid);

	cable_set_address(false);
	spin_until(!cable_held_slots());
	cable_set_address(true);
	pair_warm(connect_when_listening(listener));
	require(same_name(name_of(&listener->pep->fid), name));
}

TEST(msg_route, a_rejection_that_cannot_be_routed_waits_and_leaves_rdma_cm_alive)
{
	struct config config = { .type = FI_EP_MSG };
	struct listener *listener;
	struct event request;
	struct node *client;

	must(fi_getinfo(API_VERSION, CABLE_IPV6_ADDRESS, NULL, FI_SOURCE, hints_for(&config),
			&config.info));
	own_info(config.info);
	listener = listener_open(&config);
	client = client_connect(listener, NULL, 0);
	request = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
	cable_set_ipv6_route(false);
	must(fi_reject(listener->pep, request.info->handle, NULL, 0));
	sleep_ms(100);
	cable_set_ipv6_route(true);
	require(next_event(client->eq).err);
	pair_warm(listener_accept(listener, client_connect(listener, NULL, 0)));
}

TEST(rdm_address, endpoints_return_with_it_for_old_peers_and_for_new)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct name name = name_of(&pair.b->ep->fid);
	struct node *newcomer;

	cable_set_address(false);
	spin_until(!cable_held_slots());
	cable_set_address(true);
	pair_warm(pair);
	newcomer = node_open(&(struct config){ .type = FI_EP_RDM });
	node_learn(newcomer, name);
	exchange(newcomer, pair.b, RENDEZVOUS_LEN);
}

TEST(address, twenty_changes_of_the_mac_and_back_under_traffic_leak_no_slot)
{
	const size_t changes = 2 * (size_t)20, spacing = 20;
	struct listener *listener = listener_open(&(struct config){ .type = FI_EP_MSG });
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	struct traffic *traffic = start_traffic(
		pair, .kinds = TRAFFIC_ALL, .count = (changes + 4) * spacing, .both_ways = true);

	for (size_t i = 1; i <= changes; i++) {
		in_case("change %zu", i);
		/* Every other time, the MAC is changed back with no traffic in between. */
		if (i % 4)
			traffic_run_until(traffic, i * spacing);
		cable_set_mac(i % 2 ? OTHER_MAC : FIRST_MAC);
	}
	traffic_finish(traffic);
	spin_until(!cable_held_slots());
	require_eq(port_now(&pair.a->fabric->fid).flags, 0);
	open_warm_pair(.type = FI_EP_RDM);
	pair_warm(connect_when_listening(listener));
}

TEST(address, a_gid_that_the_kernel_fails_to_add_again_is_reported_with_the_remedy)
{
	struct ibv_ah_attr path = { .grh = { .dgid = cable_default_gid(FIRST_MAC), .hop_limit = 1 },
				    .is_global = 1,
				    .port_num = 1 };
	struct ibv_context *context = cable_open_device();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	/* As another program's would, it holds the one slot that the MAC's GID may have. */
	struct ibv_ah *holder = pd ? ibv_create_ah(pd, &path) : NULL;
	struct fid_eq *eq;

	require(holder);
	log_capture();
	eq = watch(FI_KEEL_SUB_PORTS);
	cable_request_mac(OTHER_MAC);
	require_flags(await_entry(eq, FI_KEEL_ADDR_CHANGE).flags, FI_KEEL_PORT_GID_MISSING);
	require_flags(port_now(&eq->fid).flags, FI_KEEL_PORT_GID_MISSING);
	require_eq(cable_held_slots(), 1);
	sleep_ms(SETTLE_MS);
	require_eq(log_count("restores it"), 1);

	must(ibv_destroy_ah(holder));
	must(ibv_dealloc_pd(pd));
	must(ibv_close_device(context));
	/* The kernel frees a slot a moment after its holder. */
	sleep_ms(100);
	cable_set_mac(FIRST_MAC);
	spin_until(!port_now(&eq->fid).flags);
	open_warm_pair(.type = FI_EP_RDM);
}
