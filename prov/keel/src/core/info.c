/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/info.h"

#include <endian.h>
#include <limits.h>
#include <rdma/fi_cm.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/domain.h"
#include "core/hints.h"
#include "core/info_nic.h"
#include "nic/af_ib.h"
#include "nic/choice_log.h"
#include "nic/fork.h"
#include "nic/hmem.h"
#include "nic/launcher.h"
#include "nic/pkey.h"
#include "nic/selection.h"
#include "util/log.h"
#include "util/settings.h"

/* libfabric's private flag on a query from a utility provider, such as ofi_rxm. */
#define ASKED_BY_UTILITY_PROVIDER (1ULL << 59)

enum {
	SOFTWARE_OBJECTS = 65536,
	FAMILIES = 3
};

/* The request's addresses, as they read in one family. */
struct route {
	int family; /* AF_UNSPEC until it is worked out */
	bool possible;
	struct keel_refusal why;
	union keel_addr source, dest; /* each AF_UNSPEC if not given */
	bool is_loopback; /* one of them is, and no port has such an address, so a port stands in */
};

struct query {
	const char *node, *service;
	uint64_t flags;
	struct keel_hints hints;
	struct route routes[FAMILIES];
	struct keel_settings settings;
	struct keel_port_addrs port_addrs;
	struct fi_info *first, **last; /* the answer so far */
};

static bool format_fits(uint32_t format, int family)
{
	return format == FI_FORMAT_UNSPEC || format == FI_SOCKADDR ||
	       (format == KEEL_SOCKADDR_IP && family != AF_IB) ||
	       format == keel_family_to_format(family);
}

static bool import_hint(struct route *route, union keel_addr *addr, const char *field,
			const void *bytes, size_t len)
{
	if (bytes && (!keel_addr_import(addr, bytes, len) || addr->sa.sa_family != route->family))
		return keel_refuse(&route->why, "%s is not an address of this family", field);
	return true;
}

static bool import_hints(struct route *route, const struct fi_info *hints, bool want_source,
			 bool want_dest)
{
	union keel_addr bound;
	size_t len = sizeof(bound);
	char text[32];

	if (!format_fits(hints->addr_format, route->family))
		return keel_refuse(
			&route->why, "addr_format asks for %s",
			fi_tostr_r(text, sizeof(text), &hints->addr_format, FI_TYPE_ADDR_FORMAT));
	if (want_dest &&
	    !import_hint(route, &route->dest, "dest_addr", hints->dest_addr, hints->dest_addrlen))
		return false;
	if (hints->handle && hints->handle->fclass == FI_CLASS_PEP &&
	    !fi_getname(hints->handle, &bound, &len))
		return import_hint(route, &route->source, "the name of handle", &bound, len);
	return !want_source ||
	       import_hint(route, &route->source, "src_addr", hints->src_addr, hints->src_addrlen);
}

static bool work_out_route(struct route *route, const struct query *query)
{
	const struct fi_info *hints = &query->hints.info;
	bool passive = (query->flags & FI_SOURCE) || (!query->node && !hints->dest_addr);
	union keel_addr named, *target = passive ? &route->source : &route->dest;

	if (!import_hints(route, hints, !(query->node && passive), !query->node || passive))
		return false;
	if (!query->node && !query->service)
		return true;
	if (keel_addr_resolve(&named, route->family, query->node, query->service,
			      query->flags & FI_NUMERICHOST))
		return keel_refuse(
			&route->why, "node \"%s\" and service \"%s\" do not resolve in this family",
			query->node ? query->node : "", query->service ? query->service : "");
	/* A node names no partition. */
	if (route->family == AF_IB)
		named.ib.sib_pkey = 0;
	if (query->node || !target->sa.sa_family)
		*target = named;
	else
		keel_addr_set_port(target, keel_addr_name(&named).port);
	return true;
}

static bool has_loopback_port(const struct keel_port_addrs *port_addrs)
{
	const struct keel_port_addr *port_addr;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (keel_addr_is_loopback(&port_addr->addr))
			return true;
	}
	return false;
}

