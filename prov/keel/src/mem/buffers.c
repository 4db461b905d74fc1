/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/buffers.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "mem/reg.h"

struct keel_slab {
	struct keel_slab *next;
	void *memory;
	size_t size;
	struct ibv_mr *mr;
	struct keel_buffer buffer[];
};

void keel_buffers_init(struct keel_buffers *buffers, struct keel_nic *nic, size_t buffer_size)
{
	*buffers = (struct keel_buffers){
		.nic = nic,
		.buffer_size = keel_round_up(buffer_size, KEEL_CACHE_LINE),
	};
}

void keel_buffers_destroy(struct keel_buffers *buffers)
{
	while (buffers->slabs) {
		struct keel_slab *slab = buffers->slabs;

		buffers->slabs = slab->next;
		ibv_dereg_mr(slab->mr);
		munmap(slab->memory, slab->size);
		free(slab);
	}
	buffers->free = NULL;
	buffers->count = 0;
	buffers->free_count = 0;
}

static int map_slab(struct keel_buffers *buffers, struct keel_slab *slab)
{
	int ret;

	slab->memory =
		mmap(NULL, slab->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (slab->memory == MAP_FAILED)
		return -FI_ENOMEM;
	/* After a fork, older kernels would give the parent copies that the adapter cannot see. */
	madvise(slab->memory, slab->size, MADV_DONTFORK);
	ret = keel_register(buffers->nic, slab->memory, slab->size,
			    IBV_ACCESS_LOCAL_WRITE | keel_relaxed_access(buffers->nic), &slab->mr);
	if (ret && !buffers->shortage_logged) {
		buffers->shortage_logged = true;
		keel_explain_register(buffers->nic, slab->memory, slab->size, ret);
	}
	if (ret)
		munmap(slab->memory, slab->size);
	return ret;
}

int keel_buffers_grow(struct keel_buffers *buffers, size_t count)
{
	struct keel_slab *slab = calloc(1, sizeof(*slab) + count * sizeof(slab->buffer[0]));

	if (!slab)
		return -FI_ENOMEM;
	slab->size = count * buffers->buffer_size;
	if (map_slab(buffers, slab)) {
		free(slab);
		return -FI_ENOMEM;
	}
	for (size_t i = count; i-- > 0;) {
		struct keel_buffer *buffer = &slab->buffer[i];

		buffer->sge.addr = (uintptr_t)slab->memory + i * buffers->buffer_size;
		buffer->sge.length = buffers->buffer_size;
		buffer->sge.lkey = slab->mr->lkey;
		buffer->wr.wr_id = (uintptr_t)&buffer->work;
		buffer->wr.sg_list = &buffer->sge;
		buffer->wr.num_sge = 1;
		keel_buffers_put(buffers, buffer);
	}
	slab->next = buffers->slabs;
	buffers->slabs = slab;
	buffers->count += count;
	return 0;
}
