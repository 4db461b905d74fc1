/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. */
#include "../common/fixture.h"

#define PEERS 3

static const struct config rdm = { .type = FI_EP_RDM };

static struct name look_up(struct node *node, fi_addr_t addr)
{
	struct name name = { .len = sizeof(name.addr) };

	must(fi_av_lookup(node->av, addr, &name.addr, &name.len));
	return name;
}

TEST(av, a_packed_array_gets_consecutive_indices_that_lead_to_its_peers)
{
	struct node *node = node_open(&rdm);
	size_t stride = name_of(&node->ep->fid).len;
	char *packed = scratch(PEERS * stride);
	struct node *peers[PEERS];
	fi_addr_t addrs[PEERS - 1];

	for (size_t i = 0; i < PEERS; i++) {
		struct name name;

		peers[i] = node_open(&rdm);
		name = name_of(&peers[i]->ep->fid);
		memcpy(packed + i * stride, &name.addr, stride);
	}
	require_eq(fi_av_insert(node->av, packed, 1, NULL, 0, NULL), 1);
	require_eq(fi_av_insert(node->av, packed + stride, PEERS - 1, addrs, 0, NULL), PEERS - 1);

	for (size_t i = 0; i < PEERS; i++) {
		require(i == 0 || addrs[i - 1] == i);
		require(same_name(look_up(node, i), name_of(&peers[i]->ep->fid)));
		node->peer = i;
		exchange(node, peers[i], TINY_LEN);
	}
}

TEST(av, short_buffers_learn_the_length_they_need)
{
	struct node *node = node_open(&rdm);
	struct name name = name_of(&node->ep->fid);
	char text[128] = "";
	size_t len = 0;

	require_eq(fi_getname(&node->ep->fid, NULL, &len), -FI_ETOOSMALL);
	require_eq(len, name.len);

	len = 1;
	must(fi_av_lookup(node->av, node_learn(node, name), text, &len));
	require_eq(len, name.len);
	require_eq(text[1] | text[2] | text[3], 0);

	len = sizeof(text);
	require(fi_av_straddr(node->av, &name.addr, text, &len) == text);
	require_eq(len, strlen(text) + 1);
}

TEST(av, a_removed_peer_is_unknown_and_can_be_inserted_again)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct name name = name_of(&pair.b->ep->fid);
	struct name stale = name;

	must(fi_av_remove(pair.a->av, &pair.a->peer, 1, 0));
	require(fi_av_lookup(pair.a->av, pair.a->peer, &stale.addr, &stale.len) < 0);
	require(same_name(look_up(pair.a, node_learn(pair.a, name)), name));
	pair_warm(pair);
}

TEST(av, a_bad_address_is_reported_and_does_not_stop_the_others)
{
	struct node *node = node_open(&rdm);
	struct name name = name_of(&node->ep->fid);
	char *packed = scratch(2 * name.len);
	fi_addr_t addrs[2];
	int errors[2] = { 0, -1 };

	/* The first is left as zeros, which is no address family. */
	memcpy(packed + name.len, &name.addr, name.len);
	require_eq(fi_av_insert(node->av, packed, 2, addrs, FI_SYNC_ERR, errors), 1);
	require(errors[0] != 0 && errors[1] == 0);
	require_eq(addrs[0], FI_ADDR_NOTAVAIL);
	require(same_name(look_up(node, addrs[1]), name));
}
