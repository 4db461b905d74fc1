/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/port_addr.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "nic/ifaddr.h"
#include "nic/pkey.h"
#include "util/log.h"
#include "util/memo.h"

enum {
	IB_SUBNET_BITS = 64,
	ANY_PORT = 9
};

struct survey {
	struct keel_port_addrs *port_addrs;
	uint16_t pkey; /* 0 for any */
	struct keel_ifaddrs addrs;
	size_t opened;
};

struct device_key {
	char name[IBV_SYSFS_NAME_MAX];
	uint64_t guid;
};

/* What does not change while a device exists. Its ports are queried every time. */
struct device_facts {
	struct keel_nic_caps caps;
	struct keel_identity identity;
};

KEEL_DEFINE_MEMO(known_devices, struct device_key, struct device_facts);

static void name_network(struct keel_port_addr *port_addr, const char *interface)
{
	struct keel_name name = keel_addr_name(&port_addr->addr);
	bool scoped = keel_addr_is_link_local(&port_addr->addr);
	union keel_addr network = port_addr->addr;

	for (unsigned int bit = port_addr->prefix_bits; bit < 8 * sizeof(name.host); bit++)
		name.host[bit / 8] &= ~(0x80U >> bit % 8);
	keel_addr_rename(&network, &name);
	snprintf(port_addr->network, sizeof(port_addr->network), "%s%.46s%s%.16s/%u",
		 network.sa.sa_family == AF_IB ? KEEL_IB_NETWORK : "",
		 keel_addr_text(&network).text, scoped ? "%" : "", scoped ? interface : "",
		 port_addr->prefix_bits);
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

static int add_native_addr(struct survey *survey, struct keel_port_addr *port_addr)
{
	uint16_t pkey = survey->pkey ? survey->pkey : KEEL_PKEY_DEFAULT;
	union ibv_gid gid;

	if (keel_port_addr_link(port_addr) != FI_KEEL_LINK_INFINIBAND ||
	    ibv_query_gid(port_addr->context, port_addr->port, 0, &gid))
		return 0;
	/* The subnet manager fills the table in as it brings the port up. */
	if (keel_port_addr_is_up(port_addr))
		pkey = keel_pkey_find(port_addr->context, port_addr->port, &port_addr->port_attr,
				      survey->pkey)
			       .key;
	if (!pkey) {
		keel_info(FABRIC, "%s port %u has no AF_IB address: it is %s", port_addr->caps.name,
			  port_addr->port,
			  survey->pkey ? "not in the partition of FI_KEEL_PKEY"
				       : "in no partition");
		return 0;
	}
	keel_addr_from_gid(&port_addr->addr, gid.raw, htobe16(pkey));
	port_addr->prefix_bits = IB_SUBNET_BITS;
	return add_port_addr(survey->port_addrs, port_addr, "");
}

static int survey_port(struct survey *survey, struct keel_port_addr *port_addr)
{
	const char *device = port_addr->caps.name;
	size_t before = survey->port_addrs->count;
	int ret = keel_port_query(port_addr->context, port_addr->port, &port_addr->port_attr,
				  &port_addr->speed);

	if (ret) {
		keel_info(FABRIC, "%s port %u is ruled out: it cannot be queried: %s", device,
			  port_addr->port, fi_strerror(-ret));
		return 0;
	}
	if (!keel_port_addr_is_up(port_addr))
		keel_info(FABRIC,
			  "%s port %u is ruled out: its state is \"%s\"; check the cable, the "
			  "interface and the subnet manager",
			  device, port_addr->port, ibv_port_state_str(port_addr->port_attr.state));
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
		ret = add_native_addr(survey, port_addr);
	if (!ret && survey->port_addrs->count == before && keel_port_addr_is_up(port_addr))
		keel_info(FABRIC,
			  "%s port %u is ruled out: it has no IP address; give its interface one",
			  device, port_addr->port);
	return ret;
}

/* Opening a device takes many firmware commands, and librdmacm keeps a context on each. */
static struct ibv_context *find_context(struct survey *survey, struct ibv_device *device)
{
	struct keel_port_addrs *port_addrs = survey->port_addrs;
	struct ibv_context *context;

	for (size_t i = 0; port_addrs->borrowed && port_addrs->borrowed[i]; i++) {
		if (port_addrs->borrowed[i]->device == device)
			return port_addrs->borrowed[i];
	}
	context = ibv_open_device(device);
	if (context)
		port_addrs->opened[survey->opened++] = context;
	return context;
}

static int read_facts(struct device_facts *facts, struct ibv_context *context)
{
	struct device_key key = { .guid = ibv_get_device_guid(context->device) };
	int ret;

	snprintf(key.name, sizeof(key.name), "%s", ibv_get_device_name(context->device));
	if (keel_memo_get(&known_devices, &key, facts))
		return 0;
	ret = keel_nic_caps_query(&facts->caps, context);
	if (ret)
		return ret;
	keel_identity_read(&facts->identity, context->device, &facts->caps);
	keel_memo_put(&known_devices, &key, facts);
	return 0;
}

static int survey_device(struct survey *survey, struct ibv_device *device)
{
	struct keel_port_addr port_addr = { .context = find_context(survey, device) };
	const char *name = ibv_get_device_name(device);
	struct device_facts facts;
	int ret;

	if (!port_addr.context) {
		keel_info(
			FABRIC,
			"%s is ruled out: it cannot be opened: %s; check access to /dev/infiniband",
			name, fi_strerror(-keel_errno()));
		return 0;
	}
	ret = read_facts(&facts, port_addr.context);
	if (ret) {
		keel_info(FABRIC, "%s is ruled out: it cannot be queried: %s", name,
			  fi_strerror(-ret));
		return 0;
	}
	if (facts.caps.quirks & KEEL_QUIRK_NO_RC) {
		keel_info(FABRIC, "%s is ruled out: it has no reliable connections", name);
		return 0;
	}
	port_addr.caps = facts.caps;
	port_addr.identity = facts.identity;
	for (int port = 1; port <= facts.caps.attr.phys_port_cnt && !ret; port++) {
		port_addr.port = port;
		ret = survey_port(survey, &port_addr);
	}
	return ret;
}

static int compare_port_addrs(const void *left, const void *right)
{
	const struct keel_port_addr *a = left, *b = right;
	struct keel_name name_a = keel_addr_name(&a->addr), name_b = keel_addr_name(&b->addr);
	int order = strverscmp(a->caps.name, b->caps.name);

	if (!order)
		order = a->port - b->port;
	if (!order)
		order = keel_addr_rank(&a->addr) - keel_addr_rank(&b->addr);
	return order ? order : keel_name_compare(&name_a, &name_b);
}

static void sort_port_addrs(struct keel_port_addr *item, size_t count)
{
	qsort(item, count, sizeof(*item), compare_port_addrs);
	for (size_t i = 1; i < count; i++) {
		if (keel_port_addr_same_port(&item[i - 1], &item[i]) &&
		    keel_addr_rank(&item[i - 1].addr) == keel_addr_rank(&item[i].addr))
			item[i].alias = item[i - 1].alias + 1;
	}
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

static int survey_devices(struct survey *survey, struct ibv_device **devices, size_t count)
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
	survey->port_addrs->opened = calloc(count + 1, sizeof(struct ibv_context *));
	if (!survey->port_addrs->opened)
		return -FI_ENOMEM;
	survey->port_addrs->borrowed = rdma_get_devices(NULL);
	for (size_t i = 0; i < count && !ret; i++)
		ret = survey_device(survey, devices[i]);
	return ret;
}

int keel_port_addrs_survey(struct keel_port_addrs *port_addrs, const struct keel_settings *settings)
{
	struct survey survey = { port_addrs,
				 .pkey = settings->pkey == KEEL_AUTO ? 0 : settings->pkey };
	int count = 0, ret = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	*port_addrs = (struct keel_port_addrs){ 0 };
	if (devices && count)
		ret = survey_devices(&survey, devices, count);
	else
		keel_info(FABRIC, "there is no RDMA device: check that the adapter's kernel driver "
				  "is loaded, and that its verbs provider is installed");
	keel_ifaddrs_free(&survey.addrs);
	if (devices)
		ibv_free_device_list(devices);
	if (ret)
		keel_port_addrs_free(port_addrs);
	else if (port_addrs->count)
		sort_port_addrs(port_addrs->item, port_addrs->count);
	return ret;
}

void keel_port_addrs_free(struct keel_port_addrs *port_addrs)
{
	for (size_t i = 0; port_addrs->opened && port_addrs->opened[i]; i++)
		ibv_close_device(port_addrs->opened[i]);
	if (port_addrs->borrowed)
		rdma_free_devices(port_addrs->borrowed);
	free(port_addrs->opened);
	free(port_addrs->item);
	*port_addrs = (struct keel_port_addrs){ 0 };
}

void keel_port_addr_set_subnet(struct keel_port_addr *port_addr, unsigned int subnet)
{
	size_t len = strcspn(port_addr->network, "#");

	port_addr->subnet = subnet;
	port_addr->network[len] = '\0';
	if (subnet)
		snprintf(port_addr->network + len, sizeof(port_addr->network) - len, "#%u",
			 subnet + 1);
}

bool keel_port_addr_join(const struct keel_port_addr *port_addr, uint16_t pkey_be,
			 union keel_addr *addr)
{
	uint16_t pkey = be16toh(port_addr->addr.ib.sib_pkey);

	if ((pkey ^ be16toh(pkey_be)) & KEEL_PKEY_PARTITION)
		pkey = keel_pkey_find(port_addr->context, port_addr->port, &port_addr->port_attr,
				      be16toh(pkey_be) | KEEL_PKEY_FULL_MEMBER)
			       .key;
	if (pkey)
		addr->ib.sib_pkey = htobe16(pkey);
	return pkey;
}

bool keel_port_addr_adapter_is_down(const struct keel_port_addrs *port_addrs,
				    const struct keel_port_addr *port_addr)
{
	const struct keel_port_addr *other;

	keel_port_addrs_for_each(other, port_addrs) {
		if (keel_port_addr_is_up(other) &&
		    other->caps.attr.sys_image_guid == port_addr->caps.attr.sys_image_guid)
			return false;
	}
	return true;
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
