/* SPDX-License-Identifier: BSD-2-Clause */
/* What only the simulator can do: lose and repeat events, change a subnet, remove a device. */
#include <netinet/in.h>
#include <time.h>

#include "../common/traffic.h"
#include "../sim/sim.h"
#include "watch.h"

TEST(driver, a_change_whose_event_is_lost_is_found_by_the_timer)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	sim("lose-events 100");
	cable_set_carrier(false);
	require_eq(await_entry(eq, FI_KEEL_PORT_DOWN).head.source, FI_KEEL_SOURCE_TIMER);
	sim("lose-events 0");
	cable_set_carrier(true);
	require_eq(await_entry(eq, FI_KEEL_PORT_UP).head.source, FI_KEEL_SOURCE_VERBS);
	require_no_entry(eq, SETTLE_MS);
}

TEST(driver, a_change_whose_event_is_lost_is_found_early_when_a_peer_cannot_be_reached)
{
	struct fid_eq *eq = watch(SUB_LINK);
	struct name nobody;
	struct node *node;

	must(setenv("FI_KEEL_CLOSE_TIMEOUT", "100ms", 1));
	node = node_open(&(struct config){ .type = FI_EP_RDM });
	nobody = name_of(&node->ep->fid);

	/* The next host of the simulated network, which no port has. */
	require_eq(nobody.addr.ss_family, AF_INET);
	((struct sockaddr_in *)&nobody.addr)->sin_addr.s_addr += htonl(1);
	node_learn(node, nobody);

	/* After this entry, the timer is a whole period away. */
	sim("lose-events 100");
	cable_set_carrier(false);
	require_eq(await_entry(eq, FI_KEEL_PORT_DOWN).head.source, FI_KEEL_SOURCE_TIMER);
	cable_set_carrier(true);
	start_send(node, .buf = new_buffer(node, .len = TINY_LEN));
	require_eq(await_entry(eq, FI_KEEL_PORT_UP).head.source, FI_KEEL_SOURCE_RETRY);
	require_no_entry(eq, SETTLE_MS);
	require(try_release(&node->ep->fid) < 0);
}

TEST(driver, repeated_events_add_no_entries)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	sim("repeat-events 100");
	flap_in_step(eq, 1);
	cable_flap(2);
	await_flaps(eq, 2);
	cable_set_mac(OTHER_MAC);
	await_entry(eq, FI_KEEL_ADDR_CHANGE);
	require_no_entry(eq, SETTLE_MS);
}

TEST(driver, slots_whose_gid_events_are_lost_are_released_at_the_next_check)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);

	sim("lose-events 100");
	cable_set_mac(OTHER_MAC);
	port_now(&pair.a->fabric->fid);
	spin_until(!cable_held_slots());
	pair_warm(pair);
}

/* With the port's own two, these take more than half of its GID table. */
#define MORE_ADDRESSES 6
#define HELD_SLOTS (MORE_ADDRESSES + 2)

static void change_nth_address(const char *change, int nth)
{
	sim("address %s sim0:1 127.42.1.%d", change, 100 + nth);
}

TEST(driver, a_lost_gid_is_flagged_for_as_long_as_its_address_is_there)
{
	struct ibv_ah_attr path = { .grh = { .dgid = cable_address_gid(), .hop_limit = 1 },
				    .is_global = 1,
				    .port_num = 1 };
	struct ibv_context *context = cable_open_device();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_ah *holders[HELD_SLOTS];
	struct fid_eq *eq;

	require(pd);
	for (int nth = 1; nth <= MORE_ADDRESSES; nth++)
		change_nth_address("add", nth);
	for (int i = 0; i < HELD_SLOTS; i++) {
		path.grh.sgid_index = i + 1;
		holders[i] = ibv_create_ah(pd, &path);
		require(holders[i]);
	}
	eq = watch(FI_KEEL_SUB_PORTS);

	/* Each address needs a second slot, and there is none for the last. */
	cable_request_mac(OTHER_MAC);
	require_flags(await_entry(eq, FI_KEEL_ADDR_CHANGE).flags, FI_KEEL_PORT_GID_MISSING);
	require_flags(await_entry(eq, FI_KEEL_ADDR_CHANGE).flags, FI_KEEL_PORT_GID_MISSING);

	change_nth_address("del", 1);
	await_entry(eq, FI_KEEL_ADDR_CHANGE);
	require_eq(port_now(&eq->fid).flags, FI_KEEL_PORT_GID_MISSING);

	/* This one has no GID, so the table does not change. */
	change_nth_address("del", MORE_ADDRESSES);
	spin_until(!port_now(&eq->fid).flags);
	require_no_entry(eq, 0);

	for (int i = 0; i < HELD_SLOTS; i++)
		must(ibv_destroy_ah(holders[i]));
	must(ibv_dealloc_pd(pd));
	must(ibv_close_device(context));
}

