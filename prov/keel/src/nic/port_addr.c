/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/port_addr.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nic/ifaddr.h"
#include "nic/locality.h"
#include "util/log.h"

enum {
	IB_SUBNET_BITS = 64,
	ANY_PORT = 9
};

struct survey {
	struct keel_port_addrs *port_addrs;
	const char *device; /* NULL for all */
	bool any_state;
	struct keel_ifaddrs addrs;
};

static void name_network(struct keel_port_addr *port_addr, const char *interface)
{
	struct keel_name name = keel_addr_name(&port_addr->addr);
	bool scoped = keel_addr_is_link_local(&port_addr->addr);
	union keel_addr network = port_addr->addr;

	for (unsigned int bit = port_addr->prefix_bits; bit < 8 * sizeof(name.host); bit++)
		name.host[bit / 8] &= ~(0x80U >> bit % 8);
	keel_addr_rename(&network, &name);
	snprintf(port_addr->network, sizeof(port_addr->network), "%s%.46s%s%.16s/%u",
		 network.sa.sa_family == AF_IB ? "ib:" : "", keel_addr_text(&network).text,
		 scoped ? "%" : "", scoped ? interface : "", port_addr->prefix_bits);
}

static int add_port_addr(struct keel_port_addrs *port_addrs, struct keel_port_addr *port_addr,
			 const char *interface)
{
	struct keel_port_addr *grown =
		reallocarray(port_addrs->item, port_addrs->count + 1, sizeof(*grown));

	if (!grown)
		return -FI_ENOMEM;
	name_network(port_addr, interface);
	snprintf(port_addr->interface, sizeof(port_addr->interface), "%s", interface);
	grown[port_addrs->count++] = *port_addr;
	port_addrs->item = grown;
	return 0;
}

static int add_native_addr(struct keel_port_addrs *port_addrs, struct ibv_context *context,
			   struct keel_port_addr *port_addr)
{
	union ibv_gid gid;
	__be16 pkey;

	if (port_addr->caps.iwarp || port_addr->port_attr.link_layer == IBV_LINK_LAYER_ETHERNET ||
	    ibv_query_gid(context, port_addr->port, 0, &gid) ||
	    ibv_query_pkey(context, port_addr->port, 0, &pkey))
		return 0;
	keel_addr_from_gid(&port_addr->addr, gid.raw, pkey);
	port_addr->prefix_bits = IB_SUBNET_BITS;
	return add_port_addr(port_addrs, port_addr, "");
}

static int survey_port(struct survey *survey, struct ibv_context *context,
		       struct keel_port_addr *port_addr)
{
	const char *device = port_addr->caps.name;
	size_t before = survey->port_addrs->count;
	int ret = ibv_query_port(context, port_addr->port, &port_addr->port_attr);

	if (ret) {
		keel_info(FABRIC, "%s port %u is ruled out: it cannot be queried: %s", device,
			  port_addr->port, fi_strerror(abs(ret)));
		return 0;
	}
	if (port_addr->port_attr.state != IBV_PORT_ACTIVE && !survey->any_state) {
		keel_info(FABRIC,
			  "%s port %u is ruled out: its state is \"%s\"; check the cable, the "
			  "interface and the subnet manager",
			  device, port_addr->port, ibv_port_state_str(port_addr->port_attr.state));
		return 0;
	}
	for (size_t i = 0; i < survey->addrs.count && !ret; i++) {
		const struct keel_ifaddr *ifaddr = &survey->addrs.item[i];

		if (!ifaddr->enabled || ifaddr->port != port_addr->port ||
		    strcmp(ifaddr->device, device) != 0)
			continue;
		port_addr->addr = ifaddr->addr;
		port_addr->prefix_bits = ifaddr->prefix_bits;
		ret = add_port_addr(survey->port_addrs, port_addr, ifaddr->interface);
	}
	if (!ret)
		ret = add_native_addr(survey->port_addrs, context, port_addr);
	if (!ret && survey->port_addrs->count == before)
		keel_info(FABRIC,
			  "%s port %u is ruled out: it has no IP address; give its interface one",
			  device, port_addr->port);
	return ret;
}

static int survey_device(struct survey *survey, struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	const char *name = ibv_get_device_name(device);
	struct keel_port_addr port_addr = { 0 };
	int ret;

	if (!context) {
		keel_info(
			FABRIC,
			"%s is ruled out: it cannot be opened: %s; check access to /dev/infiniband",
			name, fi_strerror(-keel_errno()));
		return 0;
	}
	ret = keel_nic_caps_query(&port_addr.caps, context);
	if (ret) {
		keel_info(FABRIC, "%s is ruled out: it cannot be queried: %s", name,
			  fi_strerror(-ret));
		ret = 0;
	} else if (port_addr.caps.quirks & KEEL_QUIRK_NO_RC) {
		keel_info(FABRIC, "%s is ruled out: it has no reliable connections", name);
	} else {
		keel_identity_read(&port_addr.identity, device, &port_addr.caps);
		for (int port = 1; port <= port_addr.caps.attr.phys_port_cnt && !ret; port++) {
			port_addr.port = port;
			ret = survey_port(survey, context, &port_addr);
		}
	}
	ibv_close_device(context);
	return ret;
}

