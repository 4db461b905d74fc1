/* SPDX-License-Identifier: BSD-2-Clause */
/* Habits of programs that were written for the verbs provider, or for ofi_rxm over it. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "../common/access.h"
#include "../common/fixture.h"

#define BUFFERED_LEN (128 * KIB)

TEST_RDM_AND_FRAMED(drop_in, both_sides_complete_a_first_send_of_128_kib_before_they_receive)
{
	struct pair pair = open_pair(.type = type);
	struct node *nodes[] = { pair.a, pair.b };

	for (size_t len = BUFFERED_LEN; len > INJECT_LIMIT; len = len / 4 + 1) {
		struct buffer out[2], in;

		for (int i = 0; i < 2; i++) {
			out[i] = new_buffer(nodes[i], .len = len, .seed = len + i,
					    .pieces = 1 + 2 * i);
			start_send(nodes[i], .buf = out[i]);
		}
		for (int i = 0; i < 2; i++) {
			await_sent(nodes[i], out[i]);
			fill(out[i], 0);
		}
		for (int i = 0; i < 2; i++) {
			in = new_buffer(nodes[i], .len = len);
			start_recv(nodes[i], .buf = in);
			await_received(nodes[i], in, out[!i]);
		}
	}
}

TEST(rdm_drop_in, a_send_that_has_completed_with_no_receive_outlives_its_sender)
{
	struct pair pair = open_pair(.type = FI_EP_RDM);
	struct buffer out = new_buffer(pair.a, .len = BUFFERED_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = BUFFERED_LEN);

	start_send(pair.a, .buf = out);
	await_sent(pair.a, out);
	release(&pair.a->ep->fid);
	start_recv(pair.b, .buf = in);
	await_received(pair.b, in, out);
}

TEST_RDM_AND_FRAMED(drop_in, an_expected_message_of_that_size_is_not_copied)
{
	struct pair pair = open_warm_pair(.type = type);
	uint64_t before = domain_totals(pair.b).bytes_copied;

	exchange(pair.a, pair.b, BUFFERED_LEN);
	require_eq(domain_totals(pair.b).bytes_copied, before);
}

TEST_RDM_AND_FRAMED(drop_in, a_send_that_asks_to_be_matched_still_waits_for_its_receive)
{
	struct pair pair = open_warm_pair(.type = type);
	struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = RENDEZVOUS_LEN);

	start_send(pair.a, .buf = out, .flags = FI_MATCH_COMPLETE);
	await_arrival(pair.a, pair.b);
	require_quiet(pair.a->tx_cq);
	start_recv(pair.b, .buf = in);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

TEST_EACH_TYPE(drop_in, larger_injects_are_given_on_request)
{
	struct config config = { .type = type };
	struct fi_info *hints = hints_for(&config);
	struct pair pair;

	hints->tx_attr->inject_size = type == FI_EP_MSG ? 4 * KIB : 64 * KIB;
	config.info = entries_for(hints);
	pair = pair_open(&config);
	require_eq(pair.a->info->tx_attr->inject_size, hints->tx_attr->inject_size);
	exchange_largest_inject(pair.a, pair.b);
	exchange_largest_inject(pair.a, pair.b);
}

/* The largest value of a field of `hints` that still gets an entry. */
static size_t most_of(struct fi_info *hints, size_t *field, size_t ceiling)
{
	struct fi_info *info;

	for (*field = ceiling; fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info); --*field)
		require(*field);
	fi_freeinfo(info);
	return *field;
}

static void use_all_segments(enum fi_ep_type type)
{
	struct config config = { .type = type, .caps = type == FI_EP_MSG ? FI_RMA : 0 };
	struct fi_info *hints = hints_for(&config);
	size_t tx = most_of(hints, &hints->tx_attr->iov_limit, 32);
	size_t rx = most_of(hints, &hints->rx_attr->iov_limit, 32);
	struct buffer out, in;
	struct pair pair;

	config.info = entries_for(hints);
	pair = pair_open(&config);
	out = new_buffer(pair.a, .len = 900, .pieces = tx, .seed = 1);
	in = new_buffer(pair.b, .len = 900, .pieces = rx);
	require_eq(try_recv(pair.b, .buf = new_buffer(pair.b, .len = 900, .pieces = rx + 1)),
		   -FI_EINVAL);
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
	if (type != FI_EP_MSG)
		return;
	start_read(pair.a, .buf = out, .remote = new_region(pair.b, .len = 900, .seed = 2));
	await_sent(pair.a, out);
	require(holds(out, 2));
}

TEST(msg_drop_in, as_many_segments_as_the_device_takes_are_given_on_request)
{
	use_all_segments(FI_EP_MSG);
	if (is_offered(FI_EP_DGRAM))
		use_all_segments(FI_EP_DGRAM);
}

