/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. */
#include <stdio.h>

#include "../common/fixture.h"

#define PEERS 3
#define TEXT_LEN 128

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

static const char *text_of(struct node *node, struct name name)
{
	size_t len = TEXT_LEN;

	return fi_av_straddr(node->av, &name.addr, scratch(len), &len);
}

static void require_text(struct node *node, fi_addr_t addr, const char *wanted)
{
	const char *text = text_of(node, look_up(node, addr));

	if (strcmp(text, wanted) != 0)
		fail("the address is %s, not %s", text, wanted);
}

/* IPv6 addresses and GIDs are written alike. */
static bool is_ipv4(const struct node *node)
{
	return node->info->addr_format == FI_SOCKADDR_IN;
}

TEST(av, a_peer_is_reached_by_its_string_and_by_its_node_and_service)
{
	struct node *node = node_open(&rdm), *first = node_open(&rdm), *second = node_open(&rdm);
	const char *uri = text_of(node, name_of(&first->ep->fid));
	char host[TEXT_LEN], *port;

	require_eq(fi_av_insertsvc(node->av, uri, NULL, &node->peer, 0, NULL), 1);
	exchange(node, first, TINY_LEN);

	uri = strstr(text_of(node, name_of(&second->ep->fid)), "://") + strlen("://");
	snprintf(host, sizeof(host), "%s", uri + !is_ipv4(node));
	port = strrchr(host, ':');
	port[is_ipv4(node) ? 0 : -1] = '\0';
	require_eq(fi_av_insertsvc(node->av, host, port + 1, &node->peer, 0, NULL), 1);
	exchange(node, second, TINY_LEN);
}

TEST(av, a_range_counts_services_within_nodes_and_carries_between_bytes)
{
	struct node *node = node_open(&rdm);
	const char *hosts[2][2] = { { "[fd42::ff]", "[fd42::100]" },
				    { "127.42.9.255", "127.42.10.0" } };
	const char *own = text_of(node, name_of(&node->ep->fid));
	int scheme_len = (int)strcspn(own, ":");
	char wanted[TEXT_LEN];
	fi_addr_t addrs[6];

	require_eq(fi_av_insertsym(node->av, is_ipv4(node) ? "127.42.9.255" : "fd42::ff", 2, "5000",
				   3, addrs, 0, NULL),
		   6);
	for (int i = 0; i < 6; i++) {
		snprintf(wanted, sizeof(wanted), "%.*s://%s:%d", scheme_len, own,
			 hosts[is_ipv4(node)][i / 3], 5000 + i % 3);
		require_text(node, addrs[i], wanted);
	}
}

TEST(av, a_string_that_names_no_endpoint_is_not_inserted)
{
	struct node *node = node_open(&rdm);
	const char *host = is_ipv4(node) ? "127.42.9.1" : "fd42::1";
	const char *wrong[][2] = {
		{ host, "65536" },
		{ host, "-1" },
		{ host, "5x" },
		{ is_ipv4(node) ? "0.0.0.0" : "::", "5000" },
		{ "fi_sockaddr://:5000", NULL },
		{ "other://127.42.9.1:5000", NULL },
	};
	fi_addr_t addrs[2];
	int errors[2];

	for (size_t i = 0; i < sizeof(wrong) / sizeof(*wrong); i++) {
		require_eq(fi_av_insertsvc(node->av, wrong[i][0], wrong[i][1], addrs, FI_SYNC_ERR,
					   errors),
			   0);
		require(addrs[0] == FI_ADDR_NOTAVAIL && errors[0] == FI_EADDRNOTAVAIL);
	}
	require_eq(fi_av_insertsvc(node->av, NULL, "5000", addrs, 0, NULL), -FI_EINVAL);

	/* Ports do not wrap. */
	require_eq(fi_av_insertsym(node->av, host, 1, "65535", 2, addrs, FI_SYNC_ERR, errors), 1);
	require(addrs[0] == 0 && !errors[0] && addrs[1] == FI_ADDR_NOTAVAIL && errors[1]);
}

TEST(av, a_short_buffer_gets_the_start_of_the_string)
{
	struct node *node = node_open(&rdm);
	struct name name = name_of(&node->ep->fid);
	char text[] = "########";
	size_t len = 4;

	require(fi_av_straddr(node->av, &name.addr, text, &len) == text);
	require(!memcmp(text, "fi_\0####", sizeof(text)));
	require_eq(len, strlen(text_of(node, name)) + 1);
}

TEST(av, a_removed_handle_is_refused_and_its_next_owner_is_reached)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_SOURCE);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct node *other = node_open(&rdm);
	fi_addr_t removed = pair.a->peer, handles[] = { removed + 1, removed };

	/* The handle that was never given out does not stop the other. */
	require_eq(fi_av_remove(pair.a->av, handles, 2, 0), -FI_EINVAL);
	require_eq(try_send(pair.a, .buf = out), -FI_EINVAL);
	require_eq(fi_av_remove(pair.a->av, &removed, 1, 0), -FI_EINVAL);

	require_eq(node_learn(pair.a, name_of(&other->ep->fid)), removed);
	exchange(pair.a, other, TINY_LEN);
	require_eq(exchange(pair.b, pair.a, TINY_LEN).source, FI_ADDR_NOTAVAIL);
}
