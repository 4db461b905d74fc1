/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/domain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/atomic_calls.h"
#include "core/av.h"
#include "core/cntr.h"
#include "core/cq.h"
#include "core/ep.h"
#include "core/eq.h"
#include "core/hints.h"
#include "core/mr.h"
#include "core/unsupported.h"
#include "nic/choice.h"
#include "nic/cm_rebind.h"
#include "nic/dp_choice.h"
#include "util/clock.h"
#include "util/lines.h"
#include "util/log.h"

static void lose_adapter(struct keel_nic *nic)
{
	struct keel_domain *domain = keel_container_of(nic->reactor, struct keel_domain, reactor);
	struct keel_ep *ep;

	keel_poller_drain(&domain->poller);
	keel_nic_mark_failed(nic);
	keel_list_for_each(ep, &domain->endpoints, node) {
		if (nic == &domain->nic || ep->class->uses_spares)
			ep->class->lose_device(ep);
	}
}

static void lose_port(struct keel_domain *domain)
{
	struct keel_ep *ep;

	keel_list_for_each(ep, &domain->endpoints, node) {
		if (ep->class->port_down)
			ep->class->port_down(ep);
	}
}

static struct keel_adapter_observer *observer_of(struct keel_observer *base)
{
	return keel_container_of(base, struct keel_adapter_observer, base);
}

static void handle_gids_moved(struct keel_observer *observer)
{
	struct keel_domain *domain = observer_of(observer)->domain;
	struct keel_ep *ep;

	if (observer_of(observer)->nic == &domain->nic)
		keel_mw_bind_release_qp(&domain->mw_bind);
	keel_domain_lock_slow(domain);
	keel_cm_rebind_all(&domain->reactor);
	keel_list_for_each(ep, &domain->endpoints, node) {
		if (ep->class->gids_moved)
			ep->class->gids_moved(ep);
	}
	keel_poller_run_tasks(&domain->poller);
	keel_domain_unlock_slow(domain);
}

/* What refers to the old LID is replaced, as is what refers to an old GID. */
static void handle_lid_change(struct keel_observer *observer)
{
	keel_domain_lock_slow(observer_of(observer)->domain);
	observer_of(observer)->nic->lid_changes++;
	keel_domain_unlock_slow(observer_of(observer)->domain);
	handle_gids_moved(observer);
}

static void handle_change(struct keel_observer *observer, const struct keel_change *change)
{
	struct keel_domain *domain = observer_of(observer)->domain;
	struct keel_nic *nic = observer_of(observer)->nic;
	bool gone =
		change->event == FI_KEEL_DEVICE_FAILED || change->event == FI_KEEL_DEVICE_REMOVED;

	if (change->event == FI_KEEL_LID_CHANGE)
		handle_lid_change(observer);
	if (!gone && change->event != FI_KEEL_PORT_DOWN)
		return;
	keel_domain_lock_slow(domain);
	if (!gone)
		lose_port(domain);
	else if (!nic->failed)
		lose_adapter(nic);
	keel_domain_unlock_slow(domain);
}

static void close_nic(struct keel_domain *domain)
{
	keel_domain_lock_slow(domain);
	keel_nic_close(&domain->nic);
	keel_domain_unlock_slow(domain);
}

static int close_domain(struct fid *fid)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);

	if (atomic_load(&domain->users))
		return -FI_EBUSY;
	keel_monitor_forget(&domain->observer.base);
	keel_cm_id_close_rest(&domain->reactor);
	keel_mw_bind_destroy(&domain->mw_bind);
	keel_hash_destroy(&domain->regions.by_id);
	keel_hash_destroy(&domain->regions.by_desc);
	keel_ranges_destroy(&domain->regions.by_addr);
	keel_auto_progress_stop(&domain->auto_progress);
	keel_rails_stop(&domain->rails);
	keel_reg_ctx_close(&domain->reg_ctx);
	keel_poller_close(&domain->poller);
	keel_rails_destroy(&domain->rails);
	close_nic(domain);
	keel_reactor_close(&domain->reactor);
	keel_eq_unbind(&domain->eq);
	atomic_fetch_sub(&domain->fabric->users, 1);
	keel_choice_count_domain(&domain->addr, -1);
	free(domain);
	return 0;
}

static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);

	/* FI_REG_MR asks for asynchronous registration. */
	return flags ? -FI_ENOSYS : keel_eq_bind(&domain->eq, other);
}

static int open_ep(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep, void *context)
{
	struct keel_domain *domain = keel_domain_of(fid);
	const struct keel_kind *kind =
		keel_kind_find(domain->fabric->kinds, info, domain->on_raw_packets);

	if (!kind || !ep) {
		keel_warn(EP_CTRL,
			  "fi_endpoint needs an info with an endpoint type that its domain has");
		return -FI_EINVAL;
	}
	return kind->open_ep(domain, info, ep, context);
}

static int open_ep_with_flags(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep,
			      uint64_t flags, void *context)
{
	return flags ? -FI_EBADFLAGS : open_ep(fid, info, ep, context);
}

