/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/ep.h"

#include <stdlib.h>

#include "core/ep_address.h"
#include "core/unsupported.h"
#include "nic/cause.h"
#include "proto/atomic.h"
#include "proto/offering.h"
#include "proto/recv.h"
#include "proto/srx.h"
#include "rdm/connect.h"
#include "rdm/doors.h"
#include "rdm/transfer.h"
#include "util/clock.h"
#include "util/lines.h"
#include "util/log.h"
#include "util/random.h"

static struct keel_rdm *rdm_of(struct fid *fid)
{
	return keel_container_of(fid, struct keel_rdm, ep.fid.fid);
}

static void describe(struct fi_info *offer, const struct keel_port_addr *site)
{
	keel_offering_describe(offer);
	offer->caps |= FI_DIRECTED_RECV | FI_SOURCE;
}

static int enable(struct keel_ep *ep)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	int ret;

	ret = keel_ep_check_av(ep, &rdm->addr);
	if (ret)
		return ret;
	ret = keel_engine_enable(&rdm->engine, rdm->doors->listener->port);
	if (!ret)
		ret = keel_doors_open(rdm);
	if (ret) {
		keel_engine_disable(&rdm->engine);
		return ret;
	}
	keel_list_append(&ep->av->observers, &rdm->av_observer.node);
	return 0;
}

static void lose_device(struct keel_ep *ep)
{
	struct keel_rdm *rdm = keel_rdm_of(ep);
	struct keel_peer *peer;

	if (rdm->engine.stranded)
		return;
	rdm->engine.stranded = !keel_doors_close_dead(rdm);
	keel_list_for_each(peer, &rdm->peers, node) {
		if (rdm->engine.stranded)
			keel_connect_give_up(peer, KEEL_CAUSE_DEVICE_GONE);
		else if (peer->cm_id && !peer->path.door->listener)
			keel_connect_drop(peer, KEEL_CAUSE_DEVICE_GONE);
	}
	if (rdm->engine.stranded && !keel_recv_queue_has_live_sharer(rdm->engine.queue))
		keel_recv_shut_down(rdm->engine.queue, KEEL_CAUSE_DEVICE_GONE);
}

static int get_value(struct keel_ep *ep, const struct fi_fid_var *var)
{
	if (var->name != FI_KEEL_PEER_TOTALS)
		return -FI_ENOPROTOOPT;
	if (!var->val)
		return -FI_EINVAL;
	keel_news_get_totals(keel_rdm_of(ep), var->val);
	return 0;
}

/* Sums up all peers: whether any still has something to let out, and how far they have come. */
static bool bid_farewell(struct keel_rdm *rdm, uint64_t *headway)
{
	struct keel_peer *peer;
	bool busy = false;

	/* Finding a path dead takes most of the wait, and the next may work. */
	*headway = rdm->totals.suspended;
	keel_list_for_each(peer, &rdm->peers, node) {
		if (keel_connect_take_leave(peer))
			continue;
		busy = true;
		*headway += peer->link.headway + peer->link.received;
	}
	keel_poller_run_tasks(rdm->engine.poller);
	return busy;
}

/* MPICH closes straight after its last inject, with no barrier. */
static void let_sends_out(struct keel_rdm *rdm)
{
	struct keel_domain *domain = rdm->ep.domain;
	const struct keel_settings *settings = &domain->settings;
	uint64_t start = keel_now(), moved = start, headway, last_headway = 0;

	/* What has arrived decides who is owed a count, or a goodbye. */
	keel_poller_drain(&domain->poller);
	while (!rdm->engine.stranded && bid_farewell(rdm, &headway)) {
		uint64_t now = keel_now();

		if (headway != last_headway)
			moved = now;
		last_headway = headway;
		if (now - moved >= settings->close_timeout ||
		    now - start >= keel_max(settings->close_timeout, settings->peer_timeout)) {
			keel_warn(EP_CTRL,
				  "%s closes with sends that a peer has not taken; "
				  "FI_KEEL_CLOSE_TIMEOUT sets how long it waits",
				  keel_addr_text(&rdm->addr).text);
			return;
		}
		keel_domain_pause(domain);
		/* A closing endpoint has left the domain's list, and is not told. */
		if (domain->nic.failed)
			lose_device(&rdm->ep);
	}
}

