/* SPDX-License-Identifier: BSD-2-Clause */
/* keel's own registered buffers, of one size, grown a slab at a time. Callers serialise. */
#ifndef KEEL_MEM_BUFFERS_H
#define KEEL_MEM_BUFFERS_H

#include "nic/poller.h"

struct keel_buffer {
	struct keel_work work;
	void *owner;
	/* A receive for the whole buffer, ready to post. `wr.next` also links the free ones. */
	struct ibv_recv_wr wr;
	struct ibv_sge sge;
	uint32_t serial; /* for the owner's use */
};

struct keel_slab;

struct keel_buffers {
	struct ibv_recv_wr *free;
	struct keel_slab *slabs;
	struct keel_nic *nic;
	size_t buffer_size;
	size_t count; /* free and in use */
	size_t free_count;
	bool shortage_logged;
};

void keel_buffers_init(struct keel_buffers *buffers, struct keel_nic *nic, size_t buffer_size);
/* Frees every buffer. The adapter must be done with them. */
void keel_buffers_destroy(struct keel_buffers *buffers);
/* Adds `count` free buffers, or returns -FI_ENOMEM. The first failure is logged. */
int keel_buffers_grow(struct keel_buffers *buffers, size_t count);

static inline void *keel_buffer_data(const struct keel_buffer *buffer)
{
	return (void *)(uintptr_t)buffer->sge.addr;
}

/* For a caller that has seen that `buffers->free` is set. */
static inline struct keel_buffer *keel_buffers_pop(struct keel_buffers *buffers)
{
	struct ibv_recv_wr *wr = buffers->free;

	buffers->free = wr->next;
	buffers->free_count--;
	return keel_container_of(wr, struct keel_buffer, wr);
}

/* A free buffer, or NULL. */
static inline struct keel_buffer *keel_buffers_get(struct keel_buffers *buffers)
{
	return buffers->free ? keel_buffers_pop(buffers) : NULL;
}

static inline void keel_buffers_put(struct keel_buffers *buffers, struct keel_buffer *buffer)
{
	buffer->wr.next = buffers->free;
	buffers->free = &buffer->wr;
	buffers->free_count++;
}

#endif
