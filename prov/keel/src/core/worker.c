/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/worker.h"

#include <stdlib.h>

#include "core/domain.h"
#include "core/ep.h"
#include "nic/cm_rebind.h"

static void lose_adapter(struct keel_nic *nic)
{
	struct keel_worker *worker = keel_container_of(nic->reactor, struct keel_worker, reactor);
	struct keel_ep *ep;

	keel_poller_drain(&worker->poller);
	keel_nic_mark_failed(nic);
	keel_list_for_each(ep, &worker->endpoints, node) {
		if (nic == &worker->nic || ep->class->uses_spares)
			ep->class->lose_device(ep);
	}
}

static void lose_port(struct keel_worker *worker)
{
	struct keel_ep *ep;

	keel_list_for_each(ep, &worker->endpoints, node) {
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
	struct keel_worker *worker = observer_of(observer)->worker;
	struct keel_reg_ctx *reg_ctx;
	struct keel_ep *ep;

	if (observer_of(observer)->nic == worker->domain->mw_bind.nic)
		keel_mw_bind_release_qp(&worker->domain->mw_bind);
	keel_worker_lock_slow(worker);
	reg_ctx = keel_rails_find_adapter(worker, observer_of(observer)->nic->caps.name);
	if (reg_ctx)
		keel_copier_release_qps(&reg_ctx->copier);
	keel_cm_rebind_all(&worker->reactor);
	keel_list_for_each(ep, &worker->endpoints, node) {
		if (ep->class->gids_moved)
			ep->class->gids_moved(ep);
	}
	keel_poller_run_tasks(&worker->poller);
	keel_worker_unlock_slow(worker);
}

/* What refers to the old LID is replaced, as is what refers to an old GID. */
static void handle_lid_change(struct keel_observer *observer)
{
	keel_worker_lock_slow(observer_of(observer)->worker);
	observer_of(observer)->nic->lid_changes++;
	keel_worker_unlock_slow(observer_of(observer)->worker);
	handle_gids_moved(observer);
}

static void handle_change(struct keel_observer *observer, const struct keel_change *change)
{
	struct keel_worker *worker = observer_of(observer)->worker;
	struct keel_nic *nic = observer_of(observer)->nic;
	bool gone =
		change->event == FI_KEEL_DEVICE_FAILED || change->event == FI_KEEL_DEVICE_REMOVED;

	if (change->event == FI_KEEL_LID_CHANGE)
		handle_lid_change(observer);
	if (!gone && change->event != FI_KEEL_PORT_DOWN)
		return;
	keel_worker_lock_slow(worker);
	if (!gone)
		lose_port(worker);
	else if (!nic->failed)
		lose_adapter(nic);
	keel_worker_unlock_slow(worker);
}

/* A further worker borrows the default one's verbs context, so that all keys hold on it too. */
static int open_nic(struct keel_worker *worker)
{
	struct keel_worker *first = &worker->domain->worker;
	int ret;

	keel_worker_lock_slow(first);
	ret = worker == first ? keel_nic_open(&worker->nic)
			      : keel_nic_borrow(&worker->nic, &first->nic);
	keel_worker_unlock_slow(first);
	return ret;
}

static void close_nic(struct keel_worker *worker)
{
	struct keel_worker *first = &worker->domain->worker;

	keel_worker_lock_slow(first);
	keel_nic_close(&worker->nic);
	keel_worker_unlock_slow(first);
}

static int open_adapter(struct keel_worker *worker, const char *device)
{
	struct keel_domain *domain = worker->domain;
	int ret = keel_reactor_open(&worker->reactor, domain->is_serialised);

	if (ret)
		return ret;
	keel_nic_init(&worker->nic, device, &worker->reactor, &domain->settings);
	worker->nic.lost = lose_adapter;
	ret = open_nic(worker);
	if (ret)
		goto close_reactor;
	ret = keel_poller_open(&worker->poller, &worker->nic);
	if (ret)
		goto close_nic;
	keel_admission_init(&worker->admission, &worker->poller);
	ret = keel_auto_progress_start(&worker->auto_progress, &worker->poller,
				       worker->manual_progress);
	if (!ret)
		return 0;

	keel_poller_close(&worker->poller);
close_nic:
	close_nic(worker);
close_reactor:
	keel_reactor_close(&worker->reactor);
	return ret;
}

static void close_worker(struct keel_worker *worker)
{
	keel_monitor_forget(&worker->observer.base);
	keel_cm_id_close_rest(&worker->reactor);
	if (!worker->index)
		keel_mw_bind_destroy(&worker->domain->mw_bind);
	keel_hash_destroy(&worker->triggers.by_handle);
	keel_hash_destroy(&worker->grants);
	keel_hash_destroy(&worker->regions.by_desc);
	keel_ranges_destroy(&worker->regions.by_addr);
	keel_auto_progress_stop(&worker->auto_progress);
	keel_rails_stop(&worker->rails);
	keel_reg_ctx_close(&worker->reg_ctx);
	keel_poller_close(&worker->poller);
	keel_rails_destroy(&worker->rails);
	close_nic(worker);
	keel_reactor_close(&worker->reactor);
}

static int open_worker(struct keel_worker *worker, struct keel_domain *domain, unsigned int index,
		       const char *device)
{
	int ret;

	worker->domain = domain;
	worker->index = index;
	worker->manual_progress = !domain->automatic_progress;
	keel_list_init(&worker->endpoints);
	keel_list_init(&worker->triggers.waiting);
	keel_list_init(&worker->triggers.due);
	keel_task_init(&worker->triggers.start, NULL);
	keel_list_init(&worker->deferred.items);
	keel_task_init(&worker->deferred.task, NULL);
	ret = open_adapter(worker, device);
	if (ret)
		return ret;

	if (!index)
		keel_mw_bind_init(&domain->mw_bind, &worker->nic, &domain->addr);
	pthread_mutex_init(&worker->rails.lock, NULL);
	keel_reg_ctx_open(&worker->reg_ctx, &worker->nic, &worker->regions.by_desc,
			  &domain->settings, domain->has_hmem);
	worker->observer = (struct keel_adapter_observer){ { worker->nic.caps.name, handle_change,
							     .gids_moved = handle_gids_moved },
							   worker,
							   &worker->nic };
	ret = keel_hash_init(&worker->regions.by_desc) || keel_hash_init(&worker->grants) ||
			      keel_hash_init(&worker->triggers.by_handle)
		      ? -FI_ENOMEM
		      : keel_monitor_observe(&worker->observer.base);
	if (ret)
		close_worker(worker);
	return ret;
}

int keel_workers_open(struct keel_domain *domain, const char *device)
{
	return open_worker(&domain->worker, domain, 0, device);
}

void keel_workers_close(struct keel_domain *domain)
{
	struct keel_worker *worker;

	while ((worker = domain->worker.next)) {
		domain->worker.next = worker->next;
		close_worker(worker);
		free(worker);
	}
	close_worker(&domain->worker);
}

/* Appends a worker that is open, with the regions that the others have. */
static int append(struct keel_worker *last, struct keel_worker *worker)
{
	struct keel_worker *first = &worker->domain->worker;
	int ret;

	keel_worker_lock_slow(first);
	ret = keel_region_copy_all(&worker->regions.by_desc, &first->regions.by_desc);
	if (!ret)
		last->next = worker;
	keel_worker_unlock_slow(first);
	return ret;
}

static int find_or_add(struct keel_domain *domain, unsigned int index, struct keel_worker **found)
{
	struct keel_worker *last = &domain->worker, *worker;
	int ret;

	while (last->index != index && last->next)
		last = last->next;
	*found = last;
	if (last->index == index)
		return 0;

	worker = keel_calloc_lines(sizeof(*worker));
	if (!worker)
		return -FI_ENOMEM;
	ret = open_worker(worker, domain, index, domain->worker.nic.caps.name);
	if (ret)
		goto free_worker;
	ret = append(last, worker);
	*found = worker;
	if (!ret)
		return 0;

	close_worker(worker);
free_worker:
	free(worker);
	return ret;
}

int keel_workers_get(struct keel_domain *domain, unsigned int index, struct keel_worker **worker)
{
	int ret;

	pthread_mutex_lock(&domain->workers_lock);
	ret = find_or_add(domain, index, worker);
	pthread_mutex_unlock(&domain->workers_lock);
	return ret;
}
