/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/info.h"

#include <rdma/fi_cm.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/domain.h"
#include "core/hints.h"
#include "core/info_nic.h"
#include "nic/fork.h"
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
};

struct query {
	const char *node, *service;
	uint64_t flags;
	struct fi_info hints; /* from keel_hints_complete() */
	struct route routes[FAMILIES];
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
	const struct fi_info *hints = &query->hints;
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
	if (query->node || !target->sa.sa_family)
		*target = named;
	else
		keel_addr_set_port(target, keel_addr_name(&named).port);
	return true;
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
	}
	return route;
}

static bool port_addr_fits(const struct keel_port_addr *port_addr, const struct route *route,
			   const struct fi_info *offer, const struct fi_info *hints,
			   struct keel_refusal *why)
{
	const struct fid_domain *domain = hints->domain_attr->domain;
	bool source_named = route->source.sa.sa_family && !keel_addr_is_wildcard(&route->source);

	if (!route->possible)
		return keel_refuse(why, "%s", route->why.text);
	if (domain && !keel_domain_has_name(domain, offer->domain_attr->name))
		return keel_refuse(why, "domain_attr->domain is open on something else");
	if (source_named && !keel_addr_same_host(&route->source, &port_addr->addr))
		return keel_refuse(why, "the source address (node or src_addr) is %s",
				   keel_addr_text(&route->source).text);
	/* A caller that names both ends may know of routes that depend on the source. */
	if (!source_named && route->dest.sa.sa_family &&
	    !keel_port_addr_reaches(port_addr, &route->dest))
		return keel_refuse(why, "the destination (node or dest_addr) %s is not routed here",
				   keel_addr_text(&route->dest).text);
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

static int store_addresses(struct fi_info *entry, const struct keel_port_addr *port_addr,
			   const struct route *route)
{
	union keel_addr source = port_addr->addr;
	int ret;

	keel_addr_set_port(&source, keel_addr_name(&route->source).port);
	ret = keel_addr_store(&source, &entry->src_addr, &entry->src_addrlen);
	if (!ret && route->dest.sa.sa_family)
		ret = keel_addr_store(&route->dest, &entry->dest_addr, &entry->dest_addrlen);
	return ret;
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
	if (keel_hints_apply(offer, kind, &query->hints, &why)) {
		const struct route *route = find_route(query, port_addr->addr.sa.sa_family);

		if (port_addr_fits(port_addr, route, offer, &query->hints, &why) &&
		    (!kind->is_offered || kind->is_offered(port_addr, &why))) {
			offer->handle = query->hints.handle;
			*entry = offer;
			return store_addresses(offer, port_addr, route);
		}
	}
	keel_info(FABRIC, "%s port %u at %s is ruled out for %s: %s", offer->domain_attr->name,
		  port_addr->port, keel_addr_text(&port_addr->addr).text,
		  fi_tostr_r(type, sizeof(type), &kind->type, FI_TYPE_EP_TYPE), why.text);
	fi_freeinfo(offer);
	return 0;
}

static bool may_answer(uint32_t version, uint64_t flags, const struct keel_settings *settings)
{
	if (version < FI_VERSION(1, 5)) {
		keel_info(FABRIC,
			  "every device is ruled out: the API version asked for is below 1.5");
		return false;
	}
	/* libfabric would list keel;ofi_rxm before keel, and callers take the first. */
	if ((flags & ASKED_BY_UTILITY_PROVIDER) && !settings->allow_layering) {
		keel_info(FABRIC,
			  "not offered to a utility provider: FI_KEEL_ALLOW_LAYERING is off");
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
static void select_port_addrs(struct keel_port_addrs *port_addrs, const char *interfaces)
{
	static const char variable[] = "FI_KEEL_INTERFACES";
	static atomic_bool warned;

	if (!atomic_load(&warned) &&
	    keel_selection_warn_of_misses(interfaces, variable, port_addrs))
		atomic_store(&warned, true);
	keel_selection_apply(interfaces, variable, port_addrs);
}

int keel_getinfo(const struct keel_kind *const *kinds, uint32_t version, const char *node,
		 const char *service, uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info)
{
	struct query query = { node, service, flags, .hints = keel_hints_complete(hints) };
	struct fi_info *first = NULL, **last = &first;
	struct keel_port_addrs port_addrs;
	struct keel_settings settings;
	int ret;

	keel_settings_read(&settings);
	if (!may_answer(version, flags, &settings))
		return -FI_ENODATA;
	keel_fork_guard_if_named(query.hints.fabric_attr->prov_name);
	ret = keel_port_addrs_discover(&port_addrs, NULL);
	select_port_addrs(&port_addrs, settings.interfaces);
	for (; *kinds && !ret; kinds++) {
		if (!is_asked_for(*kinds, &query.hints))
			continue;
		for (size_t i = 0; i < port_addrs.count && !ret; i++) {
			ret = make_entry(&query, *kinds, &port_addrs.item[i], last);
			if (*last)
				last = &(*last)->next;
		}
	}
	keel_port_addrs_free(&port_addrs);
	if (ret) {
		fi_freeinfo(first);
		return ret;
	}
	*info = first;
	return first ? 0 : -FI_ENODATA;
}
