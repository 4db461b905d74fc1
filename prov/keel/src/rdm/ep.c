/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/ep.h"

#include <stdlib.h>

#include "core/ep.h"
#include "core/linger.h"
#include "core/unsupported.h"
#include "proto/atomic.h"
#include "proto/caps.h"
#include "proto/closing.h"
#include "proto/srx.h"
#include "rdm/calls.h"
#include "rdm/lanes.h"
#include "rdm/listener.h"
#include "rdm/peer_table.h"
#include "rdm/recv.h"
#include "rdm/sweep.h"
#include "rdm/transfer.h"
#include "transport/shm/cma.h"
#include "util/lines.h"
#include "util/random.h"

/* FI_OPT_SHARED_MEMORY_PERMITTED, which libfabric 1.17 lacks. */
#define OPT_SHARED_MEMORY_PERMITTED (FI_OPT_XPU_TRIGGER + 2)

static void describe(struct fi_info *offer, const struct keel_port_addr *site)
{
	keel_proto_describe(offer);
	offer->caps |= FI_DIRECTED_RECV | FI_SOURCE;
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
	if (rdm->engine.links.rc.dp_kind == KEEL_DP_DIRECT)
		keel_rdm_use_direct_calls(&ep->fid);
	else if (rdm->engine.links.rc.dp_kind == KEEL_DP_EXTENDED)
		keel_rdm_use_extended_calls(&ep->fid);
	return 0;
}

static void lose_device(struct keel_ep *ep)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	struct keel_peer *peer;
	bool has_device;

	if (rdm->engine.no_device)
		return;
	has_device = keel_listeners_close_dead(rdm);
	keel_list_for_each(peer, &rdm->peers.list, node) {
		if (!has_device)
			keel_cm_give_up(peer, KEEL_CAUSE_DEVICE_GONE);
		else if (peer->cm.cm_id && !peer->cm.path.listener->cm_id)
			keel_cm_disconnect(peer, KEEL_CAUSE_DEVICE_GONE);
	}
	if (!has_device)
		keel_engine_lose_devices(&rdm->engine);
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

/* No CLOSE is sent: to its peers a process that exits without closing has failed. */
static bool is_done_at_exit(struct keel_peer *peer)
{
	return keel_peer_is_self(peer) || !keel_closing_owes_copies(&peer->remote);
}

static bool waits_for_peers(struct keel_rdm *rdm, bool (*is_done)(struct keel_peer *peer),
			    uint64_t *progress)
{
	struct keel_domain *domain = rdm->ep.domain;
	struct keel_peer *peer;
	bool busy = false;

	/* A closing endpoint has left the domain's list, and is not told. */
	if (domain->nic.failed)
		lose_device(&rdm->ep);
	/* Finding a path dead takes some seconds, and the next path may work. */
	*progress = rdm->totals.suspended;
	keel_list_for_each(peer, &rdm->peers.list, node) {
		*progress += keel_closing_progress(&peer->remote);
		busy |= !is_done(peer) &&
			!keel_closing_gives_up(&peer->remote, domain->settings.peer_timeout);
	}
	keel_rdm_run_tasks(rdm);
	return busy;
}

/* MPICH closes straight after its last inject, with no barrier. */
static bool has_sends_at_close(struct keel_ep *ep, uint64_t *progress)
{
	return waits_for_peers(keel_rdm_of(ep), keel_cm_close, progress);
}

static bool has_sends_at_exit(struct keel_ep *ep, uint64_t *progress)
{
	return waits_for_peers(keel_rdm_of(ep), is_done_at_exit, progress);
}

/* After a wait: 0, or the error for what was lost during it, or is about to be. */
static int report_loss(struct keel_rdm *rdm, bool (*owes)(const struct keel_remote *remote))
{
	struct keel_peer *peer;

	keel_list_for_each(peer, &rdm->peers.list, node) {
		if (!keel_peer_is_self(peer) && owes(&peer->remote))
			keel_ep_note_loss(&rdm->ep, KEEL_CAUSE_NOT_TAKEN);
	}
	return keel_linger_result(&rdm->addr, rdm->ep.loss);
}

static void stop_receiving(struct keel_ep *ep)
{
	keel_closing_begin(&keel_rdm_of(ep)->engine);
}

static void linger_at_exit(struct keel_ep *ep)
{
	keel_linger(ep, ep->domain->settings.peer_timeout, has_sends_at_exit);
	report_loss(keel_rdm_of(ep), keel_closing_owes_copies);
}

