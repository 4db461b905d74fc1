/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A datagram endpoint's QP, and the lists of its two queues. One bad work request halts the whole
 * QP, which is then flushed and restarted under the same number. Flushed receives are posted again,
 * as are sends that cannot have been transmitted. Callers hold the worker's lock.
 */
#ifndef KEEL_DGRAM_QUEUE_H
#define KEEL_DGRAM_QUEUE_H

#include "dgram/ep.h"

/* The first member of a send or a receive. */
struct keel_dgram_op {
	struct keel_work work;
	struct keel_list node;	    /* in a list of its queue, or of a peer */
	struct keel_buffer *header; /* keel's own buffer, which is the first segment */
	void *context;		    /* these two are the caller's */
	uint64_t flags;
};

void keel_dgram_queue_init(struct keel_dgram_queue *queue);
/* `restarted` is called whenever a halted QP accepts work again. */
void keel_dgram_queues_init(struct keel_dgram *dgram, void (*restarted)(struct keel_dgram *));
/* Allocates all of a queue's operations, each of `size` bytes. Close it even if this fails. */
int keel_dgram_queue_open(struct keel_nic *nic, struct keel_dgram_queue *queue, size_t size,
			  size_t header_size,
			  void (*done)(struct keel_work *, const struct ibv_wc *));
void keel_dgram_queue_close(struct keel_dgram_queue *queue);

/* Polls if the queue has no free operation. Returns 0, or the data call's error. */
int keel_dgram_queue_make_room(struct keel_worker *worker, struct keel_dgram_queue *queue);

/* Call the second even if the first fails. */
int keel_dgram_create_qp(struct keel_dgram *dgram);
void keel_dgram_destroy_qp(struct keel_dgram *dgram);
/* Flushes a QP that has failed, and schedules its restart. Repeating the call does nothing. */
void keel_dgram_halt(struct keel_dgram *dgram, int cause);

#endif
