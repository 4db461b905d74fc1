/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues and their channels. */
#include <errno.h>
#include <stdlib.h>

#include "core/channel.h"
#include "core/queues.h"
#include "core/transport.h"
#include "verbs/handles.h"
#include "verbs/pinning.h"

enum {
	CQE_SIZE = 64
};

static sim_ref channel_of(struct ibv_comp_channel *channel)
{
	return channel ? ((struct sim_channel_handle *)channel)->channel : 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct sim_channel_handle *handle = malloc(sizeof(*handle));
	int error = sim_begin_on(context);
	struct sim_channel *channel =
		error || !handle ? NULL : sim_channel_create(&sim_context_of(context)->object);

	if (!channel) {
		free(handle);
		sim_end_call(error ? error : errno);
		return NULL;
	}
	channel->object.user = handle;
	*handle = (struct sim_channel_handle){ { context, channel->fd, 0 }, channel->object.ref };
	sim_unlock();
	return &handle->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	sim_lock();
	if (channel->refcnt)
		return sim_end_call(EBUSY);
	sim_channel_close(sim_get(SIM_CHANNEL, channel_of(channel)));
	free(channel);
	return sim_end_call(0);
}

static int set_size(struct sim_cq *cq, int size)
{
	if (size < 1 || (uint32_t)size > sim_profile_of(&cq->object)->max_cqe ||
	    (uint32_t)size < cq->tail - cq->head)
		return EINVAL;
	if (!sim_cq_resize(cq, size))
		return ENOMEM;
	((struct ibv_cq *)cq->object.user)->cqe = size;
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	int error = sim_begin_on(context);
	struct sim_cq *cq =
		error ? NULL
		      : sim_create_with_handle(SIM_CQ, context, sizeof(struct sim_cq_handle));

	if (cq) {
		*(struct ibv_cq *)cq->object.user =
			(struct ibv_cq){ .context = context,
					 .channel = channel,
					 .cq_context = cq_context,
					 .handle = cq->object.ref,
					 .mutex = PTHREAD_MUTEX_INITIALIZER,
					 .cond = PTHREAD_COND_INITIALIZER };
		cq->channel = channel_of(channel);
		cq->vector = comp_vector;
		error = comp_vector < 0 || comp_vector >= context->num_comp_vectors
				? EINVAL
				: set_size(cq, cqe);
		if (!error)
			error = sim_pin_queue(&cq->object, sim_ring_bytes(cqe + 1, CQE_SIZE));
		if (!error && channel)
			channel->refcnt++;
	}
	return sim_end_create(SIM_CQ, cq, error);
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	int error = sim_begin_on(cq->context);

	return sim_end_call(error ? error : set_size(sim_object_of(SIM_CQ, cq), cqe));
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct sim_cq_handle *handle = (struct sim_cq_handle *)cq;
	const struct sim_qp *qp;
	struct sim_event unread;

	if (sim_begin_destroy(cq->context))
		return sim_end_call(EIO);
	sim_for_each(SIM_QP, qp) {
		if (qp->send_cq == cq->handle || qp->recv_cq == cq->handle)
			return sim_end_call(EBUSY);
	}
	while (sim_channel_take(channel_of(cq->channel), SIM_CQ, cq->handle, &unread))
		;
	sim_destroy(SIM_CQ, sim_object_of(SIM_CQ, cq));
	if (cq->channel)
		cq->channel->refcnt--;
	sim_unlock();
	sim_await_acknowledgement(&cq->mutex, &cq->cond, &cq->comp_events_completed,
				  handle->completion_events);
	sim_await_acknowledgement(&cq->mutex, &cq->cond, &cq->async_events_completed,
				  handle->async_events);
	free(handle);
	return 0;
}

int sim_poll_cq(struct ibv_cq *verbs, int room, struct ibv_wc *wc)
{
	struct sim_cq *cq = sim_object_of(SIM_CQ, verbs);
	int polled = 0;

	if (cq->head == cq->tail && !sim_world->work_is_due)
		return 0;
	sim_lock();
	sim_transport_run();
	while (polled < room && sim_cq_take(cq, &wc[polled]))
		polled++;
	sim_unlock();
	return polled;
}

int sim_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct sim_cq *cq = sim_object_of(SIM_CQ, verbs);
	int error = sim_begin_on(verbs->context);

	if (!error) {
		cq->solicited_only = solicited_only && (!cq->armed || cq->solicited_only);
		cq->armed = true;
	}
	return sim_end_call(error);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct sim_cq_handle *handle;
	struct sim_event event;
	int error;

	sim_lock();
	/* The caller is about to sleep, and its own work may be what it waits for. */
	sim_transport_run();
	error = sim_channel_wait(channel_of(channel), &event);
	if (error) {
		sim_end_call(error);
		return -1;
	}
	handle = ((struct sim_object *)sim_get(SIM_CQ, event.about))->user;
	handle->completion_events++;
	*cq = &handle->verbs;
	*cq_context = handle->verbs.cq_context;
	return sim_end_call(0);
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	sim_acknowledge(&cq->mutex, &cq->cond, &cq->comp_events_completed, nevents);
}
