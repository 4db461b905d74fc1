/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/open.h"

#include <stdlib.h>

#include "core/ep.h"
#include "core/ep_control.h"
#include "core/unsupported.h"
#include "proto/atomic.h"
#include "proto/caps.h"
#include "proto/srx.h"
#include "rdm/calls.h"
#include "rdm/close.h"
#include "rdm/lanes.h"
#include "rdm/listener.h"
#include "rdm/peer_table.h"
#include "rdm/recv.h"
#include "rdm/sweep.h"
#include "rdm/transfer.h"
#include "util/lines.h"
#include "util/random.h"

/* FI_OPT_SHARED_MEMORY_PERMITTED, which libfabric 1.17 lacks. */
#define OPT_SHARED_MEMORY_PERMITTED (FI_OPT_XPU_TRIGGER + 2)

static void use_calls(struct keel_ep *ep, enum keel_dp_kind kind)
{
	if (kind == KEEL_DP_DIRECT)
		keel_rdm_use_direct_calls(&ep->fid);
	else if (kind == KEEL_DP_EXTENDED)
		keel_rdm_use_extended_calls(&ep->fid);
	else
		keel_rdm_use_verbs_calls(&ep->fid);
	if (ep->domain->has_hmem)
		keel_hmem_guard_calls(&keel_rdm_of(ep)->guard, &ep->fid);
}

static int enable(struct keel_ep *ep)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	int ret = keel_ep_check_av(ep, &rdm->addr);

	if (ret)
		return ret;
	ret = keel_engine_enable(&rdm->engine, rdm->listeners->cm_id);
	if (!ret)
		ret = keel_listeners_open(rdm);
	if (ret) {
		keel_engine_disable(&rdm->engine);
		return ret;
	}
	use_calls(ep, rdm->engine.links.rc.dp_kind);
	return 0;
}

static int get_value(struct keel_ep *ep, const struct fi_fid_var *var)
{
	if (var->name != FI_KEEL_PEER_TOTALS)
		return -FI_ENOPROTOOPT;
	if (!var->val)
		return -FI_EINVAL;
	keel_peer_event_get_totals(keel_rdm_of(ep), var->val);
	return 0;
}

static int bind_address(struct keel_rdm *rdm, const void *addr, size_t len)
{
	int ret = -FI_EOPBADSTATE;

	keel_worker_lock_slow(rdm->ep.worker);
	if (!rdm->ep.enabled)
		ret = keel_listeners_bind(rdm, addr, len);
	keel_worker_unlock_slow(rdm->ep.worker);
	return ret;
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	return addr ? bind_address(keel_rdm_of(keel_ep_of_fid(fid)), addr, len) : -FI_EINVAL;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return keel_addr_export(&keel_rdm_of(keel_ep_of_fid(fid))->addr, addr, len);
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	const struct keel_rdm *rdm = keel_rdm_of(keel_ep_of_fid(fid));

	if (level != FI_OPT_ENDPOINT || name != OPT_SHARED_MEMORY_PERMITTED)
		return keel_recv_queue_get_option(fid, level, name, value, len);
	return keel_return_option(&rdm->shm.is_permitted, sizeof(bool), value, len);
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t len)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of_fid(fid));

	if (level != FI_OPT_ENDPOINT || name != OPT_SHARED_MEMORY_PERMITTED)
		return keel_recv_queue_set_option(fid, level, name, value, len);
	if (!value || len != sizeof(bool))
		return -FI_EINVAL;
	if (rdm->ep.enabled)
		return -FI_EOPBADSTATE;
	rdm->shm.is_permitted = *(const uint8_t *)value && rdm->ep.domain->settings.shm;
	return 0;
}

static ssize_t start_triggered(struct keel_ep *ep, const struct keel_call *call)
{
	return call->flags & FI_RECV ? keel_rdm_start_recv(keel_rdm_of(ep), &call->msg,
							   call->flags & ~KEEL_TRIGGERED)
				     : keel_rdm_start_transmit(keel_rdm_of(ep), call);
}

static struct fi_ops_ep ep_ops = KEEL_EP_OPS(keel_recv_cancel, get_option, set_option);
static struct fi_ops fid_ops = KEEL_FID_OPS(keel_rdm_close, keel_ep_bind, keel_ep_control);
static struct fi_ops_cm cm_ops = KEEL_CONNECTIONLESS_OPS(set_name, get_name);

#define CLASS_WITH(prefix)                                                              \
	.send = prefix##_send, .recv = prefix##_recv, .rma = prefix##_rma,              \
	.atomic = prefix##_atomic, .atomic_count = keel_atomic_count, .enable = enable, \
	.lose_device = keel_rdm_lose_device, .uses_spares = true,                       \
	.port_down = keel_listeners_leave_down_ports, .shared_rx = &keel_srx_class,     \
	.get_value = get_value

/* An endpoint without FI_TRIGGER does not test for the flag. */
static const struct keel_ep_class plain_class = { CLASS_WITH(keel_rdm) };
static const struct keel_trigger_class triggers = { &plain_class, start_triggered };
static const struct keel_ep_class triggering_class = { CLASS_WITH(keel_trigger),
						       .trigger = &triggers };

static int init_ep(struct keel_ep *ep, struct keel_worker *worker, const struct fi_info *info)
{
	uint64_t trigger = info->caps & FI_TRIGGER;
	int ret;

	keel_proto_set_flags(ep);
	ep->tx.supported |= trigger;
	ep->rx.supported |= trigger;
	ret = keel_ep_init(ep, worker->domain, info, trigger ? &triggering_class : &plain_class,
			   &fid_ops, NULL);
	ep->worker = worker;
	ep->fid.ops = &ep_ops;
	ep->fid.cm = &cm_ops;
	if (!ret)
		use_calls(ep, KEEL_DP_VERBS);
	return ret;
}

/* A further context only connects from its address, and takes any port. */
static int bind_first_address(struct keel_rdm *rdm, const struct fi_info *info)
{
	union keel_addr addr;

	if (!rdm->context)
		return bind_address(rdm, info->src_addr, info->src_addrlen);
	addr = rdm->group->first->addr;
	keel_addr_set_port(&addr, 0);
	return bind_address(rdm, &addr, sizeof(addr));
}

int keel_rdm_open(struct keel_worker *worker, const struct fi_info *info,
		  struct keel_rdm_group *group, uint8_t context, struct keel_rdm **opened)
{
	struct keel_rdm *rdm = keel_calloc_lines(sizeof(*rdm));
	int ret = rdm ? init_ep(&rdm->ep, worker, info) : -FI_ENOMEM;

	if (ret) {
		free(rdm);
		return ret;
	}
	rdm->group = group;
	rdm->context = context;
	rdm->shm.is_permitted = worker->domain->settings.shm;
	rdm->random = keel_random();
	rdm->incarnation = (uint32_t)keel_random() | 1;
	keel_rails_list(worker);

	ret = keel_engine_init(&rdm->engine, &rdm->ep, info, false);
	rdm->engine.get_lanes = keel_lanes_get;
	if (keel_peer_table_init(rdm, keel_sweep))
		ret = -FI_ENOMEM;
	if (!ret)
		ret = bind_first_address(rdm, info);
	if (ret) {
		keel_rdm_close(&rdm->ep.fid.fid);
		return ret;
	}
	keel_rdm_add_exit_hook(rdm);
	*opened = rdm;
	return 0;
}