/* Whether an address of the route names one host of the network. */
static bool names_host(const struct route *route, const union keel_addr *addr)
{
	return addr->sa.sa_family && !(route->is_loopback && keel_addr_is_loopback(addr));
}

/* Names are resolved once for each family, and only for families that some port address has. */
static const struct route *find_route(struct query *query, int family)
{
	struct route *route = query->routes;

	while (route->family && route->family != family)
		route++;
	if (!route->family) {
		route->family = family;
		route->possible = work_out_route(route, query);
		/* As a destination, a wildcard means this host. */
		if (route->dest.sa.sa_family && route->family != AF_IB &&
		    keel_addr_is_wildcard(&route->dest))
			keel_addr_make_loopback(&route->dest);
		route->is_loopback = route->possible && !has_loopback_port(&query->port_addrs) &&
				     (keel_addr_is_loopback(&route->source) ||
				      keel_addr_is_loopback(&route->dest));
	}
	return route;
}

/* The default partition in a destination says nothing: rdma_getaddrinfo() always puts it there. */
static uint16_t asked_pkey(const struct route *route)
{
	uint16_t of_dest = route->dest.ib.sib_pkey;

	if (route->family != AF_IB)
		return 0;
	if (route->source.ib.sib_pkey)
		return route->source.ib.sib_pkey;
	return (be16toh(of_dest) & KEEL_PKEY_PARTITION) == KEEL_PKEY_PARTITION ? 0 : of_dest;
}

/* False if the port is not in the partition that the request names. */
static bool make_source(union keel_addr *source, const struct keel_port_addr *port_addr,
			const struct route *route)
{
	*source = port_addr->addr;
	keel_addr_set_port(source, keel_addr_name(&route->source).port);
	return !asked_pkey(route) || keel_port_addr_join(port_addr, asked_pkey(route), source);
}

static bool port_addr_fits(const struct keel_port_addr *port_addr, const struct route *route,
			   const struct fi_info *offer, const struct fi_info *hints,
			   struct keel_refusal *why)
{
	const struct fid_domain *domain = hints->domain_attr->domain;
	bool source_named =
		names_host(route, &route->source) && !keel_addr_is_wildcard(&route->source);
	union keel_addr source;

	if (!route->possible)
		return keel_refuse(why, "%s", route->why.text);
	if (domain && !keel_domain_has_name(domain, offer->domain_attr->name))
		return keel_refuse(why, "domain_attr->domain is open on something else");
	if (source_named && !keel_addr_same_host(&route->source, &port_addr->addr))
		return keel_refuse(why, "the source address (node or src_addr) is %s",
				   keel_addr_text(&route->source).text);
	/* A caller that names both ends may know of routes that depend on the source. */
	if (!source_named && names_host(route, &route->dest) &&
	    !keel_port_addr_reaches(port_addr, &route->dest))
		return keel_refuse(why, "the destination (node or dest_addr) %s is not routed here",
				   keel_addr_text(&route->dest).text);
	if (!make_source(&source, port_addr, route))
		return keel_refuse(why,
				   "the port is not in the partition %#x (src_addr or dest_addr)",
				   be16toh(asked_pkey(route)));
	return true;
}

static void describe_domain(struct fi_domain_attr *domain, const struct keel_nic_caps *caps)
{
	domain->threading = FI_THREAD_SAFE;
	domain->control_progress = FI_PROGRESS_AUTO;
	domain->data_progress = FI_PROGRESS_MANUAL;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = FI_AV_UNSPEC; /* either */
	domain->mr_mode = KEEL_MR_FOR_RMA;
	domain->mr_key_size = sizeof(uint64_t);
	domain->mr_iov_limit = 1;
	domain->mr_cnt = caps->attr.max_mr;
	domain->cq_cnt = SOFTWARE_OBJECTS;
	domain->cntr_cnt = SOFTWARE_OBJECTS;
	domain->ep_cnt = keel_min(caps->attr.max_qp, SOFTWARE_OBJECTS);
	domain->tx_ctx_cnt = domain->ep_cnt;
	domain->rx_ctx_cnt = domain->ep_cnt;
	domain->max_ep_tx_ctx = 1;
	domain->max_ep_rx_ctx = 1;
	domain->max_ep_stx_ctx = domain->ep_cnt;
	domain->caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
}

