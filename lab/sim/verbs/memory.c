/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, and what belongs to one: regions, windows and address handles. */
#include "core/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/address.h"
#include "core/late_writes.h"
#include "core/port.h"
#include "verbs/handles.h"
#include "verbs/pinning.h"

/* RHEL 8's headers lack these. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#define KNOWN_ACCESS                                                                 \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_OPTIONAL_RANGE)

static int destroy(struct ibv_context *context, enum sim_kind kind, uint32_t ref, void *handle,
		   bool (*in_use)(sim_ref ref))
{
	if (sim_begin_destroy(context))
		return sim_end_call(EIO);
	if (in_use && in_use(ref))
		return sim_end_call(EBUSY);
	/* Nothing lands in memory once its key has been taken back. */
	if (kind == SIM_MR)
		sim_writes_push_domain(sim_get(SIM_PD, ((struct sim_mr *)sim_get(kind, ref))->pd));
	sim_destroy(kind, sim_get(kind, ref));
	free(handle);
	return sim_end_call(0);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	int error = sim_begin_on(context);
	struct sim_pd *pd =
		error ? NULL : sim_create_with_handle(SIM_PD, context, sizeof(struct ibv_pd));

	if (pd)
		*(struct ibv_pd *)pd->object.user = (struct ibv_pd){ context, pd->object.ref };
	return sim_end_create(SIM_PD, pd, error);
}

static bool pd_is_in_use(sim_ref pd)
{
	const struct sim_mr *mr;
	const struct sim_qp *qp;
	const struct sim_srq *srq;
	const struct sim_ah *ah;
	bool used = false;

	sim_for_each(SIM_MR, mr)
		used |= mr->pd == pd;
	sim_for_each(SIM_QP, qp)
		used |= qp->pd == pd;
	sim_for_each(SIM_SRQ, srq)
		used |= srq->pd == pd;
	sim_for_each(SIM_AH, ah)
		used |= ah->pd == pd;
	return used;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return destroy(pd->context, SIM_PD, pd->handle, pd, pd_is_in_use);
}

