/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a datagram endpoint's two queues have in common, and their way through a failure. One bad
 * work request stops the whole QP. It is then flushed and started again under the same number, and
 * the receives that were flushed are posted anew, as are the sends that cannot have left.
 */
#ifndef KEEL_DGRAM_QUEUE_H
#define KEEL_DGRAM_QUEUE_H

#include "dgram/ep.h"

/* The start of a send or a receive. */
struct keel_dgram_op {
	struct keel_work work;
	struct keel_list node; /* in a list of its queue, or of a peer */
	struct keel_dgram *dgram;
	struct keel_buffer *header; /* keel's own buffer, which is the first segment */
	void *context;		    /* these two are the caller's */
	uint64_t flags;
};

/* `restarted` is called whenever a halted QP accepts work again. */
void keel_dgram_queues_init(struct keel_dgram *dgram, void (*restarted)(struct keel_dgram *));
/* Makes all of a queue's operations, each of `size` bytes. Closing is due in any case. */
int keel_dgram_queue_open(struct keel_dgram *dgram, struct keel_dgram_queue *queue, size_t size,
			  size_t header_size,
			  void (*done)(struct keel_work *, const struct ibv_wc *));
void keel_dgram_queue_close(struct keel_dgram_queue *queue);

/* For a data call: makes sure that the queue has a free operation, or gives the call's error. */
int keel_dgram_queue_make_room(struct keel_dgram *dgram, struct keel_dgram_queue *queue);

/* Call the second even if the first fails. */
int keel_dgram_create_qp(struct keel_dgram *dgram);
void keel_dgram_destroy_qp(struct keel_dgram *dgram);
/* The QP has failed. Repeating the call does nothing. */
void keel_dgram_halt(struct keel_dgram *dgram, int cause);

#endif
