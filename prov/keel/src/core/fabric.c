/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/fabric.h"

#include <stdlib.h>

#include "core/cntr.h"
#include "core/cq.h"
#include "core/domain.h"
#include "core/eq.h"
#include "core/inventory.h"
#include "core/unsupported.h"
#include "nic/cm_rebind.h"
#include "nic/fork.h"
#include "util/log.h"

static int close_fabric(struct fid *fid)
{
	struct keel_fabric *fabric = keel_container_of(fid, struct keel_fabric, fid.fid);
	struct keel_request *request, *next;

	if (atomic_load(&fabric->users))
		return -FI_EBUSY;
	if (fabric->reactor_is_open) {
		keel_lock_slow(&fabric->reactor.lock);
		keel_list_for_each_safe(request, next, &fabric->requests, node) {
			keel_cm_id_reject(request->cm_id, NULL, 0);
			free(request);
		}
		keel_unlock_slow(&fabric->reactor.lock);
		keel_monitor_forget(&fabric->observer);
		keel_cm_id_close_rest(&fabric->reactor);
		keel_reactor_close(&fabric->reactor);
	}
	keel_list_for_each_safe(request, next, &fabric->spent_requests, node)
		free(request);
	pthread_mutex_destroy(&fabric->reactor_lock);
	free(fabric);
	return 0;
}

static void handle_gids_moved(struct keel_observer *observer)
{
	struct keel_fabric *fabric = keel_container_of(observer, struct keel_fabric, observer);

	keel_lock_slow(&fabric->reactor.lock);
	keel_cm_rebind_all(&fabric->reactor);
	keel_unlock_slow(&fabric->reactor.lock);
}

static int open_reactor(struct keel_fabric *fabric)
{
	int ret = keel_reactor_open(&fabric->reactor, false);

	if (ret)
		return ret;
	fabric->observer.gids_moved = handle_gids_moved;
	ret = keel_monitor_observe(&fabric->observer);
	if (ret)
		keel_reactor_close(&fabric->reactor);
	return ret;
}

int keel_fabric_open_reactor(struct keel_fabric *fabric)
{
	int ret = 0;

	pthread_mutex_lock(&fabric->reactor_lock);
	if (!fabric->reactor_is_open) {
		ret = open_reactor(fabric);
		fabric->reactor_is_open = !ret;
	}
	pthread_mutex_unlock(&fabric->reactor_lock);
	return ret;
}

static int open_domain_with_flags(struct fid_fabric *fid, struct fi_info *info,
				  struct fid_domain **domain, uint64_t flags, void *context)
{
	return flags ? -FI_EBADFLAGS : keel_domain_open(fid, info, domain, context);
}

static int open_passive_ep(struct fid_fabric *fid, struct fi_info *info, struct fid_pep **pep,
			   void *context)
{
	struct keel_fabric *fabric = keel_fabric_of(fid);
	const struct keel_kind *kind = keel_kind_find(fabric->kinds, info, false);

	if (!kind || !pep)
		return -FI_EINVAL;
	return kind->open_pep ? kind->open_pep(fabric, info, pep, context) : -FI_ENOSYS;
}

static int try_wait_one(struct fid *fid)
{
	switch (fid ? fid->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_EQ:
		return keel_eq_trywait(fid);
	case FI_CLASS_CQ:
		return keel_cq_trywait(fid);
	case FI_CLASS_CNTR:
		return keel_cntr_trywait(fid);
	case FI_CLASS_WAIT:
		return keel_wait_set_trywait(fid);
	default:
		return -FI_EINVAL;
	}
}

static int try_wait(struct fid_fabric *fid, struct fid **fids, int count)
{
	int ret = count < 0 || (count && !fids) ? -FI_EINVAL : 0;

	for (int i = 0; i < count && !ret; i++)
		ret = try_wait_one(fids[i]);
	return ret;
}

static int control_fabric(struct fid *fid, int command, void *arg)
{
	if (command != FI_GET_VAL)
		return -FI_ENOSYS;
	return keel_inventory_get(arg, NULL);
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_fabric, keel_no_bind, control_fabric);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = keel_domain_open,
	.passive_ep = open_passive_ep,
	.eq_open = keel_eq_open,
	.wait_open = keel_wait_set_open,
	.trywait = try_wait,
	.domain2 = open_domain_with_flags,
};

static void guard_fork(void)
{
	static atomic_bool warned;
	int ret = keel_fork_guard();

	if (ret && !atomic_exchange(&warned, true))
		keel_warn(FABRIC,
			  "fork() or system() can corrupt transfers on this kernel, and fork "
			  "protection cannot be turned on: %s; set RDMAV_FORK_SAFE=1, or use Linux "
			  "5.12",
			  ret == -EINVAL ? "memory has been registered already"
					 : fi_strerror(-ret));
}

int keel_fabric_open(const struct keel_kind *const *kinds, struct fi_fabric_attr *attr,
		     struct fid_fabric **fid, void *context)
{
	struct keel_fabric *fabric;

	if (!fid)
		return -FI_EINVAL;
	guard_fork();
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fid_ops };
	fabric->fid.ops = &fabric_ops;
	fabric->fid.api_version = attr->api_version;
	fabric->kinds = kinds;
	pthread_mutex_init(&fabric->reactor_lock, NULL);
	keel_list_init(&fabric->listeners);
	keel_list_init(&fabric->requests);
	keel_list_init(&fabric->spent_requests);
	*fid = &fabric->fid;
	return 0;
}
