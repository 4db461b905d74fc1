/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The commands of /dev/infiniband/uverbs0. Each is a front on the simulator's verbs, which are
 * linked in privately: in this folder, ibv_ and rdma_ functions are those, and never rdma-core's.
 * Commands run one at a time in a process, and return a positive errno.
 */
#ifndef KEEL_CONNECTX_KERNEL_COMMAND_H
#define KEEL_CONNECTX_KERNEL_COMMAND_H

#include <errno.h>
#include <rdma/ib_user_verbs.h>

#include "verbs/handles.h"

enum {
	CX_MAX_SGE = 30,
	CX_MAX_WR = 32768,
	CX_MAX_CQE = (1 << 22) - 1,
};

/* All four parts are padded with zeros, so any version of their structs fits. */
struct cx_command {
	struct ibv_context *context;
	const void *in, *driver_in;
	void *out, *driver_out;
	size_t out_size; /* what the library will take of `out` */
};

/* The simulator's handle for a number that this context was given, or NULL. */
static inline void *cx_handle(const struct cx_command *command, enum sim_kind kind, uint32_t number)
{
	const struct sim_object *object = sim_get(kind, number);

	return object && object->context == sim_context_of(command->context)->object.ref
		       ? object->user
		       : NULL;
}

/* device.c */
int cx_get_context(struct cx_command *command);
int cx_query_device(struct cx_command *command);
int cx_query_port(struct cx_command *command);

/* memory.c */
int cx_alloc_pd(struct cx_command *command);
int cx_dealloc_pd(struct cx_command *command);
int cx_reg_mr(struct cx_command *command);
int cx_dereg_mr(struct cx_command *command);
int cx_alloc_mw(struct cx_command *command);
int cx_dealloc_mw(struct cx_command *command);
int cx_create_ah(struct cx_command *command);
int cx_destroy_ah(struct cx_command *command);

/* cq.c */
int cx_create_comp_channel(struct cx_command *command);
int cx_create_cq(struct cx_command *command);
int cx_create_cq_ex(struct cx_command *command);
int cx_destroy_cq(struct cx_command *command);

/* srq.c */
int cx_create_srq(struct cx_command *command);
int cx_modify_srq(struct cx_command *command);
int cx_query_srq(struct cx_command *command);
int cx_destroy_srq(struct cx_command *command);

/* qp.c */
int cx_create_qp(struct cx_command *command);
int cx_modify_qp(struct cx_command *command);
int cx_query_qp(struct cx_command *command);
int cx_destroy_qp(struct cx_command *command);

#endif
