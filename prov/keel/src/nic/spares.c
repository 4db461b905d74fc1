/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/spares.h"

#include <stdlib.h>

#include "nic/locality.h"
#include "nic/selection.h"
#include "util/compiler.h"

struct search {
	const struct keel_port_addr *own;
	const union keel_addr *addr;
	const char *list;
	bool named; /* by FI_KEEL_FAILOVER_INTERFACES */
	uint64_t min_speed;
};

/* If the address has gone, another of the device's stands for it. NULL if there is none. */
static const struct keel_port_addr *find_own(const struct keel_port_addrs *port_addrs,
					     const char *device, const union keel_addr *addr)
{
	const struct keel_port_addr *port_addr, *own = NULL;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (!strcmp(port_addr->caps.name, device) &&
		    (!own || keel_addr_same_host(&port_addr->addr, addr)))
			own = port_addr;
	}
	return own;
}

/* If the domain's own port is down, the fastest with its kind of link sets the bar. */
static uint64_t own_speed(const struct keel_port_addrs *port_addrs,
			  const struct keel_port_addr *own)
{
	const struct keel_port_addr *port_addr;
	uint64_t fastest = 0;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (keel_port_addr_link(port_addr) == keel_port_addr_link(own) &&
		    port_addr->speed > fastest)
			fastest = port_addr->speed;
	}
	return own->speed ? own->speed : fastest;
}

/* Operations in flight cannot move between iWARP and InfiniBand or RoCE, whose rules differ. */
static bool suits(const struct search *search, const struct keel_port_addr *port_addr)
{
	if (keel_addr_rank(&port_addr->addr) != keel_addr_rank(search->addr) ||
	    port_addr->caps.iwarp != search->own->caps.iwarp)
		return false;
	if (keel_port_addr_same_port(port_addr, search->own))
		return port_addr == search->own;
	if (!keel_selection_admits(search->list, port_addr))
		return false;
	return search->named ||
	       (keel_port_addr_link(port_addr) == keel_port_addr_link(search->own) &&
		(!keel_port_addr_is_up(port_addr) || port_addr->speed >= search->min_speed));
}

static int compare_places(const void *left, const void *right)
{
	const struct keel_port_addr *a = *(struct keel_port_addr *const *)left;
	const struct keel_port_addr *b = *(struct keel_port_addr *const *)right;

	return (a > b) - (a < b);
}

static int compare_merits(const void *left, const void *right, void *search)
{
	const struct keel_port_addr *a = *(struct keel_port_addr *const *)left;
	const struct keel_port_addr *b = *(struct keel_port_addr *const *)right;
	const struct keel_port_addr *own = ((struct search *)search)->own;
	int order = (b == own) - (a == own);

	if (!order)
		order = keel_port_addr_is_up(b) - keel_port_addr_is_up(a);
	if (!order)
		order = (b->speed > a->speed) - (b->speed < a->speed);
	if (!order)
		order = a->distance - b->distance;
	return order ? order : compare_places(left, right);
}

/* The order stays that of the survey, because peers first try the rail that has the same index. */
static void keep_best(struct keel_spares *spares, struct keel_port_addr **found, size_t count,
		      struct search *search)
{
	spares->count = keel_min(count, KEEL_MAX_RAILS);
	if (count > KEEL_MAX_RAILS) {
		keel_locality_measure(found, count);
		qsort_r(found, count, sizeof(struct keel_port_addr *), compare_merits, search);
		qsort(found, spares->count, sizeof(struct keel_port_addr *), compare_places);
	}
	memcpy(spares->rail, found, spares->count * sizeof(struct keel_port_addr *));
}

int keel_spares_choose(struct keel_spares *spares, struct keel_port_addrs *port_addrs,
		       const char *device, const union keel_addr *addr,
		       const struct keel_settings *settings)
{
	struct search search = {
		.own = find_own(port_addrs, device, addr),
		.addr = addr,
		.list = settings->failover_interfaces,
		.named = keel_setting_is_given(settings, settings->failover_interfaces) &&
			 keel_selection_is_given(settings->failover_interfaces),
	};
	struct keel_port_addr *port_addr, **found;
	size_t count = 0;

	*spares = (struct keel_spares){ .own = search.own };
	if (!search.own)
		return 0;
	found = calloc(port_addrs->count, sizeof(struct keel_port_addr *));
	if (!found)
		return -FI_ENOMEM;
	search.min_speed = search.named ? 0 : own_speed(port_addrs, search.own) / 2;
	spares->min_speed = search.min_speed;
	keel_port_addrs_for_each(port_addr, port_addrs) {
		/* A second address on a port would fail along with the first. */
		if (suits(&search, port_addr) &&
		    (!count || !keel_port_addr_same_port(found[count - 1], port_addr)))
			found[count++] = port_addr;
	}
	keep_best(spares, found, count, &search);
	free(found);
	return 0;
}
