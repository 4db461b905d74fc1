/* SPDX-License-Identifier: BSD-2-Clause */
#include "large.h"

struct large new_large(struct pair pair, enum way way, size_t len)
{
	static const char *const names[] = { "a message", "a read", "a write" };
	struct large large = { pair, .way = way };

	in_case("%s of %zu bytes", names[way], len);
	large.from = way == BY_READ ? new_region(pair.b, .len = len)
				    : new_buffer(way == BY_WRITE ? pair.a : pair.b, .len = len);
	large.to =
		way == BY_WRITE ? new_region(pair.b, .len = len) : new_buffer(pair.a, .len = len);
	return large;
}

void start_large(struct large *large)
{
	large->from = fill(large->from, large->from.seed + 1);
	if (large->way == BY_WRITE) {
		start_write(large->pair.a, .buf = large->from, .remote = large->to,
			    .flags = FI_DELIVERY_COMPLETE);
	} else if (large->way == BY_READ) {
		start_read(large->pair.a, .buf = large->to, .remote = large->from);
	} else {
		start_recv(large->pair.a, .buf = large->to);
		start_send(large->pair.b, .buf = large->from);
	}
}

void finish_large(const struct large *large)
{
	if (large->way == BY_MESSAGE) {
		await_received(large->pair.a, large->to, large->from);
		await_sent(large->pair.b, large->from);
		return;
	}
	await_sent(large->pair.a, large->way == BY_WRITE ? large->from : large->to);
	require(holds(large->to, large->from.seed));
}

void move_large(struct large *large)
{
	start_large(large);
	finish_large(large);
}

long port_bytes(unsigned int port)
{
	return sim("count bytes sim%u:1", port);
}

/* Both ends of a rail are on one port, which counts each byte twice. */
long share_of(struct large *large, unsigned int port)
{
	long before = port_bytes(port);

	move_large(large);
	return (port_bytes(port) - before) / 2 * 100 / (long)large->from.len;
}

static int compare_shares(const void *a, const void *b)
{
	return (int)(*(const long *)a - *(const long *)b);
}

long median_share_of(struct large *large, unsigned int port)
{
	long shares[9];

	for (size_t i = 0; i < ARRAY_SIZE(shares); i++)
		shares[i] = share_of(large, port);
	qsort(shares, ARRAY_SIZE(shares), sizeof(*shares), compare_shares);
	return shares[ARRAY_SIZE(shares) / 2];
}

void await_striping(struct large *large, unsigned int port)
{
	wait_until(share_of(large, port) > 0);
}

void await_lanes(struct large *large, long qps)
{
	wait_until((move_large(large), sim("count qps-with service-level 0") == 2 + qps));
	settle(large->pair);
	move_large(large);
}

struct fi_keel_rail_totals rail_totals(struct node *node, unsigned int device)
{
	struct fi_keel_rail_totals rails[8];
	struct fi_keel_list list = { rails, sizeof(*rails), .count = ARRAY_SIZE(rails) };
	char name[8];

	snprintf(name, sizeof(name), "sim%u", device);
	must(fi_get_val(&node->domain->fid, FI_KEEL_RAIL_TOTALS, &list));
	for (size_t i = 0; i < list.count; i++) {
		if (!strcmp(rails[i].device, name) && rails[i].port == 1)
			return rails[i];
	}
	fail("the domain lists no rail on %s", name);
}