/* On iWARP and InfiniBand, where an IP address has no GID. */
static void change_ip_address(struct fid_eq *eq, bool add)
{
	const union ibv_gid address = cable_address_gid();
	struct fi_keel_port_entry entry;
	struct fi_keel_address changed;

	sim("address %s sim0:1 127.42.1.1", add ? "add" : "del");
	entry = await_entry(eq, FI_KEEL_ADDR_CHANGE);
	changed = add ? entry.new_address : entry.old_address;
	require_eq(entry.port, 1);
	require_eq(changed.type, FI_KEEL_GID_IP);
	must(memcmp(changed.raw, address.raw, sizeof(address.raw)));
	require_eq((add ? entry.old_address : entry.new_address).type, FI_KEEL_GID_NONE);
	require_no_entry(eq, SETTLE_MS);
}

TEST(no_gid, an_address_that_goes_and_returns_is_one_entry_each_time_and_serves_again)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);
	struct node *newcomer;

	change_ip_address(eq, false);
	change_ip_address(eq, true);
	pair_warm(pair);
	newcomer = node_open(&(struct config){ .type = FI_EP_RDM });
	node_learn(newcomer, name_of(&pair.b->ep->fid));
	exchange(newcomer, pair.b, RENDEZVOUS_LEN);
}

static void await_values(struct fid_eq *eq, uint32_t event, uint32_t before, uint32_t after)
{
	struct fi_keel_port_entry entry = await_entry(eq, event);

	must(strcmp(entry.device, "sim0"));
	require_eq(entry.port, 1);
	require_eq(entry.old_value, before);
	require_eq(entry.new_value, after);
}

static void change_and_ask(struct fid_eq *eq, const char *command, bool asks)
{
	sim("%s", command);
	if (asks)
		port_now(&eq->fid);
}

static void change_subnet(const char *fault, bool asks)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);
	struct fi_keel_port port = port_now(&eq->fid);

	require_eq(port.link, FI_KEEL_LINK_INFINIBAND);
	sim("%s", fault);
	change_and_ask(eq, "lid sim0:1 77", asks);
	await_values(eq, FI_KEEL_LID_CHANGE, port.lid, 77);
	change_and_ask(eq, "sm-lid sim0:1 9", asks);
	await_values(eq, FI_KEEL_SM_CHANGE, port.sm_lid, 9);
	change_and_ask(eq, "pkey add sim0:1 0x8001", asks);
	await_values(eq, FI_KEEL_PKEY_CHANGE, 0, 0x8001);
	change_and_ask(eq, "pkey del sim0:1 0x8001", asks);
	await_values(eq, FI_KEEL_PKEY_CHANGE, 0x8001, 0);
	require_no_entry(eq, SETTLE_MS);
	port = port_now(&eq->fid);
	require(port.lid == 77 && port.sm_lid == 9);
}

TEST(subnet, each_change_of_lid_manager_or_partition_is_one_entry_with_both_values)
{
	change_subnet("repeat-events 100", false);
}

TEST(subnet, changes_whose_events_are_lost_are_found_by_the_next_listing)
{
	change_subnet("lose-events 100", true);
}

TEST(subnet, an_entry_names_the_port_that_changed)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	sim("carrier sim0:2 down");
	require_eq(await_entry(eq, FI_KEEL_PORT_DOWN).port, 2);
	require_eq(port_now(&eq->fid).state, FI_KEEL_STATE_UP);
}

static void await_device(struct fid_eq *eq, uint32_t event, const char *name, uint32_t before,
			 uint32_t after)
{
	struct fi_keel_port_entry entry = await_entry(eq, event);

	must(strcmp(entry.device, name));
	require_eq(entry.port, 0);
	require_eq(entry.old_state, before);
	require_eq(entry.new_state, after);
}

static struct fi_info *entry_on(const char *device)
{
	struct fi_info *info;
	int ret = fi_getinfo(API_VERSION, NULL, NULL, 0,
			     hints_for(&(struct config){ .type = FI_EP_RDM }), &info);

