/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/order.h"

#include <stdlib.h>

#include "nic/launcher.h"
#include "nic/locality.h"

/* QDR, the slowest InfiniBand that is in service. */
#define SLOWEST_INFINIBAND 40000000000ULL

/*
 * A bad cable leaves InfiniBand at SDR. That host must not change to its management port, where no
 * other host listens.
 */
uint64_t keel_order_speed(const struct keel_port_addr *port_addr)
{
	bool fell_back = keel_port_addr_link(port_addr) == FI_KEEL_LINK_INFINIBAND &&
			 keel_port_is_sdr(&port_addr->port_attr);

	return fell_back ? SLOWEST_INFINIBAND - 1 : port_addr->speed;
}

int keel_order_compare_classes(const struct keel_port_addr *a, const struct keel_port_addr *b)
{
	int order = keel_addr_is_link_local(&a->addr) - keel_addr_is_link_local(&b->addr);

	if (!order && keel_order_speed(a) != keel_order_speed(b))
		order = keel_order_speed(a) > keel_order_speed(b) ? -1 : 1;
	return order ? order : (int)keel_port_addr_link(a) - (int)keel_port_addr_link(b);
}

static int compare_kinds(const struct keel_port_addr *a, const struct keel_port_addr *b, int rank)
{
	int rank_a = keel_addr_rank(&a->addr), rank_b = keel_addr_rank(&b->addr);
	int order = keel_order_compare_classes(a, b);

	if (!order)
		order = (rank_b == rank) - (rank_a == rank);
	if (!order)
		order = rank_a - rank_b;
	return order ? order : (int)a->alias - (int)b->alias;
}

/* The survey is in the order of names, which decides last. */
static int compare_entries(const void *left, const void *right, void *rank)
{
	const struct keel_port_addr *a = *(struct keel_port_addr *const *)left;
	const struct keel_port_addr *b = *(struct keel_port_addr *const *)right;
	int order = compare_kinds(a, b, *(int *)rank);

	if (!order)
		order = a->distance - b->distance;
	return order ? order : (a > b) - (a < b);
}

static size_t greatest_common_divisor(size_t a, size_t b)
{
	while (b) {
		size_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/*
 * Launchers fill one socket after another, or deal ranks to them in turn. In the second case the
 * ranks of a socket are `sockets` apart, and a plain remainder could give them all the same port.
 * So the count moves on by one whenever it would repeat itself.
 */
size_t keel_order_turn(size_t local_rank, size_t ties, size_t ports)
{
	size_t sockets = (ports + ties - 1) / ties;
	size_t common = greatest_common_divisor(sockets, ties), period = sockets * ties / common;

	return (local_rank + local_rank / period % common) % ties;
}

static void rotate(struct keel_port_addr **port_addr, size_t count, size_t start)
{
	while (start--) {
		struct keel_port_addr *first = port_addr[0];

		memmove(port_addr, port_addr + 1, (count - 1) * sizeof(struct keel_port_addr *));
		port_addr[count - 1] = first;
	}
}

void keel_order_sort(struct keel_port_addr **port_addr, size_t count, int rank)
{
	int local_rank = keel_local_rank();
	size_t ties = 1, ports = 1;

	if (count < 2)
		return;
	keel_locality_measure(port_addr, count);
	qsort_r(port_addr, count, sizeof(struct keel_port_addr *), compare_entries, &rank);
	if (local_rank < 0)
		return;
	for (; ports < count && !compare_kinds(port_addr[0], port_addr[ports], rank); ports++)
		ties += port_addr[ports]->distance == port_addr[0]->distance;
	rotate(port_addr, ties, keel_order_turn(local_rank, ties, ports));
}
