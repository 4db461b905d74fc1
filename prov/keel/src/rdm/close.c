/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/close.h"

#include <stdlib.h>

#include "core/linger.h"
#include "core/trigger.h"
#include "proto/closing.h"
#include "proto/recv.h"
#include "proto/rma_event.h"
#include "rdm/listener.h"
#include "rdm/peer_table.h"
#include "rdm/sweep.h"
#include "transport/shm/cma.h"

void keel_rdm_lose_device(struct keel_ep *ep)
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

/* No CLOSE is sent: to its peers a process that exits without closing has failed. */
static bool is_done_at_exit(struct keel_peer *peer)
{
	return keel_peer_is_self(peer) || !keel_closing_owes_copies(&peer->remote);
}

static bool waits_for_peers(struct keel_rdm *rdm, bool (*is_done)(struct keel_peer *peer),
			    uint64_t *progress)
{
	struct keel_worker *worker = rdm->ep.worker;
	struct keel_peer *peer;
	bool busy = false;

	/* A closing endpoint has left the domain's list, and is not told. */
	if (worker->nic.failed)
		keel_rdm_lose_device(&rdm->ep);
	/* Finding a path dead takes some seconds, and the next path may work. */
	*progress = rdm->totals.suspended;
	keel_list_for_each(peer, &rdm->peers.list, node) {
		*progress += keel_closing_progress(&peer->remote);
		busy |= !is_done(peer) &&
			!keel_closing_gives_up(&peer->remote,
					       worker->domain->settings.peer_timeout);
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
	keel_trigger_drop(ep, KEEL_TX_EVENTS | FI_RECV, false);
	keel_closing_begin(&keel_rdm_of(ep)->engine);
}

static void linger_at_exit(struct keel_ep *ep)
{
	keel_linger(ep, ep->domain->settings.peer_timeout, has_sends_at_exit);
	report_loss(keel_rdm_of(ep), keel_closing_owes_copies);
}

void keel_rdm_add_exit_hook(struct keel_rdm *rdm)
{
	keel_exit_add(&rdm->exit_hook, &rdm->ep, stop_receiving, linger_at_exit);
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
		keel_worker_pause(rdm->ep.worker, keel_now() - start);
}

void keel_rdm_stop_receiving(struct keel_rdm *rdm)
{
	keel_worker_lock_slow(rdm->ep.worker);
	stop_receiving(&rdm->ep);
	keel_worker_unlock_slow(rdm->ep.worker);
}

static int linger_at_close(struct keel_rdm *rdm)
{
	int ret = 0;

	keel_worker_lock_slow(rdm->ep.worker);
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
	keel_rma_event_flush_early_data(&rdm->engine);
	keel_engine_destroy(&rdm->engine);
	keel_trigger_drop(&rdm->ep, KEEL_TX_EVENTS | FI_RECV, true);
	keel_worker_unlock_slow(rdm->ep.worker);
	return ret;
}

int keel_rdm_close(struct fid *fid)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of_fid(fid));
	int ret;

	if (atomic_load(&rdm->ep.sharers))
		return -FI_EBUSY;
	keel_exit_remove(&rdm->exit_hook);
	ret = linger_at_close(rdm);
	/* Until now a peer may have had to reconnect. Its requests find no listener any more. */
	if (rdm->context)
		keel_rdm_group_set(rdm->group, rdm->context, NULL);
	keel_ep_destroy(&rdm->ep);
	free(rdm);
	return ret;
}

static bool has_no_sends(struct keel_peer *peer)
{
	if (keel_closing_owes_peer(&peer->remote) && peer->cm.parked)
		keel_cm_want_connection(peer);
	return !keel_closing_owes_peer(&peer->remote);
}

static bool has_no_receives(struct keel_peer *peer)
{
	return !peer->remote.ops.receives;
}

static bool is_sending(struct keel_ep *ep, uint64_t *progress)
{
	return waits_for_peers(keel_rdm_of(ep), has_no_sends, progress);
}

static bool is_receiving(struct keel_ep *ep, uint64_t *progress)
{
	return waits_for_peers(keel_rdm_of(ep), has_no_receives, progress);
}

static bool are_all_done(struct keel_rdm *rdm, bool (*is_done)(struct keel_peer *peer))
{
	struct keel_peer *peer;

	keel_list_for_each(peer, &rdm->peers.list, node) {
		if (!is_done(peer))
			return false;
	}
	return true;
}

/* Only the end of its session takes an operation's buffer back from the adapter. */
static void finish_direction(struct keel_rdm *rdm, keel_linger_fn *is_busy,
			     bool (*is_done)(struct keel_peer *peer))
{
	struct keel_peer *peer;

	keel_linger(&rdm->ep, UINT64_MAX, is_busy);
	keel_list_for_each(peer, &rdm->peers.list, node) {
		peer->remote.closing = (struct keel_closing){ 0 };
		if (!is_done(peer))
			keel_cm_give_up(peer, KEEL_CAUSE_NOT_TAKEN);
	}
	for (uint64_t start = keel_now(); !are_all_done(rdm, is_done);) {
		keel_rdm_run_tasks(rdm);
		keel_worker_pause(rdm->ep.worker, keel_now() - start);
	}
}

int keel_rdm_close_tx(struct keel_rdm *rdm)
{
	struct keel_ep *ep = &rdm->ep;
	int ret;

	keel_worker_lock_slow(ep->worker);
	keel_trigger_drop(ep, KEEL_TX_EVENTS, false);
	keel_deferred_forget_kind(ep, FI_READ);
	keel_ep_unbind_sinks(ep, KEEL_TX_EVENTS);
	ep->tx_is_closing = true;
	if (ep->enabled) {
		keel_engine_unpark(&rdm->engine);
		finish_direction(rdm, is_sending, has_no_sends);
	}
	keel_deferred_forget_kind(ep, FI_READ);
	keel_trigger_drop(ep, KEEL_TX_EVENTS, true);
	ep->tx_is_closing = false;
	ret = keel_linger_result(&rdm->addr, ep->loss);
	ep->loss = 0;
	ep->lost_inject = 0;
	keel_worker_unlock_slow(ep->worker);
	return ret;
}

void keel_rdm_close_rx(struct keel_rdm *rdm)
{
	struct keel_ep *ep = &rdm->ep;

	keel_worker_lock_slow(ep->worker);
	keel_trigger_drop(ep, FI_RECV, false);
	keel_deferred_forget_kind(ep, FI_RECV);
	keel_ep_unbind_sinks(ep, KEEL_RX_EVENTS);
	ep->rx_is_closing = true;
	if (ep->enabled) {
		keel_engine_unpark(&rdm->engine);
		keel_recv_cancel_all(&rdm->engine);
		finish_direction(rdm, is_receiving, has_no_receives);
		await_lent_buffers(rdm);
	}
	keel_deferred_forget_kind(ep, FI_RECV);
	keel_trigger_drop(ep, FI_RECV, true);
	ep->rx_is_closing = false;
	keel_worker_unlock_slow(ep->worker);
}