	if (ret == -FI_ENODATA)
		return NULL;
	must(ret);
	for (own_info(info); info && strcmp(info->nic->device_attr->name, device) != 0;)
		info = info->next;
	return info;
}

TEST(device, a_failure_is_one_entry_and_the_device_is_no_longer_offered)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);
	struct fi_keel_device device;
	struct fi_keel_list list = { .items = &device, .item_size = sizeof(device), .count = 1 };

	require(entry_on("sim0"));
	sim("fatal sim0");
	await_device(eq, FI_KEEL_DEVICE_FAILED, "sim0", FI_KEEL_STATE_UP, FI_KEEL_STATE_FAILED);
	require_no_entry(eq, SETTLE_MS);
	must(fi_get_val(&eq->fid, FI_KEEL_DEVICES, &list));
	require(list.count == 1 && device.state == FI_KEEL_STATE_FAILED);
	require(!entry_on("sim0"));
	sim("remove sim0");
	await_device(eq, FI_KEEL_DEVICE_REMOVED, "sim0", FI_KEEL_STATE_FAILED,
		     FI_KEEL_STATE_ABSENT);
}

TEST(device, one_query_that_fails_is_no_removal)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	for (int nth = 1; nth <= 3; nth++) {
		in_case("call %d fails", nth);
		sim("fail-call %d %d", nth, EIO);
		port_now(&eq->fid);
		sim("fail-call 0");
		require(!has_entry(eq));
	}
}

TEST(device, one_that_goes_and_returns_is_one_entry_each_time_and_works_again)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	/* It stays open, on the dead context, while new endpoints use the new one. */
	open_warm_pair(.type = FI_EP_RDM);
	sim("remove sim0");
	await_device(eq, FI_KEEL_DEVICE_REMOVED, "sim0", FI_KEEL_STATE_UP, FI_KEEL_STATE_ABSENT);
	require_no_entry(eq, SETTLE_MS);
	require(!entry_on("sim0"));
	sim("add sim0");
	await_device(eq, FI_KEEL_DEVICE_ADDED, "sim0", FI_KEEL_STATE_ABSENT, FI_KEEL_STATE_UP);
	open_warm_pair(.type = FI_EP_RDM);
	open_warm_pair(.type = FI_EP_MSG);
	flap_in_step(eq, 1);
}

TEST(device, one_that_returns_before_keel_looks_has_still_gone_and_come)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	sim("remove sim0");
	sim("add sim0");
	await_device(eq, FI_KEEL_DEVICE_REMOVED, "sim0", FI_KEEL_STATE_UP, FI_KEEL_STATE_ABSENT);
	await_device(eq, FI_KEEL_DEVICE_ADDED, "sim0", FI_KEEL_STATE_ABSENT, FI_KEEL_STATE_UP);
	require_no_entry(eq, SETTLE_MS);
}

TEST(device, a_removed_one_does_not_keep_a_thread_busy)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);
	clock_t start;

	open_warm_pair(.type = FI_EP_RDM);
	sim("remove sim0");
	await_entry(eq, FI_KEEL_DEVICE_REMOVED);
	start = clock();
	sleep_ms(1000);
	require(clock() - start < CLOCKS_PER_SEC / 20);
}

/* In a world whose second device starts absent. */
TEST(late_device, it_is_in_the_next_fi_getinfo_and_is_watched)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);
	struct fi_info *info;

	require(!entry_on("sim1"));
	sim("add sim1");
	info = entry_on("sim1");
	require(info);
	await_device(eq, FI_KEEL_DEVICE_ADDED, "sim1", FI_KEEL_STATE_ABSENT, FI_KEEL_STATE_UP);
	open_warm_pair(.type = FI_EP_RDM, .info = info);
	sim("carrier sim1:1 down");
	must(strcmp(await_entry(eq, FI_KEEL_PORT_DOWN).device, "sim1"));
}

TEST(late_device, losing_one_device_leaves_the_other_working)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM), other;
	struct fid_eq *eq;

	sim("add sim1");
	other = open_warm_pair(.type = FI_EP_RDM, .info = entry_on("sim1"));
	must(strcmp(pair.a->info->nic->device_attr->name, "sim0"));
	eq = watch(FI_KEEL_SUB(FI_KEEL_DEVICE_REMOVED));
	sim("remove sim0");
	await_entry(eq, FI_KEEL_DEVICE_REMOVED);
	pair_warm(other);
}

