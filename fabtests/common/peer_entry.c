/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer_entry.h"

#include <string.h>

#include "check.h"
#include "owned.h"

struct name name_of_peer(struct node *node)
{
	struct name name = { .len = sizeof(name.addr) };

	must(fi_av_lookup(node->av, node->peer, &name.addr, &name.len));
	return name;
}

static uint32_t next_entry(struct node *node, struct fi_keel_peer_entry *entry)
{
	struct name peer = name_of_peer(node);
	uint32_t event;
	ssize_t len;

	wait_until((len = fi_eq_read(node->eq, &event, entry, sizeof(*entry), 0)) != -FI_EAGAIN);
	require_eq(len, sizeof(*entry));
	require(entry->head.eq.fid == &node->ep->fid);
	require_eq(entry->peer, node->peer);
	must(memcmp(&entry->peer_addr, &peer.addr, peer.len));
	if (event == FI_KEEL_PEER_SUSPENDED || event == FI_KEEL_PEER_FAILED)
		require(entry->err > 0 && entry->prov_errno);
	return event;
}

struct fi_keel_peer_entry await_peer_entry(struct node *node, uint32_t event)
{
	struct fi_keel_peer_entry entry;

	require_eq(next_entry(node, &entry), event);
	return entry;
}

struct fi_keel_peer_entry await_peer_outcome(struct node *node, uint32_t outcome)
{
	struct fi_keel_peer_entry entry;
	uint32_t event;

	do
		event = next_entry(node, &entry);
	while (event == FI_KEEL_PEER_SUSPENDED || event == FI_KEEL_PEER_RESUMED);
	require_eq(event, outcome);
	return entry;
}

void require_no_peer_entry(struct node *node)
{
	struct fi_keel_peer_entry entry;
	uint32_t event;

	if (fi_eq_read(node->eq, &event, &entry, sizeof(entry), 0) != -FI_EAGAIN)
		fail("stray entry: event %#x, error %d", event, entry.err);
}
