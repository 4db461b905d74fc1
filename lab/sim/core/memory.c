/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEEDS_LOCAL_WRITE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static struct sim_mr *find_key(uint32_t key)
{
	struct sim_mr *mr = sim_get(SIM_MR, key >> 8);

	return mr && sim_key_of(mr) == key ? mr : NULL;
}

static bool covers(const struct sim_mr *mr, uint64_t addr, uint64_t len)
{
	return addr >= mr->iova && len <= mr->len && addr - mr->iova <= mr->len - len;
}

static bool add_range(struct sim_span *span, const struct sim_mr *mr, sim_ref pd, uint64_t addr,
		      uint64_t len, unsigned int access)
{
	if (!mr || mr->pd != pd || (access & ~mr->access) || !covers(mr, addr, len))
		return false;
	span->iov[span->count++] =
		(struct iovec){ (void *)(uintptr_t)(mr->addr + addr - mr->iova), len };
	span->len += len;
	return true;
}

static void begin_span(struct sim_span *span, const struct sim_qp *qp)
{
	span->pid = sim_pid_of(&qp->object);
	span->count = 0;
	span->len = 0;
}

bool sim_span_local(struct sim_span *span, const struct sim_qp *qp, sim_ref pd,
		    const struct ibv_sge *sge, size_t count, unsigned int access)
{
	begin_span(span, qp);
	for (size_t i = 0; i < count; i++) {
		const struct sim_mr *mr = find_key(sge[i].lkey);

		if (sge[i].length && ((mr && mr->window_type) ||
				      !add_range(span, mr, pd, sge[i].addr, sge[i].length, access)))
			return false;
	}
	return true;
}

bool sim_span_remote(struct sim_span *span, const struct sim_qp *target, uint64_t addr,
		     uint64_t len, uint32_t key, unsigned int access)
{
	const struct sim_mr *mr = find_key(key);

	begin_span(span, target);
	/* An empty operation names no memory, so its key is not looked at. */
	if (!len)
		return true;
	if (mr && mr->window_type && (!mr->region || (mr->qp && mr->qp != target->object.ref)))
		return false;
	return add_range(span, mr, target->pd, addr, len, access);
}

struct sim_span sim_span_own(void *data, size_t len)
{
	return (struct sim_span){ .pid = -1, .count = 1, .len = len, .iov = { { data, len } } };
}

void sim_span_trim(struct sim_span *span, uint64_t len)
{
	size_t count = 0;

	if (span->len <= len)
		return;
	span->len = len;
	for (; len; len -= span->iov[count++].iov_len) {
		if (span->iov[count].iov_len > len)
			span->iov[count].iov_len = len;
	}
	span->count = count;
}

void sim_span_skip(struct sim_span *span, size_t len)
{
	span->len -= len;
	for (struct iovec *iov = span->iov; len; iov++) {
		size_t step = len < iov->iov_len ? len : iov->iov_len;

		iov->iov_base = (char *)iov->iov_base + step;
		iov->iov_len -= step;
		len -= step;
	}
}

static bool is_own(const struct sim_span *span)
{
	return span->pid < 0 || span->pid == sim_own_pid();
}

/* Raw system calls: to a sanitizer, this is an adapter's access and not the program's. */
static int transfer(long call, const struct sim_span *local, const struct sim_span *remote,
		    uint64_t len)
{
	long done = syscall(call, (long)(remote->pid < 0 ? sim_own_pid() : remote->pid), local->iov,
			    local->count, remote->iov, remote->count, 0UL);

	if (done < 0 && errno == EPERM)
		sim_log("process %d may not reach the memory of process %d", getpid(), remote->pid);
	if (done == (long)len)
		return 0;
	return done < 0 && errno == ESRCH ? ESRCH : EFAULT;
}

int sim_gather(void *to, const struct sim_span *from)
{
	const struct sim_span own = sim_span_own(to, from->len);

	return from->len ? transfer(SYS_process_vm_readv, &own, from, from->len) : 0;
}

int sim_copy(const struct sim_span *to, const struct sim_span *from)
{
	struct sim_span between;
	int ret;

	if (!from->len)
		return 0;
	sim_world->counts.bytes += from->len;
	if (is_own(from))
		return transfer(SYS_process_vm_writev, from, to, from->len);
	if (is_own(to))
		return transfer(SYS_process_vm_readv, to, from, from->len);
	between = sim_span_own(malloc(from->len), from->len);
	ret = transfer(SYS_process_vm_readv, &between, from, from->len);
	if (!ret)
		ret = transfer(SYS_process_vm_writev, &between, to, from->len);
	free(between.iov[0].iov_base);
	return ret;
}

void sim_window_unbind(struct sim_mr *window)
{
	struct sim_mr *region = sim_get(SIM_MR, window->region);

	if (region)
		region->windows--;
	window->region = 0;
	window->qp = 0;
}

static bool may_bind(const struct sim_qp *qp, const struct sim_mr *window,
		     const struct sim_mr *region, const struct ibv_mw_bind_info *info)
{
	bool zero_based = info->mw_access_flags & IBV_ACCESS_ZERO_BASED;

	if (!sim_profile_of(&qp->object)->no_window_pd_check &&
	    (window->pd != qp->pd || (info->length && region && region->pd != qp->pd)))
		return false;
	if (window->window_type == IBV_MW_TYPE_2 ? window->region || !info->length : zero_based)
		return false;
	return !info->length || (region && (region->access & IBV_ACCESS_MW_BIND) &&
				 covers(region, info->addr, info->length) &&
				 (!(info->mw_access_flags & NEEDS_LOCAL_WRITE) ||
				  (region->access & IBV_ACCESS_LOCAL_WRITE)));
}

enum ibv_wc_status sim_window_bind(struct sim_qp *qp, const struct sim_send *send)
{
	const struct ibv_mw_bind_info *info = &send->wr.bind_mw.bind_info;
	struct sim_mr *window = sim_get(SIM_MR, send->window);
	struct sim_mr *region = sim_get(SIM_MR, send->region);

	if (!window || !may_bind(qp, window, region, info))
		return IBV_WC_MW_BIND_ERR;
	sim_window_unbind(window);
	window->tag = (uint8_t)send->wr.bind_mw.rkey;
	if (!info->length || !region)
		return IBV_WC_SUCCESS;
	region->windows++;
	window->region = send->region;
	window->qp = window->window_type == IBV_MW_TYPE_2 ? qp->object.ref : 0;
	qp->has_bound |= window->qp != 0;
	window->access = info->mw_access_flags;
	window->addr = region->addr + info->addr - region->iova;
	window->iova = info->mw_access_flags & IBV_ACCESS_ZERO_BASED ? 0 : info->addr;
	window->len = info->length;
	return IBV_WC_SUCCESS;
}

enum ibv_wc_status sim_window_invalidate(const struct sim_qp *qp, uint32_t key)
{
	struct sim_mr *window = find_key(key);

	if (!window || window->window_type != IBV_MW_TYPE_2 || window->qp != qp->object.ref)
		return IBV_WC_LOC_QP_OP_ERR;
	sim_window_unbind(window);
	return IBV_WC_SUCCESS;
}