static int compare_port_addrs(const void *left, const void *right)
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

static void sort_port_addrs(struct keel_port_addr *item, size_t count, bool by_locality)
{
	/* The topology takes long to load, and matters only if there is a choice of device. */
	if (by_locality && strcmp(item[0].caps.name, item[count - 1].caps.name) != 0)
		keel_locality_measure(item, count);
	qsort(item, count, sizeof(*item), compare_port_addrs);
}

static void log_unserved(const struct keel_ifaddrs *addrs)
{
	for (size_t i = 0; i < addrs->count; i++) {
		const struct keel_ifaddr *ifaddr = &addrs->item[i];

		if (ifaddr->enabled && !*ifaddr->device)
			keel_info(FABRIC, "%s on %s is ruled out: no RDMA device serves it",
				  keel_addr_text(&ifaddr->addr).text, ifaddr->interface);
	}
}

static int survey_devices(struct survey *survey, struct ibv_device **devices)
{
	int ret = keel_ifaddrs_list(&survey->addrs);

	if (ret)
		return ret;
	ret = keel_ifaddrs_find_ports(&survey->addrs);
	if (ret) {
		keel_info(FABRIC,
			  "every device is ruled out: rdma_cm cannot be opened: %s; load rdma_ucm, "
			  "and check access to /dev/infiniband/rdma_cm",
			  fi_strerror(-ret));
		return 0;
	}
	log_unserved(&survey->addrs);
	for (; *devices && !ret; devices++) {
		if (!survey->device || !strcmp(survey->device, ibv_get_device_name(*devices)))
			ret = survey_device(survey, *devices);
	}
	return ret;
}

static int run_survey(struct survey *survey)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int ret = 0;

	*survey->port_addrs = (struct keel_port_addrs){ 0 };
	if (devices && *devices)
		ret = survey_devices(survey, devices);
	else
		keel_info(FABRIC, "there is no RDMA device: check that the adapter's kernel driver "
				  "is loaded, and that its verbs provider is installed");
	keel_ifaddrs_free(&survey->addrs);
	if (devices)
		ibv_free_device_list(devices);
	if (ret)
		keel_port_addrs_free(survey->port_addrs);
	else if (survey->port_addrs->count)
		sort_port_addrs(survey->port_addrs->item, survey->port_addrs->count,
				!survey->any_state);
	return ret;
}

int keel_port_addrs_discover(struct keel_port_addrs *port_addrs, const char *device_name)
{
	return run_survey(&(struct survey){ .port_addrs = port_addrs, .device = device_name });
}

int keel_port_addrs_list_all(struct keel_port_addrs *port_addrs)
{
	return run_survey(&(struct survey){ .port_addrs = port_addrs, .any_state = true });
}

void keel_port_addrs_free(struct keel_port_addrs *port_addrs)
{
	free(port_addrs->item);
	*port_addrs = (struct keel_port_addrs){ 0 };
}

const struct keel_port_addr *keel_port_addrs_find(const struct keel_port_addrs *port_addrs,
						  const union keel_addr *addr)
{
	for (size_t i = 0; i < port_addrs->count; i++) {
		const struct keel_port_addr *port_addr = &port_addrs->item[i];

		if (!addr || keel_addr_same_host(&port_addr->addr, addr) ||
		    (keel_addr_is_wildcard(addr) &&
		     addr->sa.sa_family == port_addr->addr.sa.sa_family))
			return port_addr;
	}
	return NULL;
}

bool keel_port_addr_reaches(const struct keel_port_addr *port_addr, const union keel_addr *dest)
{
	union keel_addr probe = *dest, source;
	socklen_t len = sizeof(source);
	bool routed;
	int fd;

	if (keel_addr_same_prefix(&port_addr->addr, dest, port_addr->prefix_bits))
		return true;
	if (dest->sa.sa_family == AF_IB || dest->sa.sa_family != port_addr->addr.sa.sa_family)
		return false;

	/* Connecting a datagram socket looks the route up, and sends nothing. */
	fd = socket(dest->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	memset(&source, 0, sizeof(source));
	keel_addr_set_port(&probe, ANY_PORT);
	routed = !connect(fd, &probe.sa, keel_family_size(probe.sa.sa_family)) &&
		 !getsockname(fd, &source.sa, &len) &&
		 keel_addr_same_host(&source, &port_addr->addr);
	close(fd);
	return routed;
}
