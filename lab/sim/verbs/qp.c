/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, querying and destroying QPs and SRQs. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/late_writes.h"
#include "core/queues.h"
#include "verbs/handles.h"
#include "verbs/pinning.h"

static uint32_t inline_limit(const struct sim_profile *profile, enum ibv_qp_type type)
{
	return type != IBV_QPT_RC && profile->max_inline_ud ? profile->max_inline_ud
							    : profile->max_inline;
}

/* mlx4: each 64 bytes of a work request lose 4 to a header, and the first lose more. */
static uint32_t fill_power_of_two(uint32_t asked, uint32_t limit)
{
	uint32_t grant = limit;

	for (uint32_t lost = 480; lost >= 60 && grant > lost && grant - lost >= asked; lost /= 2)
		grant -= lost;
	return grant;
}

static uint32_t grant_inline(const struct sim_profile *profile, const struct ibv_qp_init_attr *attr)
{
	uint32_t limit = inline_limit(profile, attr->qp_type), asked = attr->cap.max_inline_data;
	uint32_t bytes = asked + 4, by_segments = attr->cap.max_send_sge * sizeof(struct ibv_sge);

	switch (profile->inline_grant) {
	case SIM_GRANT_LIMIT:
		return limit;
	case SIM_GRANT_MULTIPLE:
		asked = ((bytes > by_segments ? bytes : by_segments) + 63) / 64 * 64 - 4;
		break;
	case SIM_GRANT_POWER_OF_TWO:
		return fill_power_of_two(asked, limit);
	default:
		break;
	}
	return asked < limit ? asked : limit;
}

/* The first library on the stack that is not the simulator, and not the program's own wrapper. */
static const char *find_caller(void)
{
	void *frames[8];
	int count = backtrace(frames, SIM_COUNT_OF(frames));
	const char *found = NULL;

	for (int i = 0; i < count; i++) {
		const char *name;
		Dl_info place;

		if (!dladdr(frames[i], &place) || !place.dli_fname)
			continue;
		name = strrchr(place.dli_fname, '/') ? strrchr(place.dli_fname, '/') + 1
						     : place.dli_fname;
		if (strstr(name, "libibverbs") || strstr(name, "librdmacm") ||
		    strstr(name, "san.so") || strstr(name, "libc.so"))
			continue;
		if (strstr(name, ".so"))
			return name;
		if (!found)
			found = name;
	}
	return found ? found : "the program";
}

static int refuse(const struct sim_object *context, const char *what, uint32_t value, int error)
{
	sim_world->counts.refused_qps++;
	sim_log("sim%u: create_qp refused: %s %#x, asked by %s", context->device, what, value,
		find_caller());
	return error;
}

static bool has_type(const struct sim_profile *profile, enum ibv_qp_type type)
{
	return type == IBV_QPT_RC || (type == IBV_QPT_UD && !profile->no_ud) ||
	       (type == IBV_QPT_RAW_PACKET && profile->raw_packets);
}

static int check_request(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	const struct sim_object *context = &sim_context_of(pd->context)->object;
	const struct sim_profile *profile = sim_profile_of(context);
	const struct ibv_qp_cap *cap = &attr->cap;

	if (attr->qp_type == IBV_QPT_RAW_PACKET && !sim_is_capable(CAP_NET_RAW))
		return refuse(context, "no CAP_NET_RAW for type", attr->qp_type, EPERM);
	if (!has_type(profile, attr->qp_type))
		return refuse(context, "type", attr->qp_type, EOPNOTSUPP);
	if (!attr->send_cq || !attr->recv_cq || attr->send_cq->context != pd->context ||
	    attr->recv_cq->context != pd->context ||
	    (attr->srq && attr->srq->context != pd->context))
		return refuse(context, "queues of another context for type", attr->qp_type, EINVAL);
	if (cap->max_send_wr > profile->max_qp_wr)
		return refuse(context, "send depth", cap->max_send_wr, EINVAL);
	if (!attr->srq && cap->max_recv_wr > profile->max_qp_wr)
		return refuse(context, "receive depth", cap->max_recv_wr, EINVAL);
	if (cap->max_send_sge > profile->max_sge)
		return refuse(context, "send segments", cap->max_send_sge, EINVAL);
	if (!attr->srq && cap->max_recv_sge > profile->max_sge)
		return refuse(context, "receive segments", cap->max_recv_sge, EINVAL);
	if (cap->max_inline_data > inline_limit(profile, attr->qp_type) &&
	    profile->inline_grant != SIM_GRANT_LOWERED)
		return refuse(context, "inline size", cap->max_inline_data,
			      (int)profile->inline_errno);
	if (profile->max_sq_bytes && sim_send_queue_bytes(cap) > profile->max_sq_bytes)
		return refuse(context, "size of a queue of depth", cap->max_send_wr, EINVAL);
	return sim_device_of(context)->qp_count < profile->max_qp ? 0 : ENOMEM;
}

