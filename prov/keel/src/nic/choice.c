/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/choice.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "nic/af_ib.h"
#include "nic/order.h"
#include "nic/selection.h"

struct chooser {
	struct keel_port_addrs *port_addrs;
	const struct keel_wishes *wishes;
	bool every_port; /* FI_KEEL_INTERFACES has named them */
	const struct keel_port_addr *best;
	int rank; /* keel_addr_rank() of the family that has been chosen */
};

typedef bool test_fn(const struct chooser *chooser, const struct keel_port_addr *port_addr);

static atomic_int open_domains[KEEL_ADDR_RANKS];

static bool is_left(const struct keel_port_addr *port_addr)
{
	return port_addr->offer == FI_KEEL_OFFERED;
}

static const struct keel_port_addr *find(const struct chooser *chooser, test_fn *test)
{
	const struct keel_port_addr *port_addr;

	keel_port_addrs_for_each(port_addr, chooser->port_addrs) {
		if (is_left(port_addr) && test(chooser, port_addr))
			return port_addr;
	}
	return NULL;
}

static void require(const struct chooser *chooser, test_fn *test, enum fi_keel_offer otherwise)
{
	struct keel_port_addr *port_addr;

	keel_port_addrs_for_each(port_addr, chooser->port_addrs) {
		if (is_left(port_addr) && !test(chooser, port_addr))
			port_addr->offer = otherwise;
	}
}

/* The same, unless it would leave nothing. */
static void prefer(const struct chooser *chooser, test_fn *test, enum fi_keel_offer otherwise)
{
	if (find(chooser, test))
		require(chooser, test, otherwise);
}

static bool is_native(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return keel_port_addr_is_native(port_addr);
}

static bool is_ip(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return !keel_port_addr_is_native(port_addr);
}

/* Every Ethernet port has a link-local address, whether or not it is meant to be used. */
static bool is_configured(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return !keel_addr_is_link_local(&port_addr->addr);
}

static bool is_configured_ip(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return is_ip(chooser, port_addr) && is_configured(chooser, port_addr);
}

static bool is_like_domain(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return keel_addr_rank(&port_addr->addr) == keel_addr_rank(chooser->wishes->like);
}

static bool reaches_dest(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return is_native(chooser, port_addr) &&
	       keel_af_ib_has_route(port_addr, chooser->wishes->dest);
}

static bool is_fastest(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return keel_order_speed(port_addr) == keel_order_speed(chooser->best);
}

static bool has_best_link(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return keel_port_addr_link(port_addr) == keel_port_addr_link(chooser->best);
}

static bool is_in_best_class(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return !keel_order_compare_classes(port_addr, chooser->best);
}

static bool has_chosen_rank(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return keel_addr_rank(&port_addr->addr) == chooser->rank;
}

static bool could_lead(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	return has_chosen_rank(chooser, port_addr) && is_in_best_class(chooser, port_addr);
}

/* For a port that has no address of the chosen rank, those of its own best rank. */
static bool is_best_of_port(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	const struct keel_port_addr *other;

	if (has_chosen_rank(chooser, port_addr))
		return true;
	keel_port_addrs_for_each(other, chooser->port_addrs) {
		if (is_left(other) && keel_port_addr_same_port(other, port_addr) &&
		    (has_chosen_rank(chooser, other) ||
		     keel_addr_rank(&other->addr) < keel_addr_rank(&port_addr->addr)))
			return false;
	}
	return true;
}

static const struct keel_port_addr *find_best(const struct keel_port_addrs *port_addrs)
{
	const struct keel_port_addr *port_addr, *best = NULL;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (is_left(port_addr) &&
		    (!best || keel_order_compare_classes(port_addr, best) < 0))
			best = port_addr;
	}
	return best;
}

/*
 * Whether other ranks may get this port. One that the hints rule out counts, so that ranks which
 * name different devices get one family. So does an adapter of the best one's model that is down,
 * which it may be on this host only.
 */