static bool has_lent_buffer(const struct keel_rdm *rdm)
{
	const struct keel_peer *peer;

	keel_list_for_each(peer, &rdm->peers.list, node) {
		if (keel_peer_is_shm(peer) && keel_shm_cma_is_lent(&peer->remote.link.shm))
			return true;
	}
	return false;
}

/* A local peer's write cannot be called off, and its buffer is about to be given back. */
static void await_lent_buffers(struct keel_rdm *rdm)
{
	for (uint64_t start = keel_now(); has_lent_buffer(rdm);)
		keel_domain_pause(rdm->ep.domain, keel_now() - start);
}

static int close_ep(struct fid *fid)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of_fid(fid));
	struct keel_domain *domain = rdm->ep.domain;
	int ret = 0;

	keel_exit_remove(&rdm->exit_hook);
	keel_domain_lock_slow(domain);
	stop_receiving(&rdm->ep);
	if (rdm->ep.enabled) {
		if (!rdm->engine.no_device)
			keel_sweep_wake_parked(rdm);
		keel_linger(&rdm->ep, UINT64_MAX, has_sends_at_close);
		await_lent_buffers(rdm);
		ret = report_loss(rdm, keel_closing_owes_peer);
	}
	rdm->destroying = true;
	keel_listeners_close(rdm);
	keel_peer_table_destroy(rdm);
	keel_engine_destroy(&rdm->engine);
	keel_domain_unlock_slow(domain);

	keel_ep_destroy(&rdm->ep);
	free(rdm);
	return ret;
}

static int bind_address(struct keel_rdm *rdm, const void *addr, size_t len)
{
	int ret = -FI_EOPBADSTATE;

	keel_domain_lock_slow(rdm->ep.domain);
	if (!rdm->ep.enabled)
		ret = keel_listeners_bind(rdm, addr, len);
	keel_domain_unlock_slow(rdm->ep.domain);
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

static struct fi_ops_ep ep_ops = KEEL_EP_OPS(keel_recv_cancel, get_option, set_option);
static struct fi_ops fid_ops = KEEL_FID_OPS(close_ep, keel_ep_bind, keel_ep_control);
static struct fi_ops_cm cm_ops = KEEL_CONNECTIONLESS_OPS(set_name, get_name);

static const struct keel_ep_class class = {
	.send = keel_rdm_send,
	.recv = keel_rdm_recv,
	.rma = keel_rdm_rma,
	.atomic_count = keel_atomic_count,
	.atomic = keel_rdm_atomic,
	.enable = enable,
	.lose_device = lose_device,
	.uses_spares = true,
	.port_down = keel_listeners_leave_down_ports,
	.shared_rx = &keel_srx_class,
	.get_value = get_value,
};

static int open_ep(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		   void *context)
{
	struct keel_rdm *rdm = keel_calloc_lines(sizeof(*rdm));
	int ret;

	if (!rdm)
		return -FI_ENOMEM;
	keel_proto_set_flags(&rdm->ep);
	ret = keel_ep_init(&rdm->ep, domain, info, &class, &fid_ops, context);
	if (ret) {
		free(rdm);
		return ret;
	}
	rdm->ep.fid.ops = &ep_ops;
	rdm->ep.fid.cm = &cm_ops;
	keel_rdm_use_verbs_calls(&rdm->ep.fid);
	rdm->shm.is_permitted = domain->settings.shm;
	rdm->random = keel_random();
	rdm->incarnation = (uint32_t)keel_random() | 1;
	keel_rails_list(domain);

	ret = keel_engine_init(&rdm->engine, &rdm->ep, info, false);
	rdm->engine.get_lanes = keel_lanes_get;
	if (keel_peer_table_init(rdm, keel_sweep))
		ret = -FI_ENOMEM;
	if (!ret)
		ret = bind_address(rdm, info->src_addr, info->src_addrlen);
	if (ret) {
		close_ep(&rdm->ep.fid.fid);
		return ret;
	}
	keel_exit_add(&rdm->exit_hook, &rdm->ep, stop_receiving, linger_at_exit);
	*fid = &rdm->ep.fid;
	return 0;
}

const struct keel_kind keel_rdm_kind = {
	.type = FI_EP_RDM,
	.default_tx_size = KEEL_DEFAULT_TX_SIZE,
	.default_rx_size = KEEL_DEFAULT_RX_SIZE,
	.describe = describe,
	.atomic_count = keel_atomic_count,
	.open_ep = open_ep,
	.open_srx = keel_srx_open,
};
