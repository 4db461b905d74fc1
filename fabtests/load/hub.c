/* SPDX-License-Identifier: BSD-2-Clause */
#include "hub.h"

#include "../common/owned.h"

static struct pair connect_to(struct listener *listener, struct node *client)
{
	struct name name = name_of(&listener->pep->fid);

	must(fi_connect(client->ep, &name.addr, NULL, 0));
	return listener_accept(listener, client);
}

struct pair *hub_open(size_t count, struct config config)
{
	struct listener *listener = is_connected_type(config.type) ? listener_open(&config) : NULL;
	struct config *inner = listener ? &listener->config : &config;
	struct pair *pairs = scratch(count * sizeof(*pairs));
	struct config outer = config;

	outer.shared_rx = false;
	outer.info = entries_for(hints_for(&outer));
	for (size_t i = 0; i < count; i++) {
		struct node *peer = node_open(&outer);

		pairs[i] = listener ? connect_to(listener, peer)
				    : pair_introduce(peer, node_open(inner));
		inner->beside = pairs[0].b;
	}
	return pairs;
}

struct node *context_of(const struct node *node)
{
	struct node *context = scratch(sizeof(*context));

	*context = *node;
	context->ep = node->shared_rx;
	return context;
}
