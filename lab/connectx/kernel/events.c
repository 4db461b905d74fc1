/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel/events.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <unistd.h>

#include "adapter/state.h"

static uint64_t element_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return cx_qp_of(event->element.qp->handle)->user_handle;
	case IBV_EVENT_CQ_ERR:
		return cx_cq_of(event->element.cq->handle)->user_handle;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return cx_srq_of(event->element.srq->handle)->user_handle;
	default:
		return event->element.port_num;
	}
}

static int read_async_event(int fd, void *context, void *data, size_t *len)
{
	struct ib_uverbs_async_event_desc *out = data;
	int error = *len < sizeof(*out) ? EINVAL : cx_file_await(fd);
	struct ibv_async_event event;

	if (error)
		return error;
	if (ibv_get_async_event(context, &event))
		return errno;
	*out = (struct ib_uverbs_async_event_desc){ .element = element_of(&event),
						    .event_type = event.event_type };
	*len = sizeof(*out);
	ibv_ack_async_event(&event);
	return 0;
}

static int read_cq_event(int fd, void *channel, void *data, size_t *len)
{
	struct ib_uverbs_comp_event_desc *out = data;
	int error = *len < sizeof(*out) ? EINVAL : cx_file_await(fd);
	struct ibv_cq *cq;
	void *unused;

	if (error)
		return error;
	if (ibv_get_cq_event(channel, &cq, &unused))
		return errno;
	out->cq_handle = cx_cq_of(cq->handle)->user_handle;
	*len = sizeof(*out);
	ibv_ack_cq_events(cq, 1);
	return 0;
}

static void close_async(int fd, void *context)
{
	close(fd);
}

static void close_channel(int fd, void *channel)
{
	ibv_destroy_comp_channel(channel);
}

const struct cx_file_ops cx_async_ops = { .read = read_async_event, .close = close_async };
const struct cx_file_ops cx_channel_ops = { .read = read_cq_event, .close = close_channel };
