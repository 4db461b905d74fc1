/* SPDX-License-Identifier: BSD-2-Clause */
/* Making and ending MSG connections. */
#include <netinet/in.h>
#include <pthread.h>

#include "../common/fixture.h"

static const struct config msg = { .type = FI_EP_MSG };

/* The port lies at the same offset in IPv4 and IPv6 addresses. */
static in_port_t *port_of(struct name *name)
{
	return &((struct sockaddr_in *)&name->addr)->sin_port;
}

static struct name peer_of(struct node *node)
{
	struct name name = { .len = sizeof(name.addr) };

	must(fi_getpeer(node->ep, &name.addr, &name.len));
	return name;
}

/* CM data of the greatest length that the listener states. */
static struct buffer cm_data(struct listener *listener, unsigned int seed)
{
	struct buffer data = { .data = scratch(MAX_CM_DATA) };
	size_t size = sizeof(data.len);

	must(fi_getopt(&listener->pep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &data.len,
		       &size));
	require(data.len > 0 && data.len <= MAX_CM_DATA);
	return fill(data, seed);
}

static bool carries(struct event event, struct buffer data)
{
	return event.data_len >= data.len && !memcmp(event.data, data.data, data.len);
}

static struct event await_request(struct listener *listener)
{
	return await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
}

static struct event await_refusal(struct node *client)
{
	struct event event = next_event(client->eq);

	require_eq(event.err, FI_ECONNREFUSED);
	require(event.fid == &client->ep->fid);
	return event;
}

TEST_MSG_AND_FRAMED(cm, connect_and_accept_carry_data)
{
	struct listener *listener = listener_open(&(struct config){ .type = type });
	struct buffer question = cm_data(listener, 1);
	struct buffer answer = cm_data(listener, 2);
	struct node *client = client_connect(listener, question.data, question.len);
	struct event request = await_request(listener);
	struct node *server = server_open(listener, &request);

	require(carries(request, question));
	require(!strcmp(request.info->fabric_attr->prov_name, provider_name()));
	require(carries(server_accept(server, client, answer.data, answer.len), answer));
	pair_warm((struct pair){ client, server });
}

TEST_MSG_AND_FRAMED(cm, reject_carries_data_and_the_listener_goes_on)
{
	struct listener *listener = listener_open(&(struct config){ .type = type });
	struct buffer reason = cm_data(listener, 1);
	struct node *client = client_connect(listener, NULL, 0);

	must(fi_reject(listener->pep, await_request(listener).info->handle, reason.data,
		       reason.len));
	require(carries(await_refusal(client), reason));
	pair_warm(listener_accept(listener, client_connect(listener, NULL, 0)));
}

TEST(msg_cm, the_info_of_an_answered_request_can_still_be_printed)
{
	struct listener *listener = listener_open(&msg);
	struct pair pair = listener_accept(listener, client_connect(listener, NULL, 0));

	require_eq(pair.b->info->handle->fclass, FI_CLASS_CONNREQ);
	require(strstr(fi_tostr(pair.b->info, FI_TYPE_INFO), "FI_EP_MSG"));
	require_eq(fi_reject(listener->pep, pair.b->info->handle, NULL, 0), -FI_EINVAL);
}

TEST(msg_cm, the_handle_of_an_answered_request_does_not_name_the_next)
{
	struct listener *listener = listener_open(&msg);
	struct pair pair = listener_accept(listener, client_connect(listener, NULL, 0));
	struct node *client = client_connect(listener, NULL, 0);
	struct event request = await_request(listener);

	require_eq(fi_reject(listener->pep, pair.b->info->handle, NULL, 0), -FI_EINVAL);
	server_accept(server_open(listener, &request), client, NULL, 0);
}

