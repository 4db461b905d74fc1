/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/rails.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/domain.h"
#include "nic/selection.h"

struct keel_spare {
	struct keel_spare *next;
	char name[IBV_SYSFS_NAME_MAX]; /* a copy, for the monitor to read without the lock */
	struct keel_nic nic;
	struct keel_reg_ctx reg_ctx;
	struct keel_adapter_observer observer;
};

static struct keel_reg_ctx *add_spare(struct keel_domain *domain, const char *device)
{
	const struct keel_observer *own = &domain->observer.base;
	struct keel_spare *spare = calloc(1, sizeof(*spare));

	if (!spare)
		return NULL;
	snprintf(spare->name, sizeof(spare->name), "%s", device);
	keel_nic_init(&spare->nic, device, &domain->reactor, &domain->settings);
	spare->nic.lost = domain->nic.lost;
	spare->observer = (struct keel_adapter_observer){
		{ spare->name, own->changed, .gids_moved = own->gids_moved }, domain, &spare->nic
	};
	if (keel_monitor_observe(&spare->observer.base)) {
		free(spare);
		return NULL;
	}
	keel_reg_ctx_open(&spare->reg_ctx, &spare->nic, &domain->settings);
	keel_domain_lock_slow(domain);
	spare->next = domain->rails.spares;
	domain->rails.spares = spare;
	keel_domain_unlock_slow(domain);
	return &spare->reg_ctx;
}

/* NULL if the device is neither the domain's own nor a spare yet. */
static struct keel_reg_ctx *find_adapter(struct keel_domain *domain, const char *device)
{
	for (struct keel_spare *spare = domain->rails.spares; spare; spare = spare->next) {
		if (!strcmp(spare->name, device))
			return &spare->reg_ctx;
	}
	return strcmp(domain->nic.caps.name, device) ? NULL : &domain->reg_ctx;
}

static void select_port_addrs(struct keel_port_addrs *port_addrs,
			      const struct keel_settings *settings)
{
	bool given = keel_setting_is_given(settings, settings->failover_interfaces);
	const char *variable = given ? "FI_KEEL_FAILOVER_INTERFACES" : "FI_KEEL_INTERFACES";

	if (given)
		keel_selection_warn_of_misses(settings->failover_interfaces, variable, port_addrs);
	keel_selection_apply(settings->failover_interfaces, variable, port_addrs);
}

/* Operations in flight cannot move between iWARP and InfiniBand or RoCE, whose rules differ. */
static bool suits(const struct keel_domain *domain, const struct keel_port_addr *port_addr)
{
	return port_addr->addr.sa.sa_family == domain->addr.sa.sa_family &&
	       keel_addr_is_link_local(&port_addr->addr) ==
		       keel_addr_is_link_local(&domain->addr) &&
	       port_addr->caps.iwarp == domain->nic.caps.iwarp;
}

/* One rail for each port: a second address on a port would fail along with the first. */
static void add_rail(struct keel_domain *domain, const struct keel_port_addr *port_addr)
{
	struct keel_reg_ctx *reg_ctx = find_adapter(domain, port_addr->caps.name);
	struct keel_rails *rails = &domain->rails;

	for (size_t i = 0; i < rails->count; i++) {
		if (rails->rail[i].reg_ctx == reg_ctx && rails->rail[i].port == port_addr->port)
			return;
	}
	if (!reg_ctx)
		reg_ctx = add_spare(domain, port_addr->caps.name);
	if (reg_ctx)
		rails->rail[rails->count++] =
			(struct keel_rail){ port_addr->addr, port_addr->prefix_bits,
					    port_addr->port, reg_ctx };
}

static void list_rails(struct keel_domain *domain)
{
	struct keel_port_addrs port_addrs;

	if (keel_port_addrs_list_all(&port_addrs))
		return;
	select_port_addrs(&port_addrs, &domain->settings);
	for (size_t i = 0; i < port_addrs.count && domain->rails.count < KEEL_MAX_RAILS; i++) {
		if (suits(domain, &port_addrs.item[i]))
			add_rail(domain, &port_addrs.item[i]);
	}
	keel_port_addrs_free(&port_addrs);
}

/* Listing opens every device, which is needless on a host with one port. */
static bool has_other_ports(const struct keel_domain *domain)
{
	int count = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	if (devices)
		ibv_free_device_list(devices);
	return count > 1 || domain->nic.caps.attr.phys_port_cnt > 1;
}

void keel_rails_list(struct keel_domain *domain)
{
	pthread_mutex_lock(&domain->rails.lock);
	if (!domain->rails.listed && domain->settings.failover && has_other_ports(domain))
		list_rails(domain);
	domain->rails.listed = true;
	pthread_mutex_unlock(&domain->rails.lock);
}

void keel_rails_stop(struct keel_rails *rails)
{
	for (struct keel_spare *spare = rails->spares; spare; spare = spare->next) {
		keel_monitor_forget(&spare->observer.base);
		keel_reg_ctx_close(&spare->reg_ctx);
	}
}

void keel_rails_destroy(struct keel_rails *rails)
{
	while (rails->spares) {
		struct keel_spare *spare = rails->spares;

		rails->spares = spare->next;
		keel_domain_lock_slow(spare->observer.domain);
		keel_nic_close(&spare->nic);
		keel_domain_unlock_slow(spare->observer.domain);
		free(spare);
	}
	pthread_mutex_destroy(&rails->lock);
}

bool keel_rails_have_spare(const struct keel_rails *rails)
{
	const struct keel_spare *spare = rails->spares;

	while (spare && spare->nic.failed)
		spare = spare->next;
	return spare;
}

void keel_rails_add_totals(struct keel_rails *rails, struct fi_keel_domain_totals *totals)
{
	for (struct keel_spare *spare = rails->spares; spare; spare = spare->next)
		keel_reg_ctx_add_totals(&spare->reg_ctx, totals);
}
