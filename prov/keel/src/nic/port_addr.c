/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/port_addr.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nic/binding.h"
#include "nic/locality.h"
#include "util/log.h"

enum {
	IB_SUBNET_BITS = 64,
	ANY_PORT = 9
};

struct survey {
	struct keel_port_addrs *sites;
	const char *device; /* NULL for all */
	bool any_state;
	struct keel_bindings bindings;
};

static void name_network(struct keel_port_addr *site, const char *interface)
{
	struct keel_name name = keel_addr_name(&site->addr);
	bool scoped = keel_addr_is_link_local(&site->addr);
	union keel_addr network = site->addr;

	for (unsigned int bit = site->prefix_bits; bit < 8 * sizeof(name.host); bit++)
		name.host[bit / 8] &= ~(0x80U >> bit % 8);
	keel_addr_rename(&network, &name);
	snprintf(site->network, sizeof(site->network), "%s%.46s%s%.16s/%u",
		 network.sa.sa_family == AF_IB ? "ib:" : "", keel_addr_text(&network).text,
		 scoped ? "%" : "", scoped ? interface : "", site->prefix_bits);
}

static int add_site(struct keel_port_addrs *sites, struct keel_port_addr *site,
		    const char *interface)
{
	struct keel_port_addr *grown = reallocarray(sites->site, sites->count + 1, sizeof(*grown));

	if (!grown)
		return -FI_ENOMEM;
	name_network(site, interface);
	snprintf(site->interface, sizeof(site->interface), "%s", interface);
	grown[sites->count++] = *site;
	sites->site = grown;
	return 0;
}

static int add_native_site(struct keel_port_addrs *sites, struct ibv_context *context,
			   struct keel_port_addr *site)
{
	union ibv_gid gid;
	__be16 pkey;

	if (site->caps.iwarp || site->port_attr.link_layer == IBV_LINK_LAYER_ETHERNET ||
	    ibv_query_gid(context, site->port, 0, &gid) ||
	    ibv_query_pkey(context, site->port, 0, &pkey))
		return 0;
	keel_addr_from_gid(&site->addr, gid.raw, pkey);
	site->prefix_bits = IB_SUBNET_BITS;
	return add_site(sites, site, "");
}

static int survey_port(struct survey *survey, struct ibv_context *context,
		       struct keel_port_addr *site)
{
	const char *device = site->caps.name;
	size_t before = survey->sites->count;
	int ret = ibv_query_port(context, site->port, &site->port_attr);

	if (ret) {
		keel_info(FABRIC, "%s port %u is ruled out: it cannot be queried: %s", device,
			  site->port, fi_strerror(abs(ret)));
		return 0;
	}
	if (site->port_attr.state != IBV_PORT_ACTIVE && !survey->any_state) {
		keel_info(FABRIC,
			  "%s port %u is ruled out: its state is \"%s\"; check the cable, the "
			  "interface and the subnet manager",
			  device, site->port, ibv_port_state_str(site->port_attr.state));
		return 0;
	}
	for (size_t i = 0; i < survey->bindings.count && !ret; i++) {
		const struct keel_binding *binding = &survey->bindings.binding[i];

		if (!binding->enabled || binding->port != site->port ||
		    strcmp(binding->device, device) != 0)
			continue;
		site->addr = binding->addr;
		site->prefix_bits = binding->prefix_bits;
		ret = add_site(survey->sites, site, binding->interface);
	}
	if (!ret)
		ret = add_native_site(survey->sites, context, site);
	if (!ret && survey->sites->count == before)
		keel_info(FABRIC,
			  "%s port %u is ruled out: it has no IP address; give its interface one",
			  device, site->port);
	return ret;
}

static int survey_device(struct survey *survey, struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	const char *name = ibv_get_device_name(device);
	struct keel_port_addr site = { 0 };
	int ret;

	if (!context) {
		keel_info(
			FABRIC,
			"%s is ruled out: it cannot be opened: %s; check access to /dev/infiniband",
			name, fi_strerror(-keel_errno()));
		return 0;
	}
	ret = keel_nic_caps_query(&site.caps, context);
	if (ret) {
		keel_info(FABRIC, "%s is ruled out: it cannot be queried: %s", name,
			  fi_strerror(-ret));
		ret = 0;
	} else if (site.caps.quirks & KEEL_QUIRK_NO_RC) {
		keel_info(FABRIC, "%s is ruled out: it has no reliable connections", name);
	} else {
		keel_identity_read(&site.identity, device, &site.caps);
		for (int port = 1; port <= site.caps.attr.phys_port_cnt && !ret; port++) {
			site.port = port;
			ret = survey_port(survey, context, &site);
		}
	}
	ibv_close_device(context);
	return ret;
}