TEST(msg_cm, an_error_entry_that_was_lent_its_data_can_be_used_again)
{
	struct listener *listener = listener_open(&msg);
	struct name name = name_of(&listener->pep->fid);
	struct node *client = node_open(&msg);
	struct fi_eq_err_entry entry = { 0 };

	for (unsigned int seed = 1; seed <= 3; seed++) {
		struct buffer reason = cm_data(listener, seed);
		struct fid_ep *ep;

		must(fi_endpoint(client->domain, client->info, &ep, NULL));
		own(&ep->fid);
		must(fi_ep_bind(ep, &client->eq->fid, 0));
		must(fi_ep_bind(ep, &client->tx_cq->fid, FI_TRANSMIT | FI_RECV));
		must(fi_connect(ep, &name.addr, NULL, 0));
		must(fi_reject(listener->pep, await_request(listener).info->handle, reason.data,
			       reason.len));
		wait_until(fi_eq_readerr(client->eq, &entry, 0) > 0);
		require(entry.err_data_size >= reason.len);
		require(!memcmp(entry.err_data, reason.data, reason.len));
	}
}

TEST(msg_cm, connecting_where_nobody_listens_is_refused)
{
	struct listener *listener = listener_open(&msg);
	struct name name = name_of(&listener->pep->fid);
	struct node *client = node_open(&msg);

	release(&listener->pep->fid);
	must(fi_connect(client->ep, &name.addr, NULL, 0));
	await_refusal(client);
}

TEST(msg_cm, connect_needs_no_destination_in_the_info)
{
	struct listener *listener = listener_open(&msg);
	struct name name = name_of(&listener->pep->fid);
	struct node *client = node_open(&msg);

	must(fi_connect(client->ep, &name.addr, NULL, 0));
	pair_warm(listener_accept(listener, client));
}

TEST(msg_cm, connections_outlive_their_listener)
{
	struct listener *listener = listener_open(&msg);
	struct pair pairs[3];

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		pairs[i] = listener_accept(listener, client_connect(listener, NULL, 0));
	release(&listener->pep->fid);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		pair_warm(pairs[i]);
}

TEST(msg_cm, each_side_names_the_other)
{
	struct listener *listener = listener_open(&msg);
	struct name name = name_of(&listener->pep->fid);
	struct pair pair = listener_accept(listener, client_connect(listener, NULL, 0));
	size_t len = 0;

	require(*port_of(&name) != 0);
	require_eq(fi_getname(&listener->pep->fid, NULL, &len), -FI_ETOOSMALL);
	require_eq(len, name.len);
	require(same_name(peer_of(pair.a), name));
	require(same_name(peer_of(pair.b), name_of(&pair.a->ep->fid)));
}

TEST(msg_cm, a_server_that_passes_on_only_the_handle_still_learns_its_peer)
{
	struct listener *listener = listener_open(&msg);
	struct node *client = client_connect(listener, NULL, 0), *server;
	struct event request = await_request(listener);
	struct fi_info *info = own_info(fi_dupinfo(listener->info));

	info->handle = request.info->handle;
	request.info = info;
	server = server_open(listener, &request);
	server_accept(server, client, NULL, 0);
	require(same_name(peer_of(server), name_of(&client->ep->fid)));
}

TEST(msg_cm, a_listener_keeps_its_name_when_setname_fails)
{
	struct listener *first = listener_open(&msg);
	struct listener *second = listener_create(&msg);
	struct name taken = name_of(&first->pep->fid), before = name_of(&second->pep->fid);

	require_eq(fi_setname(&second->pep->fid, &taken.addr, taken.len), -FI_EADDRINUSE);
	require(same_name(name_of(&second->pep->fid), before));
	must(fi_listen(second->pep));
	pair_warm(listener_accept(second, client_connect(second, NULL, 0)));
}

TEST(msg_cm, setname_chooses_the_listeners_port)
{
	struct listener *first = listener_open(&msg);
	struct listener *second = listener_create(&msg);
	struct name name = name_of(&first->pep->fid);

	/* The only port known to be free is one that was just given up. */
	release(&first->pep->fid);
	must(fi_setname(&second->pep->fid, &name.addr, name.len));
	must(fi_listen(second->pep));
	require(same_name(name_of(&second->pep->fid), name));
	pair_warm(listener_accept(second, client_connect(second, NULL, 0)));
}

