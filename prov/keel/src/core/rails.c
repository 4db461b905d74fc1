/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/rails.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/domain.h"
#include "nic/dp_choice.h"
#include "nic/selection.h"
#include "nic/striping.h"

struct keel_spare {
	struct keel_spare *next;
	char name[IBV_SYSFS_NAME_MAX]; /* a copy, for the monitor to read without the lock */
	bool backup; /* it has no rail, and is opened only if an address moves there */
	struct keel_nic nic;
	struct keel_reg_ctx reg_ctx;
	struct keel_adapter_observer observer;
};

static struct keel_reg_ctx *add_spare(struct keel_worker *worker, const char *device, bool backup)
{
	const struct keel_observer *own = &worker->observer.base;
	struct keel_spare *spare = calloc(1, sizeof(*spare));

	if (!spare)
		return NULL;
	snprintf(spare->name, sizeof(spare->name), "%s", device);
	spare->backup = backup;
	keel_nic_init(&spare->nic, device, &worker->reactor, &worker->domain->settings);
	spare->nic.lost = worker->nic.lost;
	spare->observer = (struct keel_adapter_observer){
		{ spare->name, own->changed, .gids_moved = own->gids_moved }, worker, &spare->nic
	};
	if (keel_monitor_observe(&spare->observer.base)) {
		free(spare);
		return NULL;
	}
	keel_reg_ctx_open(&spare->reg_ctx, &spare->nic, &worker->regions.by_desc,
			  &worker->domain->settings, worker->domain->has_hmem);
	keel_worker_lock_slow(worker);
	spare->next = worker->rails.spares;
	worker->rails.spares = spare;
	keel_worker_unlock_slow(worker);
	return &spare->reg_ctx;
}

struct keel_reg_ctx *keel_rails_find_adapter(struct keel_worker *worker, const char *device)
{
	for (struct keel_spare *spare = worker->rails.spares; spare; spare = spare->next) {
		if (!strcmp(spare->name, device))
			return &spare->reg_ctx;
	}
	return strcmp(worker->nic.caps.name, device) ? NULL : &worker->reg_ctx;
}

struct keel_reg_ctx *keel_rails_next_adapter(struct keel_worker *worker, struct keel_reg_ctx *last)
{
	struct keel_spare *spare =
		last == &worker->reg_ctx
			? worker->rails.spares
			: keel_container_of(last, struct keel_spare, reg_ctx)->next;

	while (spare && spare->backup && !spare->nic.context)
		spare = spare->next;
	return spare ? &spare->reg_ctx : NULL;
}

static void add_rail(struct keel_worker *worker, const struct keel_port_addr *port_addr,
		     uint64_t min_speed, bool striped)
{
	struct keel_rail rail = { port_addr->addr,
				  port_addr->prefix_bits,
				  port_addr->port,
				  keel_rails_find_adapter(worker, port_addr->caps.name),
				  keel_port_addr_is_up(port_addr) ? 0 : min_speed,
				  striped };

	/* Traffic stays in its partition where it can. A port that is down does not know its own
	 * yet. */
	if (keel_port_addr_is_native(port_addr)) {
		rail.addr.ib.sib_pkey = worker->domain->addr.ib.sib_pkey;
		if (keel_port_addr_is_up(port_addr) &&
		    !keel_port_addr_join(port_addr, worker->domain->addr.ib.sib_pkey, &rail.addr))
			rail.addr = port_addr->addr;
	}
	if (!rail.reg_ctx)
		rail.reg_ctx = add_spare(worker, port_addr->caps.name, false);
	if (rail.reg_ctx)
		worker->rails.rail[worker->rails.count++] = rail;
}

static bool has_address_like(const struct keel_port_addrs *port_addrs, const char *device,
			     const union keel_addr *addr)
{
	const struct keel_port_addr *port_addr;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (!strcmp(port_addr->caps.name, device) &&
		    keel_addr_rank(&port_addr->addr) == keel_addr_rank(addr))
			return true;
	}
	return false;
}

/* An adapter with no address may be a bond's backup, and get the domain's own address later. */
static void add_backups(struct keel_worker *worker, const struct keel_port_addrs *port_addrs)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	for (struct ibv_device **device = devices; device && *device; device++) {
		const char *name = ibv_get_device_name(*device);

		if (((*device)->transport_type == IBV_TRANSPORT_IWARP) == worker->nic.caps.iwarp &&
		    !has_address_like(port_addrs, name, &worker->domain->addr) &&
		    !keel_rails_find_adapter(worker, name))
			add_spare(worker, name, true);
	}
	if (devices)
		ibv_free_device_list(devices);
}

