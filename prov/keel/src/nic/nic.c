/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/nic.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nic/limits.h"
#include "util/lines.h"
#include "util/log.h"
#include "util/proc.h"

static struct keel_async_sink *find_sink(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return event->element.qp->qp_context;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return event->element.srq->srq_context;
	default:
		return NULL;
	}
}

/* Completions have been lost, and every QP on the queue is in the error state. */
static void lose_queue(struct keel_nic *nic, enum ibv_event_type type)
{
	if (nic->failed)
		return;
	keel_warn(DOMAIN,
		  "%s reports: %s; this domain no longer uses the adapter; see the kernel's log, "
		  "and open a new domain",
		  nic->caps.name, ibv_event_type_str(type));
	nic->lost(nic);
}

static bool changes_paths(enum ibv_event_type type)
{
	return type == IBV_EVENT_LID_CHANGE || type == IBV_EVENT_SM_CHANGE ||
	       type == IBV_EVENT_PKEY_CHANGE || type == IBV_EVENT_CLIENT_REREGISTER;
}

static void handle_adapter_event(struct keel_nic *nic, enum ibv_event_type type)
{
	if (type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR)
		lose_queue(nic, type);
	else if (changes_paths(type))
		keel_path_cache_invalidate(&nic->reactor->paths);
}

/*
 * An event may be for a borrower's queue. Its lock is taken before the event is read, because
 * whoever destroys the queue under that lock waits for the event's acknowledgement.
 */
static void run_async_events(struct keel_watch *watch)
{
	struct keel_nic *nic = keel_container_of(watch, struct keel_nic, async_watch);
	struct ibv_async_event event;

	for (struct keel_nic *other = nic->next_borrower; other; other = other->next_borrower)
		keel_lock_slow(&other->reactor->lock);
	while (!ibv_get_async_event(nic->context, &event)) {
		struct keel_async_sink *sink = find_sink(&event);
		enum ibv_event_type type = event.event_type;

		ibv_ack_async_event(&event);
		if (sink)
			sink->event(sink, type);
		for (struct keel_nic *each = nic; each && !sink; each = each->next_borrower)
			handle_adapter_event(each, type);
	}
	/* The descriptor of a removed device stays readable, and every read fails. */
	if (errno != EAGAIN && errno != EINTR)
		keel_reactor_unwatch(nic->reactor, watch);
	for (struct keel_nic *other = nic->next_borrower; other; other = other->next_borrower)
		keel_unlock_slow(&other->reactor->lock);
}

int keel_context_open(struct ibv_context **context, const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int ret = -FI_ENODEV;

	if (!devices)
		return keel_errno();
	for (struct ibv_device **device = devices; *device; device++) {
		if (!strcmp(ibv_get_device_name(*device), name)) {
			*context = ibv_open_device(*device);
			ret = *context ? 0 : keel_errno();
			break;
		}
	}
	ibv_free_device_list(devices);
	return ret;
}

/* What a borrower has of its own. */
static int open_unshared(struct keel_nic *nic)
{
	nic->port_bytes = keel_calloc_lines((nic->caps.attr.phys_port_cnt + 1) * sizeof(uint64_t));
	if (!nic->port_bytes)
		return -FI_ENOMEM;
	nic->channel = ibv_create_comp_channel(nic->context);
	return !nic->channel || fcntl(nic->channel->fd, F_SETFL, O_NONBLOCK) ? keel_errno() : 0;
}

static int open_resources(struct keel_nic *nic)
{
	int ret = keel_nic_caps_query(&nic->caps, nic->context);

	if (ret)
		return ret;
	nic->pd = ibv_alloc_pd(nic->context);
	ret = nic->pd ? open_unshared(nic) : keel_errno();
	return ret ? ret
		   : keel_reactor_watch(nic->reactor, &nic->async_watch, nic->context->async_fd,
					run_async_events);
}

void keel_nic_init(struct keel_nic *nic, const char *name, struct keel_reactor *reactor,
		   const struct keel_settings *settings)
{
	*nic = (struct keel_nic){ .reactor = reactor, .settings = settings };
	snprintf(nic->caps.name, sizeof(nic->caps.name), "%s", name);
}

