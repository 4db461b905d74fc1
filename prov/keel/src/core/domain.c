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
#include "core/mr_open.h"
#include "core/poll_set.h"
#include "core/shared_tx.h"
#include "core/stats.h"
#include "core/totals.h"
#include "core/unsupported.h"
#include "core/work_queue.h"
#include "nic/choice.h"
#include "util/lines.h"
#include "util/log.h"

static int close_domain(struct fid *fid)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);

	if (atomic_load(&domain->users))
		return -FI_EBUSY;
	keel_stats_close_domain(domain);
	keel_workers_close(domain);
	keel_keys_destroy(&domain->keys);
	pthread_mutex_destroy(&domain->rail_mrs_lock);
	pthread_mutex_destroy(&domain->workers_lock);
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
	if (domain->has_hmem && !kind->takes_hmem) {
		keel_warn(EP_CTRL, "bare MSG and DGRAM endpoints would let the CPU read device "
				   "memory; open them in a domain without FI_HMEM");
		return -FI_EINVAL;
	}
	return kind->open_ep(domain, info, ep, context);
}

static int open_scalable_ep(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep,
			    void *context)
{
	struct keel_domain *domain = keel_domain_of(fid);
	const struct keel_kind *kind =
		keel_kind_find(domain->fabric->kinds, info, domain->on_raw_packets);

	if (!kind || !ep)
		return -FI_EINVAL;
	if (kind->open_scalable_ep)
		return kind->open_scalable_ep(domain, info, ep, context);
	keel_warn(EP_CTRL, "only FI_EP_RDM has scalable endpoints");
	return -FI_ENOSYS;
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

static int control_domain(struct fid *fid, int command, void *arg)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);
	const struct fi_fid_var *var = arg;

	if (command == FI_QUEUE_WORK || command == FI_CANCEL_WORK || command == FI_FLUSH_WORK)
		return keel_work_queue_control(domain, command, arg);
	if (command != FI_GET_VAL)
		return keel_mr_domain_control(domain, command, arg);
	if (!var || !var->val)
		return -FI_EINVAL;
	return keel_totals_get(domain, var);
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

KEEL_DEFINE_ENOSYS(static int, no_query_collective, struct fid_domain *fid,
		   enum fi_collective_op collective, struct fi_collective_attr *attr,
		   uint64_t flags)

static struct fi_ops_domain domain_ops = {
	.size = sizeof(struct fi_ops_domain),
	.av_open = keel_av_open,
	.cq_open = keel_cq_open,
	.endpoint = open_ep,
	.scalable_ep = open_scalable_ep,
	.cntr_open = keel_cntr_open,
	.poll_open = keel_poll_set_open,
	.stx_ctx = keel_shared_tx_open,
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
	       !strcmp(domain->worker.nic.caps.name, device);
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
	domain->is_serialised = info->domain_attr->threading == FI_THREAD_DOMAIN;
	domain->automatic_progress = info->domain_attr->data_progress == FI_PROGRESS_AUTO;
	domain->has_hmem = info->caps & FI_HMEM;
	ret = choose_address(domain, info, device);
	if (!ret)
		ret = keel_keys_init(&domain->keys, info);
	if (!ret)
		ret = keel_workers_open(domain, device);
	if (ret) {
		keel_keys_destroy(&domain->keys);
		free(domain);
		return ret;
	}

	pthread_mutex_init(&domain->rail_mrs_lock, NULL);
	pthread_mutex_init(&domain->workers_lock, NULL);
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &keel_mr_ops;
	domain->fabric = keel_fabric_of(fabric);
	domain->kind = keel_kind_find(domain->fabric->kinds, info, domain->on_raw_packets);
	atomic_fetch_add(&domain->fabric->users, 1);
	keel_choice_count_domain(&domain->addr, 1);
	keel_stats_open_domain(domain);
	keel_info(DOMAIN, "opened a domain on %s, at %s", device,
		  keel_addr_text(&domain->addr).text);
	*fid = &domain->fid;
	return 0;
}