static bool init_recv_queue(struct sim_queue *queue, uint32_t depth, uint32_t max_sge)
{
	return sim_queue_init(queue, depth, max_sge,
			      sizeof(struct sim_recv) + max_sge * sizeof(struct ibv_sge));
}

static int init_qp(struct sim_qp *qp, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	const struct sim_profile *profile = sim_profile_of(&qp->object);
	struct ibv_qp_cap cap = attr->cap;
	size_t room = cap.max_send_sge * sizeof(struct ibv_sge);

	cap.max_inline_data = grant_inline(profile, attr);
	if (room < cap.max_inline_data)
		room = cap.max_inline_data;
	if (attr->srq)
		cap.max_recv_wr = cap.max_recv_sge = 0;
	if (!sim_queue_init(&qp->sends, cap.max_send_wr, cap.max_send_sge,
			    sizeof(struct sim_send) + room) ||
	    !init_recv_queue(&qp->recvs, cap.max_recv_wr, cap.max_recv_sge))
		return ENOMEM;
	if (profile->late_reads &&
	    !sim_queue_init(&qp->reads, profile->max_reads, cap.max_send_sge, qp->sends.stride))
		return ENOMEM;
	qp->type = attr->qp_type;
	qp->pd = pd->handle;
	qp->send_cq = attr->send_cq->handle;
	qp->recv_cq = attr->recv_cq->handle;
	qp->srq = attr->srq ? attr->srq->handle : 0;
	qp->signal_all = attr->sq_sig_all;
	qp->attr.cap = attr->cap = cap;
	*(struct ibv_qp *)qp->object.user = (struct ibv_qp){ .context = pd->context,
							     .qp_context = attr->qp_context,
							     .pd = pd,
							     .send_cq = attr->send_cq,
							     .recv_cq = attr->recv_cq,
							     .srq = attr->srq,
							     .handle = qp->object.ref,
							     .qp_num = qp->object.ref,
							     .qp_type = attr->qp_type,
							     .mutex = PTHREAD_MUTEX_INITIALIZER,
							     .cond = PTHREAD_COND_INITIALIZER };
	return 0;
}

static int pin_qp(struct sim_qp *qp, const struct ibv_qp_init_attr *attr)
{
	size_t receives = attr->srq ? 0 : attr->cap.max_recv_wr;

	return sim_pin_queue(
		&qp->object,
		sim_send_queue_bytes(&attr->cap) +
			sim_ring_bytes(receives, attr->cap.max_recv_sge * sizeof(struct ibv_sge)));
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	uint32_t delay = sim_profile_of(&sim_context_of(pd->context)->object)->qp_delay;
	struct sim_qp *qp = NULL;
	int error;

	if (delay)
		usleep(delay * 1000);
	error = sim_begin_on(pd->context);
	if (!error)
		error = check_request(pd, qp_init_attr);
	if (!error)
		qp = sim_create_with_handle(SIM_QP, pd->context, sizeof(struct sim_qp_handle));
	if (qp) {
		sim_device_of(&qp->object)->qp_count++;
		error = pin_qp(qp, qp_init_attr);
	}
	if (qp && !error)
		error = init_qp(qp, pd, qp_init_attr);
	return sim_end_create(SIM_QP, qp, error);
}