static const char *advise_on_opening(int error)
{
	if (*keel_descriptor_advice(error))
		return keel_descriptor_advice(error);
	if (error == -FI_ENOMEM || error == -FI_EAGAIN)
		return "; the adapter may have no context or protection domain left, which "
		       "`rdma resource` shows";
	return "; check `ibv_devinfo`";
}

int keel_nic_open(struct keel_nic *nic)
{
	int ret;

	if (nic->failed || nic->context)
		return nic->failed ? -FI_ENODEV : 0;
	ret = keel_context_open(&nic->context, nic->caps.name);
	if (nic->context)
		ret = open_resources(nic);
	if (!ret)
		return 0;
	if (!nic->refusal_logged)
		keel_warn(DOMAIN, "%s cannot be opened: %s%s", nic->caps.name, fi_strerror(-ret),
			  advise_on_opening(ret));
	nic->refusal_logged = true;
	keel_nic_close(nic);
	return ret;
}

int keel_nic_borrow(struct keel_nic *nic, struct keel_nic *lender)
{
	struct keel_nic *last = lender;
	int ret;

	if (lender->failed)
		return -FI_ENODEV;
	while (last->next_borrower)
		last = last->next_borrower;
	last->next_borrower = nic;
	nic->lender = lender;
	nic->context = lender->context;
	nic->pd = lender->pd;
	nic->caps = lender->caps;
	nic->self_test = lender->self_test;
	ret = open_unshared(nic);
	if (!ret)
		return 0;
	keel_warn(DOMAIN, "%s cannot be opened for a further context: %s%s", nic->caps.name,
		  fi_strerror(-ret), keel_descriptor_advice(ret));
	keel_nic_close(nic);
	return ret;
}

static void give_back(struct keel_nic *nic)
{
	struct keel_nic *before = nic->lender;

	while (before->next_borrower != nic)
		before = before->next_borrower;
	before->next_borrower = nic->next_borrower;
	nic->lender = NULL;
	nic->context = NULL;
	nic->pd = NULL;
}

int keel_nic_open_scratch(struct keel_nic *nic)
{
	void *page;
	int ret;

	if (nic->scratch)
		return 0;
	/* A page of its own, because libibverbs may keep a registered page from a forked child. */
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return keel_errno();
	/* On iWARP the response to a read is a write. */
	do
		nic->scratch = ibv_reg_mr(nic->pd, page, 1,
					  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
						  IBV_ACCESS_REMOTE_WRITE);
	while (!nic->scratch && keel_limits_make_room(nic, KEEL_RESOURCE_MR, 1));
	if (nic->scratch)
		return 0;
	ret = keel_limits_explain(nic, KEEL_RESOURCE_MR, 1, keel_errno());
	munmap(page, 1);
	return ret;
}

static void close_data_path(struct keel_nic_dp *dp)
{
	keel_mlx5_close(&dp->mlx5);
	if (dp->td) {
		ibv_dealloc_pd(dp->pd);
		ibv_dealloc_td(dp->td);
	}
	*dp = (struct keel_nic_dp){ 0 };
}

void keel_nic_close(struct keel_nic *nic)
{
	keel_reactor_unwatch(nic->reactor, &nic->async_watch);
	/* A removed device's CQs cannot be destroyed, and keep the channel busy. */
	if (nic->channel && ibv_destroy_comp_channel(nic->channel))
		close(nic->channel->fd);
	if (nic->scratch) {
		void *page = nic->scratch->addr;

		ibv_dereg_mr(nic->scratch);
		munmap(page, 1);
	}
	close_data_path(&nic->dp);
	if (nic->lender)
		give_back(nic);
	if (nic->pd)
		ibv_dealloc_pd(nic->pd);
	if (nic->context)
		ibv_close_device(nic->context);
	free(nic->port_bytes);
	nic->port_bytes = NULL;
	nic->scratch = NULL;
	nic->channel = NULL;
	nic->pd = NULL;
	nic->context = NULL;
}

int keel_nic_max_message(const struct keel_nic *nic, uint8_t port, size_t *size)
{
	struct ibv_port_attr attr;
	int ret = -abs(ibv_query_port(nic->context, port, &attr));

	if (!ret)
		*size = attr.max_msg_sz;
	return ret;
}