TEST_MSG_AND_FRAMED(cm, receives_posted_before_connecting_get_the_first_messages)
{
	struct listener *listener = listener_open(&(struct config){ .type = type });
	struct name name = name_of(&listener->pep->fid);
	struct node *nodes[2] = { node_open(&(struct config){ .type = type }) };
	struct buffer in[2];
	struct event request;

	in[0] = new_buffer(nodes[0], .len = EAGER_LEN);
	must(try_recv(nodes[0], .buf = in[0]));
	must(fi_connect(nodes[0]->ep, &name.addr, NULL, 0));

	request = await_request(listener);
	nodes[1] = server_open(listener, &request);
	in[1] = new_buffer(nodes[1], .len = EAGER_LEN);
	must(try_recv(nodes[1], .buf = in[1]));
	server_accept(nodes[1], nodes[0], NULL, 0);

	for (int i = 0; i < 2; i++) {
		struct buffer out = new_buffer(nodes[i], .len = EAGER_LEN, .seed = 1 + i);

		start_send(nodes[i], .buf = out);
		await_received(nodes[!i], in[!i], out);
	}
}

TEST_MSG_AND_FRAMED(cm, shutdown_tells_both_sides_and_cancels_their_receives)
{
	struct pair pair = open_warm_pair(.type = type);
	struct node *nodes[] = { pair.a, pair.b };
	struct buffer in[2];
	const size_t count = 3;

	for (int n = 0; n < 2; n++) {
		in[n] = new_buffer(nodes[n], .len = count * TINY_LEN);
		for (size_t i = 0; i < count; i++)
			start_recv(nodes[n], .buf = slot(in[n], i, TINY_LEN));
	}
	must(fi_shutdown(pair.a->ep, 0));
	for (int n = 0; n < 2; n++) {
		in_case(n ? "the peer" : "the side that shut down");
		await_event(nodes[n]->eq, FI_SHUTDOWN, &nodes[n]->ep->fid);
		for (size_t i = 0; i < count; i++)
			require_flags(await_error(nodes[n]->rx_cq, slot(in[n], i, TINY_LEN).data,
						  FI_ECANCELED)
					      .flags,
				      FI_RECV);
		require_quiet(nodes[n]->rx_cq);
	}
}

TEST(msg_cm, closing_without_shutdown_tells_the_peer)
{
	struct pair pair = open_warm_pair(.type = FI_EP_MSG);

	release(&pair.b->ep->fid);
	await_event(pair.a->eq, FI_SHUTDOWN, &pair.a->ep->fid);
}

static void *receive_and_shut_down(void *argument)
{
	struct node *node = argument;
	struct fi_cq_data_entry entry;

	require_eq(fi_cq_sread(node->rx_cq, &entry, 1, NULL, -1), 1);
	must(fi_shutdown(node->ep, 0));
	return NULL;
}

/* On iWARP a read behind the send proves its arrival, and the receiver can wake before that. */
TEST(msg_cm, a_receiver_that_leaves_at_once_does_not_fail_the_send)
{
	for (int round = 0; round < 20; round++) {
		struct pair pair = open_pair(.type = FI_EP_MSG, .cq_wait = FI_WAIT_UNSPEC);
		struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
		pthread_t receiver;

		in_case("round %d", round);
		if (round % 2)
			pair_warm(pair);
		start_recv(pair.b, .buf = new_buffer(pair.b, .len = out.len));
		must(pthread_create(&receiver, NULL, receive_and_shut_down, pair.b));
		/* A receiver that is woken may preempt the sender. */
		usleep(5000);
		start_send(pair.a, .buf = out, .flags = FI_TRANSMIT_COMPLETE);
		must(pthread_join(receiver, NULL));
		await_success(pair.a->tx_cq, out.data);
		release_all();
	}
}