static bool votes(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	if (port_addr->alias || port_addr->offer == FI_KEEL_OFFER_NOT_NAMED)
		return false;
	if (keel_port_addr_is_up(port_addr))
		return chooser->every_port || is_in_best_class(chooser, port_addr);
	return has_best_link(chooser, port_addr) &&
	       keel_port_addr_same_model(port_addr, chooser->best) &&
	       keel_port_addr_adapter_is_down(chooser->port_addrs, port_addr);
}

/* The rank that the most ports have, unless a better one is in use. All of InfiniBand has AF_IB. */
static int choose_rank(struct chooser chooser)
{
	const struct keel_port_addr *port_addr;
	int chosen = keel_addr_rank(&chooser.best->addr);
	size_t most = 0;

	for (chooser.rank = 0; chooser.rank < KEEL_ADDR_RANKS; chooser.rank++) {
		size_t count = 0;

		keel_port_addrs_for_each(port_addr, chooser.port_addrs)
			count += has_chosen_rank(&chooser, port_addr) && votes(&chooser, port_addr);
		if (count <= most || !find(&chooser, could_lead))
			continue;
		most = count;
		chosen = chooser.rank;
		if (atomic_load(&open_domains[chosen]))
			break;
	}
	return chosen;
}

static void choose_class_and_family(struct chooser *chooser)
{
	chooser->best = find_best(chooser->port_addrs);
	if (!chooser->best)
		return;
	chooser->rank = choose_rank(*chooser);
	if (chooser->every_port) {
		require(chooser, is_best_of_port, FI_KEEL_OFFER_OTHER_FAMILY);
		return;
	}
	prefer(chooser, is_configured, FI_KEEL_OFFER_LINK_LOCAL);
	require(chooser, is_fastest, FI_KEEL_OFFER_SLOWER);
	require(chooser, has_best_link, FI_KEEL_OFFER_OTHER_LINK);
	require(chooser, has_chosen_rank, FI_KEEL_OFFER_OTHER_FAMILY);
}

static size_t count_on_subnet(const struct chooser *chooser, const struct keel_port_addr *port_addr)
{
	const struct keel_port_addr *other;
	size_t count = 0;

	keel_port_addrs_for_each(other, chooser->port_addrs)
		count += is_left(other) && !strcmp(other->network, port_addr->network);
	return count;
}

/* A peer's GID would not say which of them the peer is on. Ties go to the first. */
static bool is_on_largest_subnet(const struct chooser *chooser,
				 const struct keel_port_addr *port_addr)
{
	size_t count = count_on_subnet(chooser, port_addr);
	const struct keel_port_addr *other;

	keel_port_addrs_for_each(other, chooser->port_addrs) {
		if (is_left(other) &&
		    keel_addr_same_prefix(&other->addr, &port_addr->addr, port_addr->prefix_bits) &&
		    count_on_subnet(chooser, other) + (other->subnet < port_addr->subnet) > count)
			return false;
	}
	return true;
}

static bool names_gid(const struct keel_wishes *wishes)
{
	return wishes->dest && wishes->dest->sa.sa_family == AF_IB;
}

static void follow_wishes(const struct chooser *chooser, const struct keel_settings *settings)
{
	const struct keel_wishes *wishes = chooser->wishes;

	if (wishes->like)
		prefer(chooser, is_like_domain, FI_KEEL_OFFER_OTHER_FAMILY);
	/* Over IPoIB the interface decides the partition. */
	if (settings->pkey != KEEL_AUTO)
		prefer(chooser, is_native, FI_KEEL_OFFER_OTHER_FAMILY);
	if (wishes->by_host_name)
		prefer(chooser, is_configured_ip, FI_KEEL_OFFER_OTHER_FAMILY);
	if (names_gid(wishes) && find(chooser, is_native) &&
	    keel_af_ib_number_subnets(chooser->port_addrs))
		prefer(chooser, reaches_dest, FI_KEEL_OFFER_OTHER_SUBNET);
}

