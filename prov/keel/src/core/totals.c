/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/totals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/listing.h"
#include "nic/dp_choice.h"
#include "nic/self_test.h"

static enum fi_keel_replay test_replay(struct keel_nic *nic, const union keel_addr *addr)
{
	if (!nic->caps.reports_psn)
		return FI_KEEL_REPLAY_UNSUPPORTED;
	keel_self_test_run(nic, addr);
	if (!nic->self_test.finished)
		return FI_KEEL_REPLAY_UNTESTED;
	return nic->self_test.counts_packets ? FI_KEEL_REPLAY_EXACT : FI_KEEL_REPLAY_FAILED;
}

static int get_data_path(struct keel_domain *domain, void *value)
{
	struct keel_nic *nic = &domain->worker.nic;
	struct fi_keel_data_path path = { 0 };

	keel_worker_lock_slow(&domain->worker);
	if (!nic->failed) {
		path.kind = keel_dp_public_kind(keel_dp_choose(nic));
		path.replay = test_replay(nic, &domain->addr);
	}
	if (nic->caps.has_direct_path && nic->dp.obstacle)
		snprintf(path.obstacle, sizeof(path.obstacle), "%s", nic->dp.obstacle);
	keel_worker_unlock_slow(&domain->worker);
	if (!path.kind)
		return -FI_ENODEV;
	memcpy(value, &path, sizeof(path));
	return 0;
}

void keel_totals_add(struct keel_domain *domain, struct fi_keel_domain_totals *totals)
{
	keel_workers_for_each(worker, domain) {
		keel_worker_lock_slow(worker);
		totals->bytes_copied += worker->totals.bytes_copied;
		totals->bytes_zero_copy += worker->totals.bytes_zero_copy;
		totals->bytes_local += worker->totals.bytes_local;
		totals->windows_bound += worker->totals.windows_bound;
		totals->windows_registered += worker->totals.windows_registered;
		totals->unexpected += worker->totals.unexpected;
		totals->reconnections += worker->totals.reconnections;
		totals->parkings += worker->totals.parkings;
		keel_reg_ctx_add_totals(&worker->reg_ctx, totals);
		keel_rails_add_totals(&worker->rails, totals);
		keel_worker_unlock_slow(worker);
	}
}

static int get_domain_totals(struct keel_domain *domain, void *value)
{
	struct fi_keel_domain_totals totals = { .cache = domain->worker.reg_ctx.cache_state };

	keel_totals_add(domain, &totals);
	memcpy(value, &totals, sizeof(totals));
	return 0;
}

static int get_rail_totals(struct keel_domain *domain, struct fi_keel_list *list)
{
	struct keel_rail_totals totals = { 0 };

	if (!keel_listing_is_valid(list))
		return -FI_EINVAL;
	keel_workers_for_each(worker, domain)
		keel_rails_add_ports(worker, &totals);
	for (size_t i = 0; i < totals.count; i++)
		keel_listing_put(list, i, &totals.port[i], sizeof(totals.port[i]));
	free(totals.port);
	return totals.lacked_memory ? -FI_ENOMEM : keel_listing_finish(list, totals.count, 0);
}

int keel_totals_get(struct keel_domain *domain, const struct fi_fid_var *var)
{
	switch (var->name) {
	case FI_KEEL_DOMAIN_TOTALS:
		return get_domain_totals(domain, var->val);
	case FI_KEEL_RAIL_TOTALS:
		return get_rail_totals(domain, var->val);
	case FI_KEEL_DATA_PATH:
		return get_data_path(domain, var->val);
	default:
		return -FI_ENOPROTOOPT;
	}
}
