/* SPDX-License-Identifier: BSD-2-Clause */
#include "peers.h"

#include <arpa/inet.h>
#include <stdio.h>

static const struct config usual = { .type = FI_EP_RDM,
				     .caps = ONE_SIDED | FI_DIRECTED_RECV,
				     .cq_wait = FI_WAIT_UNSPEC,
				     .events = FI_KEEL_SUB_PEERS };

static in_addr_t address_of_port(unsigned int port)
{
	return htonl(127U << 24 | 42U << 16 | port << 8 | 1);
}

bool is_address_of_port(struct fi_keel_address address, unsigned int port)
{
	in_addr_t wanted = address_of_port(port);

	return !memcmp(address.raw + sizeof(address.raw) - sizeof(wanted), &wanted, sizeof(wanted));
}

static struct fi_info *entry_of_port(unsigned int port)
{
	struct fi_info *info;
	char host[32];

	if (on_simulator() || port > 1)
		snprintf(host, sizeof(host), "127.42.%u.1", port);
	else
		snprintf(host, sizeof(host), "127.43.0.1");
	if (fi_getinfo(API_VERSION, host, NULL, FI_SOURCE, hints_for(&usual), &info))
		fail("this test needs a world with %u ports", port);
	return own_info(info);
}

const char *second_port(void)
{
	return strncmp(entry_of_port(2)->domain_attr->name, "sim0", 4) ? "sim1:1" : "sim0:2";
}

struct node *open_on_port(unsigned int port)
{
	struct config config = usual;

	config.info = entry_of_port(port);
	return node_open(&config);
}

struct pair join(struct node *a, struct node *b)
{
	return pair_warm(pair_warm(pair_introduce(a, b)));
}

struct pair open_pair_on_ports(unsigned int a, unsigned int b)
{
	struct node *first = open_on_port(a);

	return join(first, open_on_port(b));
}

int lines_about_peer(struct node *node, const char *event)
{
	struct name peer = name_of_peer(node);
	char text[64];

	snprintf(text, sizeof(text), ":%u %s", ntohs(((struct sockaddr_in *)&peer.addr)->sin_port),
		 event);
	return log_count(text);
}
