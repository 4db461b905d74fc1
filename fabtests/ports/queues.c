/* SPDX-License-Identifier: BSD-2-Clause */
/* Subscribing, and the ways of reading port entries from an EQ. */
#include <sys/epoll.h>

#include "watch.h"

static uint64_t value_of(struct fid_eq *eq, int name)
{
	uint64_t value;

	must(fi_get_val(&eq->fid, name, &value));
	return value;
}

static struct fid_eq *eq_of_size(struct fid_fabric *fabric, size_t size)
{
	struct fi_eq_attr attr = { .size = size, .wait_obj = FI_WAIT_UNSPEC };
	struct fid_eq *eq;

	must(fi_eq_open(fabric, &attr, &eq, NULL));
	own(&eq->fid);
	subscribe(eq, SUB_LINK);
	return eq;
}

TEST(queue, an_entry_names_its_fabric_its_sequence_number_its_time_and_its_source)
{
	static char context;
	struct fid_fabric *fabric = bare_fabric(&context);
	struct fid_eq *eq;

	own(&fabric->fid);
	eq = eq_of_size(fabric, 0);
	for (int i = 0; i < 4; i++) {
		int64_t before = wall_ns();
		struct fi_keel_port_entry entry;

		cable_set_carrier(i % 2);
		entry = await_entry(eq, i % 2 ? FI_KEEL_PORT_UP : FI_KEEL_PORT_DOWN);
		require(entry.head.eq.fid == &fabric->fid && entry.head.eq.context == &context);
		require_eq(entry.head.size, sizeof(entry));
		require_eq(entry.head.sequence, i + 1);
		require_eq(entry.head.dropped, 0);
		require((int64_t)entry.head.time >= before &&
			(int64_t)entry.head.time <= wall_ns());
		require(entry.head.source >= FI_KEEL_SOURCE_VERBS &&
			entry.head.source <= FI_KEEL_SOURCE_TIMER);
		require(cable_is_seen_by_netlink() || entry.head.source != FI_KEEL_SOURCE_NETLINK);
		require_eq(entry.flags, 0);
	}
}

TEST(queue, each_eq_gets_what_it_subscribed_to_and_numbers_it_itself)
{
	struct fid_eq *all = watch(FI_KEEL_SUB_ALL), *ups = watch(FI_KEEL_SUB(FI_KEEL_PORT_UP));
	struct fid_eq *cancelled = watch(SUB_LINK);
	struct node *node = node_open(&(struct config){ .type = FI_EP_MSG });
	struct fid_eq *sibling = eq_of_size(node->fabric, 0);

	subscribe(cancelled, 0);
	flap_in_step(all, 2);
	await_flaps(sibling, 2);
	require_eq(await_entry(ups, FI_KEEL_PORT_UP).head.sequence, 1);
	require_eq(await_entry(ups, FI_KEEL_PORT_UP).head.sequence, 2);
	require_no_entry(ups, 50);
	require_no_entry(cancelled, 0);
}

TEST(queue, there_is_no_entry_without_a_subscription_nor_from_before_it)
{
	struct listener *listener = listener_open(&(struct config){ .type = FI_EP_MSG });
	struct fid_eq *observer = watch(SUB_LINK);

	require_eq(value_of(listener->eq, FI_KEEL_EQ_SUBSCRIBE), 0);
	flap_in_step(observer, 1);
	require_no_entry(listener->eq, 50);
	subscribe(listener->eq, SUB_LINK);
	require_no_entry(listener->eq, 50);
	flap_in_step(listener->eq, 1);
}

TEST(queue, a_bad_mask_is_refused_and_changes_nothing)
{
	struct fid_eq *eq = watch(SUB_LINK);
	uint64_t mask = SUB_LINK | 1ULL << 62;

	require_eq(fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask), -FI_EINVAL);
	require_eq(fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, NULL), -FI_EINVAL);
	mask = 0;
	require(fi_set_val(&eq->fid, FI_KEEL_EQ_DROPPED, &mask) < 0);
	require(fi_get_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE + 1000, &mask) < 0);
	require_eq(value_of(eq, FI_KEEL_EQ_SUBSCRIBE), SUB_LINK);
	flap_in_step(eq, 1);
}

TEST(queue, neither_a_peek_nor_a_short_buffer_consumes_an_entry)
{
	struct fi_keel_port_entry peeked, taken;
	struct fid_eq *eq = watch(SUB_LINK);
	uint32_t event;

	require_eq(fi_eq_sread(eq, &event, &taken, sizeof(taken), 20, 0), -FI_EAGAIN);
	cable_set_carrier(false);
	require_eq(fi_eq_sread(eq, &event, &peeked, sizeof(peeked), PATIENCE_MS, FI_PEEK),
		   sizeof(peeked));
	require_eq(event, FI_KEEL_PORT_DOWN);
	require_eq(fi_eq_read(eq, &event, &peeked, sizeof(peeked), FI_PEEK), sizeof(peeked));
	require_eq(fi_eq_read(eq, &event, scratch(sizeof(taken) - 1), sizeof(taken) - 1, 0),
		   -FI_ETOOSMALL);
	require_eq(fi_eq_read(eq, &event, &taken, sizeof(taken), 0), sizeof(taken));
	require(taken.head.sequence == 1 && taken.head.time == peeked.head.time);
	require_no_entry(eq, 0);

	cable_set_carrier(true);
	spin_until(fi_eq_read(eq, &event, &taken, sizeof(taken), 0) == sizeof(taken));
	require_eq(event, FI_KEEL_PORT_UP);
}

