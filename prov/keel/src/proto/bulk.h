/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An RDMA write or read of any size, between two vectors. A cursor holds its place in the link's
 * queue and makes parts as they can be posted, so only a few parts are pinned at a time.
 */
#ifndef KEEL_PROTO_BULK_H
#define KEEL_PROTO_BULK_H

#include <rdma/fi_rma.h>

#include "proto/link.h"
#include "util/iov.h"

struct keel_bulk {
	/* The owner fills these in. */
	struct keel_link *link;
	void (*finished)(struct keel_bulk *bulk);
	bool read;
	bool ordered; /* it is the application's: later work waits until its last part is posted */
	const struct iovec *local;
	size_t local_count;
	size_t offset, end; /* what is left, in `local` */
	struct fi_rma_iov remote[KEEL_IOV_LIMIT];

	size_t remote_index;
	unsigned int unfinished; /* its keel_tx objects, the cursor among them */
	unsigned int unfinished_limit;
	struct keel_tx *parked;
	bool unpinnable; /* so the rest goes through bounce buffers */
	int cause;	 /* the first failure; no more of it is posted */
};

enum keel_bulk_step {
	KEEL_BULK_PART,
	KEEL_BULK_END,
	KEEL_BULK_BUSY,	   /* until one of its parts finishes */
	KEEL_BULK_STARVED, /* until memory can be pinned */
};

/*
 * Queues the transfer, and behind it the message `trailer`, if that is not NULL, as a part of it.
 * With `copy`, a transfer that fits a bounce buffer goes through one, and a write's buffer is free
 * at once. Returns 0, or -FI_ENOMEM with nothing queued and the trailer destroyed.
 */
int keel_bulk_start(struct keel_bulk *bulk, bool copy, struct keel_tx *trailer);

/* For the link, which passes `*part` as NULL. */
enum keel_bulk_step keel_bulk_step(struct keel_bulk *bulk, struct keel_tx **part);
void keel_bulk_part_finished(struct keel_bulk *bulk, int cause);

/*
 * Pins a part again, on the link's present lane; or copies it; or fails the transfer. What does not
 * fit becomes the part `*rest`, which the caller queues behind it. False if it must wait.
 */
bool keel_bulk_pin_again(struct keel_tx *part, struct keel_tx **rest);

/* Ends the transfer where this part or cursor, which is about to be dropped, would have begun. */
void keel_bulk_cut_short(const struct keel_tx *tx);

#endif
