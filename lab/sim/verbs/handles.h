/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's handles. Each begins with the public struct, and names its object. */
#ifndef KEEL_SIM_VERBS_HANDLES_H
#define KEEL_SIM_VERBS_HANDLES_H

#include <linux/capability.h>

#include "core/world.h"

/* The header puts inline wrappers in front of these. */
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct sim_context_handle {
	struct verbs_context verbs; /* it ends with the ibv_context */
	struct sim_context *context;
};

struct sim_channel_handle {
	struct ibv_comp_channel verbs;
	sim_ref channel;
};

/* For an object whose destruction waits until the events that were read are acknowledged. */
struct sim_cq_handle {
	struct ibv_cq verbs;
	uint32_t async_events, completion_events;
};

struct sim_qp_handle {
	struct ibv_qp verbs;
	uint32_t async_events;
};

struct sim_srq_handle {
	struct ibv_srq verbs;
	uint32_t async_events;
};

static inline struct sim_context_handle *sim_context_handle_of(struct ibv_context *context)
{
	return (void *)((char *)context - offsetof(struct sim_context_handle, verbs.context));
}

static inline struct sim_context *sim_context_of(struct ibv_context *context)
{
	return sim_context_handle_of(context)->context;
}

static inline int sim_begin_on(struct ibv_context *context)
{
	return sim_begin_call(&sim_context_of(context)->object);
}

/* Takes the lock for a call that destroys. Returns a positive errno. */
int sim_begin_destroy(struct ibv_context *context);

/* The object of a handle that is still valid. Needs no lock. */
#define sim_object_of(kind, verbs) sim_at(kind, sim_place((verbs)->handle))

/* With the lock: makes an object of a context, and a zeroed handle for it. Or neither. */
void *sim_create_with_handle(enum sim_kind kind, struct ibv_context *context, size_t handle_size);
/* Ends a call that creates: drops the lock, and on an error frees the object, if there is one. */
void *sim_end_create(enum sim_kind kind, void *created, int error);
/* With the lock: frees an object, and the events about it that were not read. */
void sim_destroy(enum sim_kind kind, struct sim_object *object);

/* Without the lock. */
void sim_acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged,
		     uint32_t count);
void sim_await_acknowledgement(pthread_mutex_t *mutex, pthread_cond_t *cond,
			       const uint32_t *acknowledged, uint32_t read);

/* Whether the calling thread has CAP_NET_RAW, say, in whatever user namespace. */
bool sim_is_capable(int capability);

/* For struct ibv_context_ops and struct verbs_context. */
int sim_poll_cq(struct ibv_cq *verbs, int room, struct ibv_wc *wc);
int sim_req_notify_cq(struct ibv_cq *verbs, int solicited_only);
int sim_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int sim_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int sim_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
struct ibv_mw *sim_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int sim_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int sim_dealloc_mw(struct ibv_mw *mw);
struct ibv_flow *sim_create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr);
int sim_destroy_flow(struct ibv_flow *flow);

/* Declared in rdma-core's private header, and called by its tools. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index,
		       int *type);
int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size);

#endif
