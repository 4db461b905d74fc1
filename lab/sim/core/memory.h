/* SPDX-License-Identifier: BSD-2-Clause */
/* Keys, rights and ranges, and moving bytes between processes. */
#ifndef KEEL_SIM_CORE_MEMORY_H
#define KEEL_SIM_CORE_MEMORY_H

#include <sys/uio.h>

#include "core/world.h"

/* Memory of one process, which has passed the checks. */
struct sim_span {
	pid_t pid;
	size_t count;
	uint64_t len;
	struct iovec iov[SIM_MAX_SGE + 1];
};

static inline uint32_t sim_key_of(const struct sim_mr *mr)
{
	return mr->object.ref << 8 | mr->tag;
}

/* Both return false if a key, its protection domain, its rights or its range forbid it. */
bool sim_span_local(struct sim_span *span, const struct sim_qp *qp, sim_ref pd,
		    const struct ibv_sge *sge, size_t count, unsigned int access);
bool sim_span_remote(struct sim_span *span, const struct sim_qp *target, uint64_t addr,
		     uint64_t len, uint32_t key, unsigned int access);
/* Memory of the calling process. */
struct sim_span sim_span_own(void *data, size_t len);
/* Keeps only the first bytes, if it has more. */
void sim_span_trim(struct sim_span *span, uint64_t len);
/* Leaves out the first bytes. */
void sim_span_skip(struct sim_span *span, size_t len);

/* Copies all of `from`. Returns 0; ESRCH if a process has gone; or EFAULT if its memory has. */
int sim_copy(const struct sim_span *to, const struct sim_span *from);
/* The same, into the adapter on the way elsewhere, and so not counted as bytes carried. */
int sim_gather(void *to, const struct sim_span *from);

/* These give a work completion's status. */
enum ibv_wc_status sim_window_bind(struct sim_qp *qp, const struct sim_send *send);
enum ibv_wc_status sim_window_invalidate(const struct sim_qp *qp, uint32_t key);
void sim_window_unbind(struct sim_mr *window);

#endif