/* As in libmlx5: the device's options until the QP is connected, and then those that it got. */
int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	const struct sim_qp *object = sim_object_of(SIM_QP, qp);
	const struct sim_profile *profile = sim_profile_of(&object->object);

	*ece = (struct ibv_ece){ profile->vendor_id,
				 qp->state >= IBV_QPS_RTR ? object->ece : profile->ece, 0 };
	return profile->ece ? 0 : EOPNOTSUPP;
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	struct sim_qp *object = sim_object_of(SIM_QP, qp);
	const struct sim_profile *profile = sim_profile_of(&object->object);

	if (!profile->ece)
		return EOPNOTSUPP;
	if (ece->comp_mask || ece->vendor_id != profile->vendor_id)
		return EINVAL;
	if (qp->state < IBV_QPS_RTR)
		object->ece = ece->options & profile->ece;
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	const struct sim_qp *object = sim_object_of(SIM_QP, qp);
	const struct sim_profile *profile = sim_profile_of(&object->object);
	int error = sim_begin_on(qp->context);

	if (error)
		return sim_end_call(error);
	*attr = object->attr;
	attr->cur_qp_state = qp->state = attr->qp_state;
	if (profile->link == SIM_IWARP)
		attr->rq_psn = attr->sq_psn = 0;
	else if (profile->stale_psn)
		attr->rq_psn = object->first_rq_psn;
	if (profile->query_shows_limit)
		attr->cap.max_inline_data = inline_limit(profile, qp->qp_type);
	*init_attr =
		(struct ibv_qp_init_attr){ qp->qp_context, qp->send_cq, qp->recv_cq,	   qp->srq,
					   attr->cap,	   qp->qp_type, object->signal_all };
	return sim_end_call(0);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	const struct sim_flow *flow;

	if (sim_begin_destroy(qp->context))
		return sim_end_call(EIO);
	sim_for_each(SIM_FLOW, flow) {
		if (flow->qp == qp->handle)
			return sim_end_call(EBUSY);
	}
	sim_writes_push(sim_object_of(SIM_QP, qp));
	sim_destroy(SIM_QP, sim_object_of(SIM_QP, qp));
	sim_unlock();
	sim_await_acknowledgement(&qp->mutex, &qp->cond, &qp->events_completed,
				  ((struct sim_qp_handle *)qp)->async_events);
	free(qp);
	return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	const struct sim_profile *profile = sim_profile_of(&sim_context_of(pd->context)->object);
	const struct ibv_srq_attr *attr = &srq_init_attr->attr;
	int error = sim_begin_on(pd->context);
	struct sim_srq *srq = NULL;

	if (!error && profile->no_srq)
		error = EOPNOTSUPP;
	if (!error && (!attr->max_wr || attr->max_wr > profile->max_qp_wr ||
		       attr->max_sge > profile->max_sge))
		error = EINVAL;
	if (!error)
		srq = sim_create_with_handle(SIM_SRQ, pd->context, sizeof(struct sim_srq_handle));
	if (srq) {
		srq->pd = pd->handle;
		*(struct ibv_srq *)srq->object.user =
			(struct ibv_srq){ .context = pd->context,
					  .srq_context = srq_init_attr->srq_context,
					  .pd = pd,
					  .handle = srq->object.ref,
					  .mutex = PTHREAD_MUTEX_INITIALIZER,
					  .cond = PTHREAD_COND_INITIALIZER };
		error = init_recv_queue(&srq->queue, attr->max_wr, attr->max_sge) ? 0 : ENOMEM;
	}
	if (srq && !error)
		error = sim_pin_queue(&srq->object,
				      sim_ring_bytes(attr->max_wr + 1,
						     (attr->max_sge + 1) * sizeof(struct ibv_sge)));
	return sim_end_create(SIM_SRQ, srq, error);
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	struct sim_srq *object = sim_object_of(SIM_SRQ, srq);
	int error = sim_begin_on(srq->context);

	if (!error && (srq_attr_mask != IBV_SRQ_LIMIT || srq_attr->srq_limit > object->queue.depth))
		error = EINVAL;
	if (!error)
		object->limit = srq_attr->srq_limit;
	return sim_end_call(error);
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	const struct sim_srq *object = sim_object_of(SIM_SRQ, srq);
	int error = sim_begin_on(srq->context);

	*srq_attr =
		(struct ibv_srq_attr){ object->queue.depth, object->queue.max_sge, object->limit };
	return sim_end_call(error);
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	const struct sim_qp *qp;

	if (sim_begin_destroy(srq->context))
		return sim_end_call(EIO);
	sim_for_each(SIM_QP, qp) {
		if (qp->srq == srq->handle)
			return sim_end_call(EBUSY);
	}
	sim_destroy(SIM_SRQ, sim_object_of(SIM_SRQ, srq));
	sim_unlock();
	sim_await_acknowledgement(&srq->mutex, &srq->cond, &srq->events_completed,
				  ((struct sim_srq_handle *)srq)->async_events);
	free(srq);
	return 0;
}