/* Takes back every reason that a rule here gave, and leaves AF_IB out. */
static void restart_without_af_ib(const struct chooser *chooser)
{
	struct keel_port_addr *port_addr;

	keel_port_addrs_for_each(port_addr, chooser->port_addrs) {
		if (port_addr->offer <= FI_KEEL_OFFER_LINK_LOCAL)
			port_addr->offer = FI_KEEL_OFFERED;
	}
	require(chooser, is_ip, FI_KEEL_OFFER_NAMESPACE);
}

/* AF_IB is probed only if it would be offered, because that can load the subnet administrator. */
static void choose(struct chooser *chooser, const struct keel_settings *settings)
{
	const struct keel_port_addr *native;

	follow_wishes(chooser, settings);
	choose_class_and_family(chooser);
	native = find(chooser, is_native);
	if (!native)
		return;
	/* A client needs no listener. */
	if (!names_gid(chooser->wishes) && !keel_af_ib_can_listen(native)) {
		restart_without_af_ib(chooser);
		follow_wishes(chooser, settings);
		choose_class_and_family(chooser);
	} else if (keel_af_ib_number_subnets(chooser->port_addrs) && !chooser->every_port) {
		require(chooser, is_on_largest_subnet, FI_KEEL_OFFER_OTHER_SUBNET);
	}
}

void keel_choice_count_domain(const union keel_addr *addr, int change)
{
	atomic_fetch_add(&open_domains[keel_addr_rank(addr)], change);
}

void keel_choice_begin(struct keel_port_addrs *port_addrs, const struct keel_settings *settings)
{
	struct keel_port_addr *port_addr;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (!keel_selection_admits(settings->interfaces, port_addr))
			port_addr->offer = FI_KEEL_OFFER_NOT_NAMED;
		else if (!keel_port_addr_is_up(port_addr))
			port_addr->offer = FI_KEEL_OFFER_DOWN;
		else
			port_addr->offer = FI_KEEL_OFFERED;
	}
}

int keel_choice_make(struct keel_choice *choice, struct keel_port_addrs *port_addrs,
		     const struct keel_settings *settings, const struct keel_wishes *wishes)
{
	struct chooser chooser = { port_addrs, wishes,
				   .every_port = keel_selection_is_given(settings->interfaces) };
	struct keel_port_addr *port_addr;

	*choice = (struct keel_choice){ .offered = calloc(port_addrs->count + 1,
							  sizeof(struct keel_port_addr *)) };
	if (!choice->offered)
		return -FI_ENOMEM;
	choose(&chooser, settings);
	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (is_left(port_addr))
			choice->offered[choice->count++] = port_addr;
	}
	if (!wishes->by_loopback)
		keel_order_sort(choice->offered, choice->count, chooser.rank);
	return 0;
}

int keel_choice_for_device(union keel_addr *addr, const char *device, int family,
			   const struct keel_settings *settings)
{
	struct keel_port_addrs port_addrs;
	struct keel_port_addr *port_addr;
	struct keel_choice choice;
	int ret = keel_port_addrs_survey(&port_addrs, settings);

	if (ret)
		return ret;
	keel_choice_begin(&port_addrs, settings);
	keel_port_addrs_for_each(port_addr, &port_addrs) {
		if (is_left(port_addr) && (strcmp(port_addr->caps.name, device) != 0 ||
					   (family && family != port_addr->addr.sa.sa_family)))
			port_addr->offer = FI_KEEL_OFFER_NOT_ASKED_FOR;
	}
	ret = keel_choice_make(&choice, &port_addrs, settings, &(struct keel_wishes){ 0 });
	if (choice.count)
		*addr = choice.offered[0]->addr;
	else if (!ret)
		ret = -FI_ENODEV;
	free(choice.offered);
	keel_port_addrs_free(&port_addrs);
	return ret;
}

const struct keel_port_addr *keel_choice_of_port(const struct keel_port_addrs *port_addrs,
						 const struct keel_port_addr *port_addr)
{
	const struct keel_port_addr *other, *best = NULL;

	keel_port_addrs_for_each(other, port_addrs) {
		if (keel_port_addr_same_port(other, port_addr) &&
		    (!best || other->offer < best->offer))
			best = other;
	}
	return best;
}