/* Faults the pages in, as pinning would, and fails where that would. */
static int check_memory(void *addr, size_t length, unsigned int access)
{
	size_t lead = (uintptr_t)addr % (size_t)sysconf(_SC_PAGESIZE);
	bool writable = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	if (!length || (access & ~KNOWN_ACCESS) ||
	    ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	     !(access & IBV_ACCESS_LOCAL_WRITE)))
		return EINVAL;
	if (!madvise((char *)addr - lead, lead + length,
		     writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return 0;
	/* An empty range tells whether the kernel, before 5.14, knows this advice at all. */
	return madvise(NULL, 0, MADV_POPULATE_READ) ? 0 : EFAULT;
}

static struct sim_mr *create_mr(struct ibv_pd *pd, size_t handle_size)
{
	struct sim_mr *mr = sim_create_with_handle(SIM_MR, pd->context, handle_size);

	if (mr) {
		mr->pd = pd->handle;
		mr->tag = (uint8_t)sim_world->serial++;
	}
	return mr;
}

static size_t lead_of(uint64_t address)
{
	return address % (size_t)sysconf(_SC_PAGESIZE);
}

static struct ibv_mr *register_range(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				     unsigned int access, bool is_view)
{
	int unfit = check_memory(addr, length, access), error = sim_begin_on(pd->context);
	struct sim_mr *mr = error || unfit ? NULL : create_mr(pd, sizeof(struct ibv_mr));

	if (mr && !is_view)
		error = sim_pin_region(&mr->object, addr, length);
	if (mr && !error) {
		sim_world->counts.registrations++;
		mr->access = access;
		mr->addr = (uintptr_t)addr;
		mr->iova = iova;
		mr->len = length;
		mr->is_view = is_view;
		*(struct ibv_mr *)mr->object.user = (struct ibv_mr){ pd->context,    pd,
								     addr,	     length,
								     mr->object.ref, sim_key_of(mr),
								     sim_key_of(mr) };
	}
	return sim_end_create(SIM_MR, mr, error ? error : unfit);
}

/* Device memory. `view` is a new mapping of its pages, or MAP_FAILED. */
static struct ibv_mr *register_view(struct ibv_pd *pd, char *view, size_t length, uint64_t iova,
				    unsigned int access)
{
	size_t lead = lead_of(iova);
	struct ibv_mr *mr = view == MAP_FAILED
				    ? NULL
				    : register_range(pd, view + lead, length, iova, access, true);

	if (mr)
		mr->addr = (void *)(uintptr_t)iova;
	else if (view != MAP_FAILED)
		munmap(view, lead + length);
	return mr;
}

static const struct sim_profile *profile_of(struct ibv_pd *pd)
{
	return sim_profile_of(&sim_context_of(pd->context)->object);
}

static struct ibv_mr *register_memory(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      unsigned int access)
{
	size_t lead = lead_of((uintptr_t)addr);
	char *view = MAP_FAILED;

	/* With an old size of 0, mremap() maps a shared mapping's pages again. */
	if (profile_of(pd)->peer_memory && check_memory(addr, length, 0) == EFAULT)
		view = mremap((char *)addr - lead, 0, lead + length, MREMAP_MAYMOVE);
	if (view == MAP_FAILED)
		return register_range(pd, addr, length, iova, access, false);
	mprotect(view, lead + length, PROT_READ | PROT_WRITE);
	return register_view(pd, view, length, iova, access);
}

/* As in Linux, it takes no right to bind windows. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	size_t lead = lead_of(offset);

	errno = profile_of(pd)->dmabuf ? EINVAL : EOPNOTSUPP;
	if (errno == EOPNOTSUPP || lead != lead_of(iova) || (access & IBV_ACCESS_MW_BIND))
		return NULL;
	return register_view(pd,
			     mmap(NULL, lead + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
				  (off_t)(offset - lead)),
			     length, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return register_memory(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       int access)
{
	return register_memory(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	return register_memory(pd, addr, length, iova, access);
}

static bool has_windows(sim_ref mr)
{
	return ((const struct sim_mr *)sim_get(SIM_MR, mr))->windows;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	const struct sim_mr *found = sim_get(SIM_MR, mr->handle);
	const struct sim_mr region = found ? *found : (struct sim_mr){ 0 };
	int error = destroy(mr->context, SIM_MR, mr->handle, mr, has_windows);

	if (!error && region.is_view)
		munmap((void *)(uintptr_t)(region.addr - lead_of(region.addr)),
		       lead_of(region.addr) + region.len);
	return error;
}

struct ibv_mw *sim_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	int error = sim_begin_on(pd->context);
	struct sim_mr *window = NULL;

	if (!error && sim_profile_of(&sim_context_of(pd->context)->object)->no_windows)
		error = EOPNOTSUPP;
	if (!error && type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		error = EINVAL;
	if (!error)
		window = create_mr(pd, sizeof(struct ibv_mw));
	if (window) {
		sim_world->counts.window_allocations++;
		window->window_type = type;
		*(struct ibv_mw *)window->object.user =
			(struct ibv_mw){ pd->context, pd, sim_key_of(window), window->object.ref,
					 type };
	}
	return sim_end_create(SIM_MR, window, error);
}

int sim_dealloc_mw(struct ibv_mw *mw)
{
	return destroy(mw->context, SIM_MR, mw->handle, mw, NULL);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	const struct sim_object *context = &sim_context_of(pd->context)->object;
	int error = sim_begin_on(pd->context);
	struct sim_ah *ah = NULL;

	if (!error && sim_profile_of(context)->no_ud)
		error = EOPNOTSUPP;
	if (!error && !sim_path_is_valid(context->device, attr))
		error = EINVAL;
	if (!error)
		ah = sim_create_with_handle(SIM_AH, pd->context, sizeof(struct ibv_ah));
	if (ah) {
		ah->pd = pd->handle;
		ah->attr = *attr;
		*(struct ibv_ah *)ah->object.user =
			(struct ibv_ah){ pd->context, pd, ah->object.ref };
	}
	return sim_end_create(SIM_AH, ah, error);
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
			struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
	const struct sim_port *port =
		sim_port_get(sim_context_of(context)->object.device, port_num);
	int index = 0;

	*ah_attr = (struct ibv_ah_attr){ .dlid = wc->slid, .port_num = port_num };
	if (wc->wc_flags & IBV_WC_GRH) {
		union ibv_gid own;

		sim_header_read(grh, &ah_attr->grh.dgid, &own);
		sim_lock();
		index = port ? sim_port_find_gid(port, &own) : -1;
		sim_unlock();
		ah_attr->is_global = 1;
		ah_attr->grh.sgid_index = index;
		ah_attr->grh.hop_limit = UINT8_MAX;
	}
	return index < 0 ? -1 : 0;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
				     uint8_t port_num)
{
	struct ibv_ah_attr attr;

	return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr)
		       ? NULL
		       : ibv_create_ah(pd, &attr);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return destroy(ah->context, SIM_AH, ah->handle, ah, NULL);
}