/*
 * The most that a type offers at a port address, or NULL without memory. prov_name stays NULL:
 * libfabric would take a name for a lower layer, and make "keel;keel".
 */
static struct fi_info *make_offer(const struct keel_kind *kind,
				  const struct keel_port_addr *port_addr)
{
	struct fi_info *offer = fi_allocinfo();
	char name[IBV_SYSFS_NAME_MAX + sizeof(KEEL_RAW_DOMAIN_SUFFIX)];

	if (!offer)
		return NULL;
	offer->fabric_attr->name = strdup(port_addr->network);
	snprintf(name, sizeof(name), "%s%s", port_addr->caps.name,
		 kind->on_raw_packets ? KEEL_RAW_DOMAIN_SUFFIX : "");
	offer->domain_attr->name = strdup(name);
	offer->nic = keel_info_nic_create(port_addr);
	if (!offer->fabric_attr->name || !offer->domain_attr->name || !offer->nic) {
		fi_freeinfo(offer);
		return NULL;
	}
	offer->addr_format = keel_family_to_format(port_addr->addr.sa.sa_family);
	offer->ep_attr->type = kind->type;
	offer->ep_attr->tx_ctx_cnt = 1;
	offer->ep_attr->rx_ctx_cnt = 1;
	describe_domain(offer->domain_attr, &port_addr->caps);
	kind->describe(offer, port_addr);
	offer->caps |= offer->domain_attr->caps;
	return offer;
}

static bool reaches_devices(const struct fi_info *offer, const struct keel_port_addr *port_addr,
			    struct keel_refusal *why)
{
	const char *obstacle =
		offer->caps & FI_HMEM
			? keel_hmem_probe(port_addr->context, &port_addr->caps).obstacle
			: NULL;

	return !obstacle || keel_refuse(why, "caps asks for FI_HMEM, and %s", obstacle);
}

/* Leaves `*entry` NULL if the request rules the port address out. */
static int make_entry(struct query *query, const struct keel_kind *kind,
		      const struct keel_port_addr *port_addr, struct fi_info **entry)
{
	struct fi_info *offer = make_offer(kind, port_addr);
	struct keel_refusal why;
	char type[32];

	if (!offer)
		return -FI_ENOMEM;
	if (keel_hints_apply(offer, kind, &query->hints, &why) &&
	    port_addr_fits(port_addr, find_route(query, port_addr->addr.sa.sa_family), offer,
			   &query->hints.info, &why) &&
	    reaches_devices(offer, port_addr, &why) &&
	    (!kind->is_offered || kind->is_offered(port_addr, &why))) {
		*entry = offer;
		return 0;
	}
	keel_info(FABRIC, "%s port %u at %s is ruled out for %s: %s", offer->domain_attr->name,
		  port_addr->port, keel_addr_text(&port_addr->addr).text,
		  fi_tostr_r(type, sizeof(type), &kind->type, FI_TYPE_EP_TYPE), why.text);
	fi_freeinfo(offer);
	return 0;
}

/* A server that names a port and no host takes connections on every address, as with sockets. */
static bool listens_everywhere(const struct query *query, const struct keel_kind *kind,
			       const struct route *route)
{
	const struct fi_info *hints = &query->hints.info;

	return kind->open_pep && route->family != AF_IB && route->source.sa.sa_family &&
	       keel_addr_is_wildcard(&route->source) && !route->dest.sa.sa_family &&
	       (query->node || keel_addr_name(&route->source).port) && !hints->domain_attr->name &&
	       !hints->domain_attr->domain && !hints->fabric_attr->name &&
	       !keel_selection_is_given(query->settings.interfaces);
}