/* Each inject carries its number, which shows that one that had to wait was copied. */
static void fill_deep_queue(enum fi_ep_type type, size_t depth)
{
	struct config config = { .type = type, .queue_size = depth };
	struct fi_info *info;
	struct buffer in, out;
	struct pair pair;

	if (fi_getinfo(API_VERSION, NULL, NULL, 0, hints_for(&config), &info))
		return;
	own_info(info);
	pair = pair_open(&config);
	in = new_buffer(pair.b, .len = depth * WORD);
	out = new_buffer(pair.a, .len = WORD);
	for (size_t i = 0; i < depth; i++)
		must(try_recv(pair.b, .buf = slot(in, i, WORD)));
	for (size_t i = 0; i < depth; i++)
		must(try_send(pair.a, .buf = with_word(out, i), .flags = FI_INJECT | FI_MORE));
	await_successes(pair.a->tx_cq, depth);
	/* A datagram that has been sent need not arrive. */
	for (size_t i = 0; i < (type == FI_EP_MSG ? depth : 1); i++) {
		await_success(pair.b->rx_cq, slot(in, i, WORD).data);
		require_eq(word_in(slot(in, i, WORD)), i);
	}
}

TEST(msg_drop_in, queues_deeper_than_the_adapter_grants_take_all_that_they_promise)
{
	fill_deep_queue(FI_EP_MSG, 5000);
	fill_deep_queue(FI_EP_DGRAM, 5000);
}

TEST(rdm_drop_in, orders_between_messages_writes_and_reads_are_given_without_atomics)
{
	const uint64_t orders =
		FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW | FI_ORDER_WAS;
	struct config config = { .type = FI_EP_RDM, .caps = FI_RMA };
	struct fi_info *hints = hints_for(&config), *info;
	struct pair pair;

	hints->tx_attr->msg_order |= orders;
	config.info = entries_for(hints);
	require_flags(config.info->tx_attr->msg_order, orders);
	pair = pair_open(&config);
	for (unsigned int round = 1; round < 20; round += 2) {
		struct buffer target = new_region(pair.b, .len = EAGER_LEN);
		struct buffer back = new_buffer(pair.a, .len = EAGER_LEN);

		start_write(pair.a, .buf = new_buffer(pair.a, .len = EAGER_LEN, .seed = round),
			    .remote = target);
		start_write(pair.a, .buf = new_buffer(pair.a, .len = EAGER_LEN, .seed = round + 1),
			    .remote = target);
		start_read(pair.a, .buf = back, .remote = target);
		await_successes(pair.a->tx_cq, 3);
		require(holds(back, round + 1));
	}
	hints->caps |= FI_ATOMIC;
	require_eq(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info), -FI_ENODATA);
}

TEST(rdm_drop_in, a_source_means_nothing_unless_the_hints_ask_or_there_are_none)
{
	struct fi_info *hints = bare_hints(), *entry;

	hints->ep_attr->type = FI_EP_RDM;
	require(!(entries_for(hints)->caps & (FI_DIRECTED_RECV | FI_NAMED_RX_CTX)));
	for (entry = entries_for(NULL); strcmp(entry->fabric_attr->prov_name, "keel") != 0;
	     entry = entry->next)
		require(entry->next);
	require_flags(entry->caps, FI_DIRECTED_RECV | FI_NAMED_RX_CTX | FI_ATOMIC);
}

TEST(rdm_drop_in, an_address_that_is_inserted_twice_has_one_handle_until_it_is_removed_twice)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = FI_SOURCE);
	fi_addr_t first = pair.b->peer;

	require_eq(node_learn(pair.b, name_of(&pair.a->ep->fid)), first);
	must(fi_av_remove(pair.b->av, &first, 1, 0));
	require_eq(exchange(pair.a, pair.b, TINY_LEN).source, first);
	must(fi_av_remove(pair.b->av, &first, 1, 0));
	require_eq(exchange(pair.a, pair.b, TINY_LEN).source, FI_ADDR_NOTAVAIL);
	require_eq(try_send(pair.b, .peer = &first), -FI_EINVAL);
}

TEST(rdm_drop_in, a_user_id_stands_for_the_source_in_completions)
{
	for (int datagrams = 0; datagrams <= is_offered(FI_EP_DGRAM); datagrams++) {
		const struct config config = { datagrams ? FI_EP_DGRAM : FI_EP_RDM,
					       .caps = FI_SOURCE | FI_AV_USER_ID };
		struct node *a = node_open(&config), *b = node_open(&config);
		struct name name = name_of(&a->ep->fid);

		b->peer = 0xfeedbeef00;
		require_eq(fi_av_insert(b->av, &name.addr, 1, &b->peer, FI_AV_USER_ID, NULL), 1);
		node_learn(a, name_of(&b->ep->fid));
		require_eq(exchange(a, b, TINY_LEN).source, 0xfeedbeef00);
		exchange(b, a, TINY_LEN);
	}
}

static struct config config_for(enum fi_ep_type type, const char *node, const char *service,
				uint64_t flags)
{
	struct config config = { .type = type };

	must(fi_getinfo(API_VERSION, node, service, flags, hints_for(&config), &config.info));
	own_info(config.info);
	return config;
}