TEST(queue, an_entry_wakes_epoll_with_no_call_into_libfabric)
{
	struct fid_fabric *fabric = bare_fabric(NULL);
	struct epoll_event ready = { .events = EPOLLIN };
	int poller = epoll_create1(EPOLL_CLOEXEC), fd;
	struct fid_eq *eq;
	struct fid *fid;

	own(&fabric->fid);
	eq = eq_open(fabric, FI_WAIT_FD);
	fid = &eq->fid;
	subscribe(eq, SUB_LINK);
	must(fi_control(fid, FI_GETWAIT, &fd));
	must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &ready));
	for (int i = 0; i < 4; i++) {
		must(fi_trywait(fabric, &fid, 1));
		require_eq(epoll_wait(poller, &ready, 1, 20), 0);
		cable_set_carrier(i % 2);
		require_eq(epoll_wait(poller, &ready, 1, PATIENCE_MS), 1);
		require_eq(fi_trywait(fabric, &fid, 1), -FI_EAGAIN);
		await_entry(eq, i % 2 ? FI_KEEL_PORT_UP : FI_KEEL_PORT_DOWN);
	}
	close(poller);
}

static struct listener *listen_with_eq_of_size(size_t size)
{
	struct listener *listener = scratch(sizeof(*listener));

	listener->config.type = FI_EP_MSG;
	listener->info = entries_for(hints_for(&listener->config));
	listener->config.fabric = fabric_open(listener->info);
	listener->eq = eq_of_size(listener->config.fabric, size);
	must(fi_passive_ep(listener->config.fabric, listener->info, &listener->pep, NULL));
	own(&listener->pep->fid);
	must(fi_pep_bind(listener->pep, &listener->eq->fid, 0));
	must(fi_listen(listener->pep));
	return listener;
}

TEST(queue, a_full_one_counts_what_it_drops_and_keeps_connection_events)
{
	struct listener *listener = listen_with_eq_of_size(4);
	struct node *early = client_connect(listener, NULL, 0), *late;
	struct fid_eq *eq = listener->eq, *observer = watch(SUB_LINK);
	struct fi_keel_port_entry entry;

	spin_until((progress_events(), has_entry(eq)));
	flap_in_step(observer, 5);
	spin_until(value_of(eq, FI_KEEL_EQ_DROPPED) == 6);
	late = client_connect(listener, NULL, 0);
	/* The request has to arrive while the queue is full. */
	for (int64_t end = now_ms() + 300; now_ms() < end; sleep_ms(1))
		progress_events();

	listener_accept(listener, early);
	await_flaps(eq, 2);
	listener_accept(listener, late);
	cable_set_carrier(false);
	entry = await_entry(eq, FI_KEEL_PORT_DOWN);
	require_eq(entry.head.sequence, 11);
	require_eq(entry.head.dropped, 6);
	cable_set_carrier(true);
	await_entry(eq, FI_KEEL_PORT_UP);
}

TEST(queue, a_reader_that_has_lost_entries_catches_up_from_the_present_state)
{
	struct fid_fabric *fabric = bare_fabric(NULL);
	struct fi_keel_port port;
	struct fi_keel_list list = { .items = &port, .item_size = sizeof(port) };
	struct fid_eq *eq, *observer = watch(SUB_LINK);

	own(&fabric->fid);
	eq = eq_of_size(fabric, 2);
	flap_in_step(observer, 1);
	cable_set_carrier(false);
	spin_until(value_of(eq, FI_KEEL_EQ_DROPPED) == 1);
	await_flaps(eq, 1);

	require_eq(fi_get_val(&eq->fid, FI_KEEL_PORTS, &list), -FI_ETOOSMALL);
	require_eq(list.count, 1);
	must(fi_get_val(&eq->fid, FI_KEEL_PORTS, &list));
	require_eq(port.state, FI_KEEL_STATE_DOWN);
	require_eq(list.sequence, 3);
	require_eq(port_now(&fabric->fid).state, FI_KEEL_STATE_DOWN);

	cable_set_carrier(true);
	require_eq(await_entry(eq, FI_KEEL_PORT_UP).head.sequence, list.sequence + 1);
	port = port_now(&eq->fid);
	require_eq(port.state, FI_KEEL_STATE_UP);
	require_eq(port.link, FI_KEEL_LINK_ROCE);
	require(is_gid(port.gid, cable_address_gid()));
}