static int close_ep(struct fid *fid)
{
	struct keel_rdm *rdm = rdm_of(fid);
	struct keel_domain *domain = rdm->ep.domain;
	struct keel_peer *peer, *next;

	keel_domain_lock_slow(domain);
	keel_ep_mark_closing(&rdm->ep);
	if (rdm->ep.enabled) {
		keel_recv_queue_withdraw(&rdm->engine);
		let_sends_out(rdm);
	}
	rdm->closing = true;
	keel_timer_stop(&rdm->patrol);
	keel_doors_close(rdm);
	keel_list_detach(&rdm->av_observer.node);
	/* In two passes: destroying a QP polls, and what comes may still name any peer. */
	keel_list_for_each(peer, &rdm->peers, node)
		keel_connect_abandon(peer);
	keel_list_for_each_safe(peer, next, &rdm->peers, node)
		keel_peer_destroy(peer);
	keel_engine_destroy(&rdm->engine);
	keel_domain_unlock_slow(domain);

	keel_ep_destroy(&rdm->ep);
	keel_hash_destroy(&rdm->by_name);
	keel_peer_cache_destroy(&rdm->by_addr);
	free(rdm);
	return 0;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return keel_recv_queue_get_option(keel_srx_queue_for(&rdm_of(fid)->engine), level, name,
					  value, len);
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t len)
{
	return keel_recv_queue_set_option(keel_srx_queue_for(&rdm_of(fid)->engine), level, name,
					  value, len);
}

static int bind_address(struct keel_rdm *rdm, const void *addr, size_t len)
{
	int ret = -FI_EOPBADSTATE;

	keel_domain_lock_slow(rdm->ep.domain);
	if (!rdm->ep.enabled)
		ret = keel_ep_bind_address(&rdm->ep, KEEL_SERVICE_RDM, addr, len,
					   &rdm->doors->listener);
	if (!ret)
		rdm->addr = rdm->doors->listener->local;
	keel_domain_unlock_slow(rdm->ep.domain);
	return ret;
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	return addr ? bind_address(rdm_of(fid), addr, len) : -FI_EINVAL;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return keel_addr_export(&rdm_of(fid)->addr, addr, len);
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_ep, keel_ep_bind, keel_ep_control);
static struct fi_ops_ep ep_ops = KEEL_EP_OPS(keel_rdm_cancel, get_option, set_option);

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
	.port_down = keel_doors_leave_dead_ports,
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
	keel_offering_set_flags(&rdm->ep);
	ret = keel_ep_init(&rdm->ep, domain, info, &class, &fid_ops, context);
	if (ret) {
		free(rdm);
		return ret;
	}
	rdm->ep.fid.ops = &ep_ops;
	rdm->ep.fid.cm = &cm_ops;
	rdm->ep.fid.msg = &keel_rdm_msg_ops;
	rdm->ep.fid.tagged = &keel_rdm_tagged_ops;
	rdm->random = keel_random();
	rdm->incarnation = (uint32_t)keel_random() | 1;
	rdm->door_count = 1;
	keel_patrol_init(rdm);
	keel_rails_list(domain);
	rdm->av_observer.changed = keel_peer_note_av_change;
	keel_list_init(&rdm->av_observer.node);
	keel_list_init(&rdm->peers);

	ret = keel_engine_init(&rdm->engine, &rdm->ep, info);
	if (!ret)
		ret = keel_hash_init(&rdm->by_name);
	if (!ret)
		ret = bind_address(rdm, info->src_addr, info->src_addrlen);
	if (ret)
		close_ep(&rdm->ep.fid.fid);
	else
		*fid = &rdm->ep.fid;
	return ret;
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