static int open_srx(struct fid_domain *fid, struct fi_rx_attr *attr, struct fid_ep **srx,
		    void *context)
{
	static const struct fi_rx_attr defaults;
	struct keel_domain *domain = keel_domain_of(fid);

	if (!domain->kind || !domain->kind->open_srx)
		return -FI_ENOSYS;
	return srx ? domain->kind->open_srx(domain, attr ? attr : &defaults, srx, context)
		   : -FI_EINVAL;
}

static int get_data_path(struct keel_domain *domain, void *value)
{
	static const uint32_t kinds[] = {
		[KEEL_DP_VERBS] = FI_KEEL_DATA_PATH_VERBS,
		[KEEL_DP_EXTENDED] = FI_KEEL_DATA_PATH_EXTENDED,
		[KEEL_DP_DIRECT] = FI_KEEL_DATA_PATH_DIRECT,
	};
	struct keel_nic *nic = &domain->nic;
	struct fi_keel_data_path path = { 0 };

	keel_domain_lock_slow(domain);
	if (!nic->failed)
		path.kind = kinds[keel_dp_choose(nic)];
	if (nic->caps.has_direct_path && nic->dp.obstacle)
		snprintf(path.obstacle, sizeof(path.obstacle), "%s", nic->dp.obstacle);
	keel_domain_unlock_slow(domain);
	if (!path.kind)
		return -FI_ENODEV;
	memcpy(value, &path, sizeof(path));
	return 0;
}

static int control_domain(struct fid *fid, int command, void *arg)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);
	const struct fi_fid_var *var = arg;
	struct fi_keel_domain_totals totals;

	if (command != FI_GET_VAL)
		return keel_mr_domain_control(command, arg);
	if (!var || !var->val)
		return -FI_EINVAL;
	if (var->name == FI_KEEL_RAIL_TOTALS)
		return keel_rails_get_totals(domain, var->val);
	if (var->name == FI_KEEL_DATA_PATH)
		return get_data_path(domain, var->val);
	if (var->name != FI_KEEL_DOMAIN_TOTALS)
		return -FI_ENOPROTOOPT;
	keel_domain_lock_slow(domain);
	totals = domain->totals;
	totals.cache = domain->reg_ctx.cache_state;
	keel_reg_ctx_add_totals(&domain->reg_ctx, &totals);
	keel_rails_add_totals(&domain->rails, &totals);
	keel_domain_unlock_slow(domain);
	memcpy(var->val, &totals, sizeof(totals));
	return 0;
}

static int open_extension(struct fid *fid, const char *name, uint64_t flags, void **ops,
			  void *context)
{
	static struct fi_keel_ops_domain extension = { sizeof(extension), keel_window_open };

	if (!name || strcmp(name, FI_KEEL_DOMAIN_OPS) != 0)
		return -FI_ENOSYS;
	if (flags || !ops)
		return flags ? -FI_EBADFLAGS : -FI_EINVAL;
	*ops = &extension;
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = close_domain,
	.bind = bind_domain,
	.control = control_domain,
	.ops_open = open_extension,
	.tostr = keel_no_tostr,
	.ops_set = keel_no_ops_set,
};

KEEL_DEFINE_ENOSYS(static int, no_scalable_ep, struct fid_domain *fid, struct fi_info *info,
		   struct fid_ep **ep, void *context)
KEEL_DEFINE_ENOSYS(static int, no_poll_open, struct fid_domain *fid, struct fi_poll_attr *attr,
		   struct fid_poll **set)
KEEL_DEFINE_ENOSYS(static int, no_stx_ctx, struct fid_domain *fid, struct fi_tx_attr *attr,
		   struct fid_stx **stx, void *context)
KEEL_DEFINE_ENOSYS(static int, no_query_collective, struct fid_domain *fid,
		   enum fi_collective_op collective, struct fi_collective_attr *attr,
		   uint64_t flags)

static struct fi_ops_domain domain_ops = {
	.size = sizeof(struct fi_ops_domain),
	.av_open = keel_av_open,
	.cq_open = keel_cq_open,
	.endpoint = open_ep,
	.scalable_ep = no_scalable_ep,
	.cntr_open = keel_cntr_open,
	.poll_open = no_poll_open,
	.stx_ctx = no_stx_ctx,
	.srx_ctx = open_srx,
	.query_atomic = keel_query_atomic,
	.query_collective = no_query_collective,
	.endpoint2 = open_ep_with_flags,
};

/* Extracts the device's name. Returns whether `name` is that of a raw-packet domain. */
static bool split_name(const char *name, char device[IBV_SYSFS_NAME_MAX])
{
	size_t len = strlen(name), suffix_len = strlen(KEEL_RAW_DOMAIN_SUFFIX);
	bool raw = len > suffix_len && !strcmp(name + len - suffix_len, KEEL_RAW_DOMAIN_SUFFIX);

	snprintf(device, IBV_SYSFS_NAME_MAX, "%.*s", (int)(raw ? len - suffix_len : len), name);
	return raw;
}