static struct config config_for_port(enum fi_ep_type type, const char *node, struct fid *server,
				     uint64_t flags)
{
	struct name name = name_of(server);
	char service[8];

	snprintf(service, sizeof(service), "%u",
		 ntohs(((struct sockaddr_in *)&name.addr)->sin_port));
	return config_for(type, node, service, flags);
}

TEST(rdm_drop_in, a_loopback_address_leads_to_this_host)
{
	struct config config = config_for(FI_EP_RDM, "127.0.0.1", NULL, FI_SOURCE);
	struct node *server = node_open(&config), *client;

	config = config_for_port(FI_EP_RDM, "localhost", &server->ep->fid, 0);
	client = node_open(&config);
	require_eq(fi_av_insert(client->av, config.info->dest_addr, 1, &client->peer, 0, NULL), 1);
	exchange(client, server, TINY_LEN);
}

TEST_MSG_AND_FRAMED(drop_in, a_listener_on_any_address_has_a_name_that_peers_can_use)
{
	struct config config = config_for(type, "0.0.0.0", NULL, FI_SOURCE);
	struct listener *listener = listener_open(&config);
	struct node *client;

	require_eq(((struct sockaddr_in *)config.info->src_addr)->sin_addr.s_addr, INADDR_ANY);
	pair_warm(listener_accept(listener, client_connect(listener, NULL, 0)));

	config = config_for_port(type, "127.0.0.1", &listener->pep->fid, 0);
	client = node_open(&config);
	must(fi_connect(client->ep, config.info->dest_addr, NULL, 0));
	pair_warm(listener_accept(listener, client));
}

TEST(rdm_drop_in, a_counter_with_no_wait_object_can_be_waited_for)
{
	struct pair pair = open_pair(.type = FI_EP_RDM);
	struct fid_cntr *counter;

	must(fi_cntr_open(pair.a->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_NONE },
			  &counter, NULL));
	own(&counter->fid);
	must(fi_ep_bind(pair.a->ep, &counter->fid, FI_SEND));
	require_eq(fi_cntr_wait(counter, 1, 10), -FI_ETIMEDOUT);
	start_send(pair.a, .call = CALL_INJECT);
	must(fi_cntr_wait(counter, 1, PATIENCE_MS));
}

TEST(rdm_drop_in, a_poll_set_names_a_counter_that_was_set_back_and_has_its_old_value_again)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .counters = true);
	struct fid_cntr *received = pair.b->counter[COUNT_RECV];
	struct fid_poll *poll_set;
	void *named;

	must(fi_poll_open(pair.b->domain, &(struct fi_poll_attr){ 0 }, &poll_set));
	own(&poll_set->fid);
	must(fi_poll_add(poll_set, &received->fid, 0));
	for (int round = 0; round < 2; round++) {
		exchange(pair.a, pair.b, TINY_LEN);
		require_eq(fi_cntr_read(received), 1);
		require_eq(fi_poll(poll_set, &named, 1), 1);
		require_eq(fi_poll(poll_set, &named, 1), 0);
		must(fi_cntr_set(received, 0));
	}
}

TEST(rdm_drop_in, a_wait_set_sleeps_until_a_member_has_news_and_a_poll_set_names_it)
{
	struct config config = { .type = FI_EP_RDM, .shared_queues = true };
	struct node *sender = node_open(&config), own_queues = *node_open(&config), *receiver;
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_SET };
	struct fid_poll *poll_set;
	void *named[2];

	must(fi_wait_open(sender->fabric, &(struct fi_wait_attr){ FI_WAIT_FD, 0 }, &attr.wait_set));
	own(&attr.wait_set->fid);
	must(fi_cq_open(own_queues.domain, &attr, &own_queues.rx_cq, &own_queues));
	own(&own_queues.rx_cq->fid);
	config.beside = &own_queues;
	receiver = pair_introduce(sender, node_open(&config)).b;
	must(fi_poll_open(receiver->domain, &(struct fi_poll_attr){ 0 }, &poll_set));
	must(fi_poll_add(poll_set, &receiver->rx_cq->fid, 0));
	must(fi_poll_add(poll_set, &receiver->tx_cq->fid, 0));

	start_recv(receiver, .context = receiver);
	require_eq(fi_wait(attr.wait_set, 20), -FI_ETIMEDOUT);
	require_eq(fi_poll(poll_set, named, 2), 0);
	start_send(sender, .call = CALL_INJECT);
	must(fi_wait(attr.wait_set, PATIENCE_MS));
	require_eq(fi_poll(poll_set, named, 2), 1);
	require(named[0] == &own_queues);
	await_success(receiver->rx_cq, receiver);

	require_eq(fi_close(&attr.wait_set->fid), -FI_EBUSY);
	must(fi_poll_del(poll_set, &receiver->rx_cq->fid, 0));
	must(fi_poll_del(poll_set, &receiver->tx_cq->fid, 0));
	must(fi_close(&poll_set->fid));
}
