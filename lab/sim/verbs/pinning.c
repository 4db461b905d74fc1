/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/pinning.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "verbs/handles.h"

enum {
	PINS_REGIONS = 1,
	PINS_QUEUES = 2,
	SEND_HEADER = 192,
	SEND_BLOCK = 64,
};

size_t sim_ring_bytes(size_t entries, size_t entry_size)
{
	size_t bytes = 1;

	while (bytes < entries * entry_size)
		bytes *= 2;
	return entries ? bytes : 0;
}

size_t sim_send_queue_bytes(const struct ibv_qp_cap *cap)
{
	size_t payload = MAX(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data + 4);

	return sim_ring_bytes(cap->max_send_wr, roundup(SEND_HEADER + payload, SEND_BLOCK));
}

static int charge(struct sim_object *object, uint64_t pages)
{
	struct sim_object *process = sim_get(SIM_PROCESS, object->process);
	struct rlimit limit;

	if (!getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    process->pinned + pages > limit.rlim_cur / SIM_PAGE_SIZE &&
	    !sim_is_capable(CAP_IPC_LOCK))
		return limit.rlim_cur ? ENOMEM : EPERM;
	process->pinned += pages;
	object->pinned += pages;
	return 0;
}

int sim_pin_region(struct sim_object *region, const void *addr, size_t len)
{
	if (sim_profile_of(region)->pins_memory < PINS_REGIONS)
		return 0;
	return charge(region, howmany((uintptr_t)addr % SIM_PAGE_SIZE + len, SIM_PAGE_SIZE));
}

int sim_pin_queue(struct sim_object *queue, size_t bytes)
{
	struct sim_object *context = sim_get(SIM_CONTEXT, queue->context);
	int error;

	if (sim_profile_of(queue)->pins_memory < PINS_QUEUES)
		return 0;
	error = context->pinned ? 0 : charge(context, 1);
	return error ? error : charge(queue, howmany(bytes, SIM_PAGE_SIZE));
}
