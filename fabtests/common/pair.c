/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

#include <stdlib.h>
#include <string.h>

#include "owned.h"

static bool poll_event(struct fid_eq *eq, struct event *event)
{
	uint64_t raw[(sizeof(struct fi_eq_cm_entry) + MAX_CM_DATA) / sizeof(uint64_t)];
	struct fi_eq_err_entry error = { .err_data = event->data, .err_data_size = MAX_CM_DATA };
	struct fi_eq_cm_entry entry;
	ssize_t len = fi_eq_read(eq, &event->type, raw, sizeof(raw), 0);

	if (len == -FI_EAGAIN) {
		progress_events();
		return false;
	}
	if (len == -FI_EAVAIL) {
		require_eq(fi_eq_readerr(eq, &error, 0), sizeof(error));
		event->err = error.err;
		event->fid = error.fid;
		event->data_len = error.err_data_size;
		return true;
	}
	require(len >= (ssize_t)sizeof(entry));
	memcpy(&entry, raw, sizeof(entry));
	event->fid = entry.fid;
	event->info = event->type == FI_CONNREQ ? own_info(entry.info) : NULL;
	event->data_len = len - sizeof(entry);
	memcpy(event->data, (char *)raw + sizeof(entry), event->data_len);
	return true;
}

struct event next_event(struct fid_eq *eq)
{
	struct event event = { 0 };

	wait_until(poll_event(eq, &event));
	return event;
}

struct event await_event(struct fid_eq *eq, uint32_t type, const struct fid *fid)
{
	struct event event = next_event(eq);

	require_eq(-event.err, 0);
	require_eq(event.type, type);
	require(event.fid == fid);
	return event;
}

struct listener *listener_create(const struct config *config)
{
	struct listener *listener = scratch(sizeof(*listener));

	listener->config = *config;
	listener->info = config->info ? config->info : entries_for(hints_for(config));
	listener->config.fabric = fabric_open(listener->info);
	listener->eq = eq_open(listener->config.fabric, FI_WAIT_UNSPEC);
	must(fi_passive_ep(listener->config.fabric, listener->info, &listener->pep, NULL));
	own(&listener->pep->fid);
	must(fi_pep_bind(listener->pep, &listener->eq->fid, 0));
	return listener;
}

struct listener *listener_open(const struct config *config)
{
	struct listener *listener = listener_create(config);

	must(fi_listen(listener->pep));
	return listener;
}

struct node *client_connect(struct listener *listener, const void *data, size_t len)
{
	struct config config = listener->config;
	struct fi_info *hints =
		config.info ? own_info(fi_dupinfo(config.info)) : hints_for(&config);
	struct name name = name_of(&listener->pep->fid);
	struct node *client;

	free(hints->src_addr);
	hints->src_addr = NULL;
	hints->src_addrlen = 0;
	hints->addr_format = listener->info->addr_format;
	hints->dest_addr = malloc(name.len);
	require(hints->dest_addr);
	memcpy(hints->dest_addr, &name.addr, name.len);
	hints->dest_addrlen = name.len;

	config.info = entries_for(hints);
	config.fabric = NULL;
	client = node_open(&config);
	must(fi_connect(client->ep, &name.addr, data, len));
	return client;
}

struct node *server_open(struct listener *listener, const struct event *request)
{
	struct config config = listener->config;

	config.info = request->info;
	return node_open(&config);
}

struct event server_accept(struct node *server, struct node *client, const void *data, size_t len)
{
	struct event connected;

	must(fi_accept(server->ep, data, len));
	connected = await_event(client->eq, FI_CONNECTED, &client->ep->fid);
	await_event(server->eq, FI_CONNECTED, &server->ep->fid);
	return connected;
}

struct pair listener_accept(struct listener *listener, struct node *client)
{
	struct event request = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
	struct node *server = server_open(listener, &request);

	server_accept(server, client, NULL, 0);
	return (struct pair){ .a = client, .b = server };
}

struct pair pair_introduce(struct node *a, struct node *b)
{
	node_learn(a, name_of(&b->ep->fid));
	node_learn(b, name_of(&a->ep->fid));
	return (struct pair){ a, b };
}

struct pair pair_of_contexts(struct pair first, int a, int b)
{
	struct pair pair = { node_open_context(first.a, a), node_open_context(first.b, b) };

	pair.a->peer = fi_rx_addr(first.a->peer, b, CONTEXT_BITS);
	pair.b->peer = fi_rx_addr(first.b->peer, a, CONTEXT_BITS);
	return pair;
}

struct pair pair_open(const struct config *config)
{
	struct pair pair;

	if (is_connected_type(config->type)) {
		struct listener *listener = listener_open(config);

		return listener_accept(listener, client_connect(listener, NULL, 0));
	}
	pair.a = node_open(config);
	pair.b = node_open(config);
	return pair_introduce(pair.a, pair.b);
}