/* The answer takes the entry, even after a failure. */
static int append_entry(struct query *query, const struct keel_kind *kind, struct fi_info *entry,
			const struct keel_port_addr *port_addr)
{
	const struct route *route = find_route(query, port_addr->addr.sa.sa_family);
	union keel_addr source, dest = route->dest;
	int ret;

	*query->last = entry;
	query->last = &entry->next;
	entry->handle = query->hints.info.handle;
	/* The choice may have found the port to be on a subnet of its own. */
	free(entry->fabric_attr->name);
	entry->fabric_attr->name = strdup(port_addr->network);
	if (!entry->fabric_attr->name)
		return -FI_ENOMEM;
	make_source(&source, port_addr, route);
	if (route->is_loopback)
		dest = keel_addr_unless_loopback(&dest, &port_addr->addr);
	ret = keel_addr_store(listens_everywhere(query, kind, route) ? &route->source : &source,
			      &entry->src_addr, &entry->src_addrlen);
	if (dest.sa.sa_family == AF_IB && !dest.ib.sib_pkey)
		dest.ib.sib_pkey = source.ib.sib_pkey;
	if (!ret && dest.sa.sa_family)
		ret = keel_addr_store(&dest, &entry->dest_addr, &entry->dest_addrlen);
	return ret;
}

static struct keel_wishes read_wishes(const struct query *query)
{
	struct keel_wishes wishes = {
		.like = keel_domain_addr(query->hints.info.domain_attr->domain),
		.by_host_name = query->service && !query->node && !query->hints.info.dest_addr,
	};

	for (size_t i = 0; i < FAMILIES; i++) {
		const struct route *route = &query->routes[i];

		if (route->possible && route->dest.sa.sa_family == AF_IB)
			wishes.dest = &route->dest;
		wishes.by_loopback |= route->is_loopback;
	}
	wishes.by_host_name |= wishes.by_loopback;
	return wishes;
}

/*
 * Open MPI counts on from the first entry, among those with its network and its attributes. That
 * would undo the rotation by local rank: added to it, it puts all ranks on the first of two ports.
 * So the later entries understate a limit that no message can reach.
 */
static void set_apart_from_first(struct fi_info *entry, const struct fi_info *hints)
{
	if (keel_local_rank() >= 0 && entry->ep_attr->max_msg_size == SSIZE_MAX &&
	    hints->ep_attr->max_msg_size < SSIZE_MAX)
		entry->ep_attr->max_msg_size--;
}

/* `entries` has a place for each port address. Those that go into the answer become NULL. */
static int append_chosen(struct query *query, const struct keel_kind *kind,
			 struct fi_info **entries)
{
	const struct keel_wishes wishes = read_wishes(query);
	struct keel_choice choice;
	int ret = keel_choice_make(&choice, &query->port_addrs, &query->settings, &wishes);

	if (!ret && !query->first)
		keel_choice_log(&choice, &query->port_addrs);
	for (size_t i = 0; i < choice.count && !ret; i++) {
		struct fi_info **entry = &entries[choice.offered[i] - query->port_addrs.item];

		if (i)
			set_apart_from_first(*entry, &query->hints.info);
		ret = append_entry(query, kind, *entry, choice.offered[i]);
		*entry = NULL;
	}
	free(choice.offered);
	return ret;
}

/* The hints come first and the choice second, so a hint can name any port, in any way. */
static int append_kind(struct query *query, const struct keel_kind *kind)
{
	struct keel_port_addrs *port_addrs = &query->port_addrs;
	struct fi_info **entries = calloc(port_addrs->count, sizeof(struct fi_info *));
	int ret = 0;

	if (!entries)
		return -FI_ENOMEM;
	keel_choice_begin(port_addrs, &query->settings);
	for (size_t i = 0; i < port_addrs->count && !ret; i++) {
		if (port_addrs->item[i].offer != FI_KEEL_OFFERED)
			continue;
		ret = make_entry(query, kind, &port_addrs->item[i], &entries[i]);
		if (!entries[i])
			port_addrs->item[i].offer = FI_KEEL_OFFER_NOT_ASKED_FOR;
	}
	if (!ret)
		ret = append_chosen(query, kind, entries);
	for (size_t i = 0; i < port_addrs->count; i++)
		fi_freeinfo(entries[i]);
	free(entries);
	return ret;
}