/* A call may be refused, or be accepted and fail. It may not ask to be tried again for ever. */
static void require_refusal(op_call *call, struct node *node, struct fid_cq *cq, struct op op)
{
	ssize_t ret;

	wait_until((ret = call(node, &op)) != -FI_EAGAIN);
	require(ret < 0 || next_completion(cq).err);
}

static void lose_device_with_work_waiting(enum fi_ep_type type, const char *command)
{
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA);
	struct buffer local = new_buffer(pair.a, .len = RENDEZVOUS_LEN);
	struct buffer remote = new_region(pair.b, .len = RENDEZVOUS_LEN);
	bool sends[4] = { false }, receives[2] = { false };
	struct fid_mr *mr;

	cable_set_carrier(false);
	start_recv(pair.a, .buf = local, .context = &receives[0]);
	start_recv(pair.a, .buf = local, .context = &receives[1], .tag = type == FI_EP_RDM);
	start_send(pair.a, .buf = slice(local, 0, TINY_LEN), .context = &sends[0],
		   .flags = FI_DELIVERY_COMPLETE);
	start_send(pair.a, .buf = local, .context = &sends[1]);
	start_write(pair.a, .buf = local, .remote = remote, .context = &sends[2],
		    .flags = FI_DELIVERY_COMPLETE);
	start_read(pair.a, .buf = local, .remote = remote, .context = &sends[3]);
	sim("%s", command);
	require_eq(await_each_ending(pair.a->tx_cq, sends, ARRAY_SIZE(sends)), ARRAY_SIZE(sends));
	require_eq(await_each_ending(pair.a->rx_cq, receives, ARRAY_SIZE(receives)),
		   ARRAY_SIZE(receives));
	if (type == FI_EP_MSG)
		await_event(pair.a->eq, FI_SHUTDOWN, &pair.a->ep->fid);

	require_refusal(op_send, pair.a, pair.a->tx_cq, (struct op){ .buf = local });
	require_refusal(op_recv, pair.a, pair.a->rx_cq, (struct op){ .buf = local });
	require_refusal(op_read, pair.a, pair.a->tx_cq,
			(struct op){ .buf = local, .remote = remote });
	require(fi_mr_reg(pair.a->domain, scratch(KIB), KIB, FI_REMOTE_READ, 0, 0, 0, &mr, NULL) <
		0);
	release_all();
	require_eq(sim("count objects"), 0);
}

TEST_MSG_AND_RDM(loss, removal_fails_each_waiting_operation_and_everything_closes)
{
	lose_device_with_work_waiting(type, "remove sim0");
}

TEST_MSG_AND_RDM(loss, failure_fails_each_waiting_operation_and_everything_closes)
{
	lose_device_with_work_waiting(type, "fatal sim0");
}

/* Whether any send was still under way depends on the moment. */
static void close_with_work_lost(struct node *node)
{
	int closing = try_release(&node->ep->fid);

	if (closing)
		require_eq(closing, -FI_ENODEV);
}

TEST_MSG_AND_RDM(loss, closing_straight_after_a_removal_under_traffic_is_prompt)
{
	for (size_t done = 1; done < 100; done += 7) {
		struct pair pair = open_pair(.type = type, .caps = FI_RMA);
		int64_t start;

		in_case("after %zu operations", done);
		traffic_run_until(
			start_traffic(pair, .kinds = TRAFFIC_SEND | TRAFFIC_WRITE | TRAFFIC_READ,
				      .count = 200, .both_ways = true),
			done);
		sim("remove sim0");
		start = now_ms();
		close_with_work_lost(pair.b);
		close_with_work_lost(pair.a);
		release_all();
		require(now_ms() - start < 3000);
		require_eq(sim("count objects"), 0);
		sim("add sim0");
	}
}

TEST(rdm_loss, removal_wakes_a_reader_that_sleeps_on_the_cq)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .cq_wait = FI_WAIT_UNSPEC);
	struct buffer in = new_buffer(pair.a, .len = TINY_LEN);
	struct fi_cq_tagged_entry entry;
	int64_t start = now_ms();

	start_recv(pair.a, .buf = in);
	sim("remove sim0");
	require_eq(fi_cq_sread(pair.a->rx_cq, &entry, 1, NULL, PATIENCE_MS), -FI_EAVAIL);
	require(now_ms() - start < PATIENCE_MS / 2);
}