static void list_rails(struct keel_worker *worker)
{
	const struct keel_settings *settings = &worker->domain->settings;
	struct keel_port_addrs port_addrs;
	struct keel_spares spares;
	bool striped[KEEL_MAX_RAILS];

	if (keel_port_addrs_survey(&port_addrs, settings))
		return;
	if (keel_setting_is_given(settings, settings->failover_interfaces))
		keel_selection_warn_of_misses(settings->failover_interfaces,
					      "FI_KEEL_FAILOVER_INTERFACES", &port_addrs);
	keel_spares_choose(&spares, &port_addrs, worker->nic.caps.name, &worker->domain->addr,
			   settings);
	keel_striping_choose(&spares, settings, striped);
	for (size_t i = 0; i < spares.count; i++)
		add_rail(worker, spares.rail[i], spares.min_speed, striped[i]);
	if (worker->domain->addr.sa.sa_family != AF_IB)
		add_backups(worker, &port_addrs);
	keel_port_addrs_free(&port_addrs);
}

/* Listing queries every device, which is needless on a host with one port. */
static bool has_other_ports(const struct keel_worker *worker)
{
	int count = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	if (devices)
		ibv_free_device_list(devices);
	return count > 1 || worker->nic.caps.attr.phys_port_cnt > 1;
}

void keel_rails_list(struct keel_worker *worker)
{
	pthread_mutex_lock(&worker->rails.lock);
	if (!worker->rails.listed && worker->domain->settings.failover && has_other_ports(worker))
		list_rails(worker);
	worker->rails.listed = true;
	pthread_mutex_unlock(&worker->rails.lock);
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
		keel_worker_lock_slow(spare->observer.worker);
		keel_nic_close(&spare->nic);
		keel_worker_unlock_slow(spare->observer.worker);
		free(spare);
	}
	pthread_mutex_destroy(&rails->lock);
}

bool keel_rails_have_spare(const struct keel_rails *rails)
{
	const struct keel_spare *spare = rails->spares;

	while (spare && (spare->nic.failed || (spare->backup && !spare->nic.context)))
		spare = spare->next;
	return spare;
}

void keel_rails_add_totals(struct keel_rails *rails, struct fi_keel_domain_totals *totals)
{
	for (struct keel_spare *spare = rails->spares; spare; spare = spare->next)
		keel_reg_ctx_add_totals(&spare->reg_ctx, totals);
}

static const struct keel_rail *find_rail(const struct keel_rails *rails, const struct keel_nic *nic,
					 unsigned int port)
{
	for (size_t i = 0; i < rails->count; i++) {
		if (keel_rail_nic(&rails->rail[i]) == nic && rails->rail[i].port == port)
			return &rails->rail[i];
	}
	return NULL;
}

/* NULL without memory. */
static struct fi_keel_rail_totals *find_or_add_port(struct keel_rail_totals *totals,
						    const struct keel_nic *nic, unsigned int port)
{
	struct fi_keel_rail_totals *item;

	for (size_t i = 0; i < totals->count; i++) {
		if (totals->port[i].port == port && !strcmp(totals->port[i].device, nic->caps.name))
			return &totals->port[i];
	}
	item = reallocarray(totals->port, totals->count + 1, sizeof(*item));
	totals->lacked_memory |= !item;
	if (!item)
		return NULL;
	totals->port = item;
	item += totals->count++;
	*item = (struct fi_keel_rail_totals){ .port = port };
	memcpy(item->device, nic->caps.name, sizeof(item->device));
	return item;
}

static void add_ports_of(const struct keel_worker *worker, const struct keel_nic *nic,
			 struct keel_rail_totals *totals)
{
	for (unsigned int port = 1; port <= UINT8_MAX; port++) {
		const struct keel_rail *rail = find_rail(&worker->rails, nic, port);
		bool is_open = nic->port_bytes && port <= nic->caps.attr.phys_port_cnt;
		uint64_t bytes = is_open ? nic->port_bytes[port] : 0;
		struct fi_keel_rail_totals *item;

		if (!rail && !bytes && !(is_open && nic == &worker->nic))
			continue;
		item = find_or_add_port(totals, nic, port);
		if (!item)
			return;
		item->flags |= rail && rail->striped ? FI_KEEL_RAIL_STRIPED : 0;
		item->bytes += bytes;
		if (nic->dp.pd)
			item->data_path = keel_dp_public_kind(nic->dp.kind);
	}
}

void keel_rails_add_ports(struct keel_worker *worker, struct keel_rail_totals *totals)
{
	pthread_mutex_lock(&worker->rails.lock);
	keel_worker_lock_slow(worker);
	add_ports_of(worker, &worker->nic, totals);
	for (const struct keel_spare *spare = worker->rails.spares; spare; spare = spare->next)
		add_ports_of(worker, &spare->nic, totals);
	keel_worker_unlock_slow(worker);
	pthread_mutex_unlock(&worker->rails.lock);
}

bool keel_rail_is_too_slow(const struct keel_rail *rail, struct ibv_context *context)
{
	struct ibv_port_attr attr;
	uint64_t speed;

	return rail->min_speed && !keel_port_query(context, rail->port, &attr, &speed) &&
	       speed < rail->min_speed;
}