static int compare_sites(const void *left, const void *right)
{
	const struct keel_port_addr *a = left, *b = right;
	struct keel_name name_a = keel_addr_name(&a->addr), name_b = keel_addr_name(&b->addr);
	int order = keel_addr_rank(&a->addr) - keel_addr_rank(&b->addr);

	if (!order)
		order = a->distance - b->distance;
	if (!order)
		order = strverscmp(a->caps.name, b->caps.name);
	if (!order)
		order = a->port - b->port;
	return order ? order : keel_name_compare(&name_a, &name_b);
}

static void order_sites(struct keel_port_addrs *sites, bool by_locality)
{
	struct keel_locality *locality;

	if (!sites->count)
		return;
	/* The topology takes long to load, and matters only if there is a choice of device. */
	if (by_locality &&
	    strcmp(sites->site[0].caps.name, sites->site[sites->count - 1].caps.name) != 0) {
		locality = keel_locality_open();
		for (size_t i = 0; locality && i < sites->count; i++)
			sites->site[i].distance =
				keel_locality_distance(locality, sites->site[i].caps.name);
		keel_locality_close(locality);
	}
	qsort(sites->site, sites->count, sizeof(*sites->site), compare_sites);
}

static void log_unserved(const struct keel_bindings *bindings)
{
	for (size_t i = 0; i < bindings->count; i++) {
		const struct keel_binding *binding = &bindings->binding[i];

		if (binding->enabled && !*binding->device)
			keel_info(FABRIC, "%s on %s is ruled out: no RDMA device serves it",
				  keel_addr_text(&binding->addr).text, binding->interface);
	}
}

static int survey_devices(struct survey *survey, struct ibv_device **devices)
{
	int ret = keel_bindings_list(&survey->bindings);

	if (ret)
		return ret;
	ret = keel_bindings_place(&survey->bindings);
	if (ret) {
		keel_info(FABRIC,
			  "every device is ruled out: rdma_cm cannot be opened: %s; load rdma_ucm, "
			  "and check access to /dev/infiniband/rdma_cm",
			  fi_strerror(-ret));
		keel_bindings_free(&survey->bindings);
		return 0;
	}
	log_unserved(&survey->bindings);
	for (; *devices && !ret; devices++) {
		if (!survey->device || !strcmp(survey->device, ibv_get_device_name(*devices)))
			ret = survey_device(survey, *devices);
	}
	keel_bindings_free(&survey->bindings);
	return ret;
}

static int run_survey(struct survey *survey)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int ret = 0;

	*survey->sites = (struct keel_port_addrs){ 0 };
	if (devices && *devices)
		ret = survey_devices(survey, devices);
	else
		keel_info(FABRIC, "there is no RDMA device: check that the adapter's kernel driver "
				  "is loaded, and that its verbs provider is installed");
	if (devices)
		ibv_free_device_list(devices);
	if (ret)
		keel_port_addrs_free(survey->sites);
	else
		order_sites(survey->sites, !survey->any_state);
	return ret;
}

int keel_port_addrs_discover(struct keel_port_addrs *sites, const char *device_name)
{
	return run_survey(&(struct survey){ .sites = sites, .device = device_name });
}

int keel_port_addrs_list_all(struct keel_port_addrs *sites)
{
	return run_survey(&(struct survey){ .sites = sites, .any_state = true });
}

void keel_port_addrs_free(struct keel_port_addrs *sites)
{
	free(sites->site);
	*sites = (struct keel_port_addrs){ 0 };
}

const struct keel_port_addr *keel_port_addrs_find(const struct keel_port_addrs *sites,
						  const union keel_addr *addr)
{
	for (size_t i = 0; i < sites->count; i++) {
		const struct keel_port_addr *site = &sites->site[i];

		if (!addr || keel_addr_same_host(&site->addr, addr) ||
		    (keel_addr_is_wildcard(addr) && addr->sa.sa_family == site->addr.sa.sa_family))
			return site;
	}
	return NULL;
}

bool keel_port_addr_reaches(const struct keel_port_addr *site, const union keel_addr *dest)
{
	union keel_addr probe = *dest, source;
	socklen_t len = sizeof(source);
	bool routed;
	int fd;

	if (keel_addr_same_prefix(&site->addr, dest, site->prefix_bits))
		return true;
	if (dest->sa.sa_family == AF_IB || dest->sa.sa_family != site->addr.sa.sa_family)
		return false;

	/* Connecting a datagram socket looks the route up, and sends nothing. */
	fd = socket(dest->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	memset(&source, 0, sizeof(source));
	keel_addr_set_port(&probe, ANY_PORT);
	routed = !connect(fd, &probe.sa, keel_family_size(probe.sa.sa_family)) &&
		 !getsockname(fd, &source.sa, &len) && keel_addr_same_host(&source, &site->addr);
	close(fd);
	return routed;
}