static bool may_answer(uint32_t version, uint64_t flags, const struct fi_info *hints,
		       const struct keel_settings *settings)
{
	struct keel_refusal why;

	/* libfabric would list keel;ofi_rxm before keel, and callers take the first. */
	if ((flags & ASKED_BY_UTILITY_PROVIDER) && !settings->allow_layering) {
		keel_info(FABRIC,
			  "not offered to a utility provider: FI_KEEL_ALLOW_LAYERING is off");
		return false;
	}
	if (!keel_hints_check_newer(hints, version, &why)) {
		keel_info(FABRIC, "every device is ruled out: %s", why.text);
		return false;
	}
	return true;
}

/* A kind with `only_for_caps` must be asked for by type, so that other callers get RDM. */
static bool is_asked_for(const struct keel_kind *kind, const struct fi_info *hints)
{
	uint64_t caps = hints->caps | hints->tx_attr->caps | hints->rx_attr->caps;

	return !kind->only_for_caps ||
	       (hints->ep_attr->type == kind->type &&
		(hints->ep_attr->protocol == kind->protocol || (kind->only_for_caps & caps)));
}

/* An MPI asks several times as it starts, and one warning is enough. */
static void log_selection(const struct keel_port_addrs *port_addrs, const char *interfaces)
{
	const struct keel_port_addr *port_addr;
	static atomic_bool warned;

	if (!atomic_load(&warned) &&
	    keel_selection_warn_of_misses(interfaces, "FI_KEEL_INTERFACES", port_addrs))
		atomic_store(&warned, true);
	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (!keel_selection_admits(interfaces, port_addr))
			keel_info(FABRIC,
				  "%s port %u at %s is left out by FI_KEEL_INTERFACES=\"%s\"",
				  port_addr->caps.name, port_addr->port,
				  keel_addr_text(&port_addr->addr).text, interfaces);
	}
}

static bool names_ib_subnet(const struct fi_fabric_attr *attr)
{
	return attr->name && !strncmp(attr->name, KEEL_IB_NETWORK, strlen(KEEL_IB_NETWORK));
}

int keel_getinfo(const struct keel_kind *const *kinds, uint32_t version, const char *node,
		 const char *service, uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info)
{
	struct query query = { node, service, flags, .hints = keel_hints_complete(hints, version) };
	int ret;

	query.last = &query.first;
	keel_settings_read(&query.settings);
	if (!may_answer(version, flags, hints, &query.settings))
		return -FI_ENODATA;
	keel_fork_guard_if_named(query.hints.info.fabric_attr->prov_name);
	ret = keel_port_addrs_survey(&query.port_addrs, &query.settings);
	log_selection(&query.port_addrs, query.settings.interfaces);
	if (names_ib_subnet(query.hints.info.fabric_attr))
		keel_af_ib_number_subnets(&query.port_addrs);
	for (const struct keel_kind *const *kind = kinds; *kind && query.port_addrs.count && !ret;
	     kind++) {
		if (is_asked_for(*kind, &query.hints.info))
			ret = append_kind(&query, *kind);
	}
	/* MPICH asks for the caps of the entry that suits it best among those for no hints. */
	query.hints.adds_hmem = true;
	if (!hints && query.first && !ret && *kinds)
		ret = append_kind(&query, *kinds);
	keel_port_addrs_free(&query.port_addrs);
	if (ret) {
		fi_freeinfo(query.first);
		return ret;
	}
	*info = query.first;
	return query.first ? 0 : -FI_ENODATA;
}
