/* SPDX-License-Identifier: BSD-2-Clause */
/* Event channels, and what the library does with an event before the application sees it. */
#include <errno.h>
#include <stdlib.h>

#include "core/channel.h"
#include "core/cm.h"
#include "rdmacm/handles.h"
#include "verbs/handles.h"

struct cm_event {
	struct rdma_cm_event public;
	struct cm_id *counted; /* whose destruction waits for it */
	struct sim_event taken;
};

struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct cm_channel *handle;
	struct sim_channel *channel;
	int error;

	if (!sim_world_attach()) {
		errno = ENODEV;
		return NULL;
	}
	handle = malloc(sizeof(*handle));
	error = sim_begin_call(NULL);
	channel = error || !handle ? NULL : sim_channel_create(NULL);
	if (!channel) {
		free(handle);
		sim_end_call(error ? error : errno);
		return NULL;
	}
	*handle = (struct cm_channel){ { channel->fd }, channel->object.ref };
	sim_unlock();
	return &handle->public;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	sim_lock();
	sim_channel_close(sim_get(SIM_CHANNEL, cm_channel_of(channel)));
	sim_unlock();
	free(channel);
}

static void copy_conn_param(struct cm_event *event, const struct sim_id *id)
{
	const struct sim_conn_param *params = &event->taken.params;
	const void *data = params->data_len ? params->data : NULL;

	/* Only the answer says where to send. The listener learns nothing of the asker's QP. */
	if (id->space == RDMA_PS_UDP && event->public.event != RDMA_CM_EVENT_ESTABLISHED)
		event->public.param.ud =
			(struct rdma_ud_param){ .private_data = data,
						.private_data_len = params->data_len };
	else if (id->space == RDMA_PS_UDP)
		event->public.param.ud =
			(struct rdma_ud_param){ data, params->data_len, sim_cm_path(id),
						params->qp_num, RDMA_UDP_QKEY };
	else
		event->public.param.conn =
			(struct rdma_conn_param){ .private_data = data,
						  .private_data_len = params->data_len,
						  .responder_resources =
							  params->responder_resources,
						  .initiator_depth = params->initiator_depth,
						  .retry_count = params->retry_count,
						  .rnr_retry_count = params->rnr_retry_count,
						  .qp_num = params->qp_num };
}

/* With the lock. False if there is no memory for a request's id, which is then refused. */
static bool open_event(struct cm_event *event)
{
	struct sim_id *about = sim_get(SIM_ID, event->taken.about);
	struct sim_id *request = sim_get(SIM_ID, event->taken.request);
	struct cm_id *handle = about->object.user;

	event->counted = handle;
	event->public =
		(struct rdma_cm_event){ .event = event->taken.type, .status = event->taken.status };
	if (request) {
		event->public.listen_id = &handle->public;
		handle = cm_wrap(handle->public.channel, handle->public.context, handle->public.ps);
		if (!handle) {
			sim_cm_destroy(request);
			return false;
		}
		handle->id = request;
		request->object.user = handle;
	}
	event->public.id = &handle->public;
	event->counted->events_read++;
	copy_conn_param(event, handle->id);
	return true;
}

static void finish_connecting(struct rdma_cm_event *event)
{
	struct cm_id *id = cm_id_of(event->id);
	int error = cm_start_qp(id, NULL);

	if (!error) {
		sim_lock();
		error = sim_end_call(sim_cm_establish(id->id));
	}
	event->event = error ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
	event->status = -error;
}

/* False if the event is not to be delivered after all. */
static bool act_on(struct rdma_cm_event *event)
{
	struct cm_id *id = cm_id_of(event->id);

	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		if (!cm_refresh(id))
			break;
		rdma_destroy_id(event->id);
		return false;
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		event->status = -cm_refresh(id);
		if (event->status)
			event->event = RDMA_CM_EVENT_ADDR_ERROR;
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		if (event->id->qp)
			finish_connecting(event);
		break;
	case RDMA_CM_EVENT_REJECTED:
		cm_stop_qp(id);
		break;
	default:
		break;
	}
	return true;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	for (;;) {
		struct cm_event *next = malloc(sizeof(*next));
		int error;

		if (!next)
			return -1;
		sim_lock();
		error = sim_channel_wait(cm_channel_of(channel), &next->taken);
		if (!error && !open_event(next))
			error = ENOMEM;
		sim_unlock();
		if (error) {
			free(next);
			return cm_result(error);
		}
		if (act_on(&next->public)) {
			*event = &next->public;
			return 0;
		}
		rdma_ack_cm_event(&next->public);
	}
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	struct cm_id *id = ((struct cm_event *)event)->counted;

	sim_acknowledge(&id->mutex, &id->acknowledged, &id->events_acknowledged, 1);
	free(event);
	return 0;
}

const char *rdma_event_str(enum rdma_cm_event_type event)
{
#define NAMED(name) [RDMA_CM_EVENT_##name] = "RDMA_CM_EVENT_" #name
	static const char *const names[] = {
		NAMED(ADDR_RESOLVED), NAMED(ADDR_ERROR),      NAMED(ROUTE_RESOLVED),
		NAMED(ROUTE_ERROR),   NAMED(CONNECT_REQUEST), NAMED(CONNECT_RESPONSE),
		NAMED(CONNECT_ERROR), NAMED(UNREACHABLE),     NAMED(REJECTED),
		NAMED(ESTABLISHED),   NAMED(DISCONNECTED),    NAMED(DEVICE_REMOVAL),
	};
#undef NAMED

	return (size_t)event < SIM_COUNT_OF(names) ? names[event] : "unknown";
}