const union keel_addr *keel_domain_addr(const struct fid_domain *fid)
{
	return fid && fid->ops == &domain_ops ? &keel_domain_of((struct fid_domain *)fid)->addr
					      : NULL;
}

bool keel_domain_has_name(const struct fid_domain *fid, const char *name)
{
	const struct keel_domain *domain = keel_domain_of((struct fid_domain *)fid);
	char device[IBV_SYSFS_NAME_MAX];

	return fid->ops == &domain_ops && split_name(name, device) == domain->on_raw_packets &&
	       !strcmp(domain->nic.caps.name, device);
}

static int choose_address(struct keel_domain *domain, const struct fi_info *info,
			  const char *device)
{
	union keel_addr *addr = &domain->addr;
	int ret;

	if (!keel_addr_import(addr, info->src_addr, info->src_addrlen))
		addr->sa.sa_family = keel_format_to_family(info->addr_format);
	if (!keel_addr_is_wildcard(addr)) {
		keel_addr_set_port(addr, 0);
		return 0;
	}
	ret = keel_choice_for_device(addr, device, addr->sa.sa_family, &domain->settings);
	if (ret == -FI_ENODEV)
		keel_warn(DOMAIN, "%s has no usable address; FI_LOG_LEVEL=info says why", device);
	return ret;
}

static int open_adapter(struct keel_domain *domain, const struct fi_domain_attr *attr,
			const char *device)
{
	bool automatic = attr->data_progress == FI_PROGRESS_AUTO;
	int ret = keel_reactor_open(&domain->reactor, attr->threading == FI_THREAD_DOMAIN);

	if (ret)
		return ret;
	domain->manual_progress = !automatic;
	keel_list_init(&domain->deferred.items);
	keel_task_init(&domain->deferred.task, NULL);
	keel_nic_init(&domain->nic, device, &domain->reactor, &domain->settings);
	domain->nic.lost = lose_adapter;
	keel_domain_lock_slow(domain);
	ret = keel_nic_open(&domain->nic);
	keel_domain_unlock_slow(domain);
	if (ret)
		goto close_reactor;
	ret = keel_poller_open(&domain->poller, &domain->nic);
	if (ret)
		goto close_nic;
	keel_admission_init(&domain->admission, &domain->poller);
	ret = keel_auto_progress_start(&domain->auto_progress, &domain->poller, !automatic);
	if (!ret)
		return 0;

	keel_poller_close(&domain->poller);
close_nic:
	close_nic(domain);
close_reactor:
	keel_reactor_close(&domain->reactor);
	return ret;
}

/* The rest of a domain whose adapter is open. close_domain() undoes it, even after a failure. */
static int start_domain(struct keel_domain *domain)
{
	int ret = keel_hash_init(&domain->regions.by_id);

	if (!ret)
		ret = keel_hash_init(&domain->regions.by_desc);
	pthread_mutex_init(&domain->rails.lock, NULL);
	keel_mw_bind_init(&domain->mw_bind, &domain->nic, &domain->addr);
	keel_reg_ctx_open(&domain->reg_ctx, &domain->nic, &domain->regions.by_desc,
			  &domain->settings);
	keel_list_init(&domain->endpoints);
	domain->observer = (struct keel_adapter_observer){ { domain->nic.caps.name, handle_change,
							     .gids_moved = handle_gids_moved },
							   domain,
							   &domain->nic };
	return ret ? ret : keel_monitor_observe(&domain->observer.base);
}

static bool has_known_models(const struct fi_domain_attr *attr)
{
	if ((unsigned int)attr->threading <= FI_THREAD_ENDPOINT &&
	    (unsigned int)attr->data_progress <= KEEL_PROGRESS_CONTROL_UNIFIED)
		return true;
	keel_warn(DOMAIN, "threading %d or progress %d is no model that libfabric has",
		  attr->threading, attr->data_progress);
	return false;
}

int keel_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		     void *context)
{
	char device[IBV_SYSFS_NAME_MAX];
	struct keel_domain *domain;
	int ret;

	if (!fid || !info || !info->domain_attr || !info->domain_attr->name ||
	    !has_known_models(info->domain_attr))
		return -FI_EINVAL;
	/* Cache lines of its own, so that threads with a domain each write to none in common. */
	domain = keel_calloc_lines(sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	keel_settings_read(&domain->settings);
	domain->on_raw_packets = split_name(info->domain_attr->name, device);
	ret = choose_address(domain, info, device);
	if (!ret)
		ret = open_adapter(domain, info->domain_attr, device);
	if (ret) {
		free(domain);
		return ret;
	}
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &keel_mr_ops;
	domain->fabric = keel_fabric_of(fabric);
	domain->kind = keel_kind_find(domain->fabric->kinds, info, domain->on_raw_packets);
	atomic_fetch_add(&domain->fabric->users, 1);
	keel_choice_count_domain(&domain->addr, 1);
	ret = start_domain(domain);
	if (ret) {
		close_domain(&domain->fid.fid);
		return ret;
	}
	keel_info(DOMAIN, "opened a domain on %s, at %s", device,
		  keel_addr_text(&domain->addr).text);
	*fid = &domain->fid;
	return 0;
}
