/* SPDX-License-Identifier: BSD-2-Clause */
/* librdmacm's side of ids and channels. core/cm.h is the kernel's. */
#ifndef KEEL_SIM_RDMACM_HANDLES_H
#define KEEL_SIM_RDMACM_HANDLES_H

#include "core/world.h"

struct cm_channel {
	struct rdma_event_channel public;
	sim_ref channel;
};

struct cm_id {
	struct rdma_cm_id public;
	struct sim_id *id;
	bool synchronous; /* it has a channel of its own, and calls wait for their events */
	struct ibv_sa_path_rec path;
	pthread_mutex_t mutex;
	pthread_cond_t acknowledged;
	uint32_t events_read, events_acknowledged;
};

static inline struct cm_id *cm_id_of(struct rdma_cm_id *id)
{
	return (struct cm_id *)id;
}

static inline sim_ref cm_channel_of(struct rdma_event_channel *channel)
{
	return ((struct cm_channel *)channel)->channel;
}

/* As librdmacm reports a positive errno. */
int cm_result(int error);

/* A handle for an id, without the lock. NULL without memory. */
struct cm_id *cm_wrap(struct rdma_event_channel *channel, void *context,
		      enum rdma_port_space space);
/* Brings the handle's addresses and device up to date, without the lock. */
int cm_refresh(struct cm_id *id);

/* The one context and protection domain that the library keeps for each device. */
struct ibv_context *cm_context(unsigned int device);
struct ibv_pd *cm_default_pd(struct ibv_context *context);

/* Takes the id's own QP, if it has one, to RTS or to the error state. */
int cm_start_qp(struct cm_id *id, const struct sim_conn_param *accepted);
void cm_stop_qp(struct cm_id *id);

#endif
