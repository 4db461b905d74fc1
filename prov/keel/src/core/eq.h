/* SPDX-License-Identifier: BSD-2-Clause */
/* Event queues. An EQ has a lock of its own, which may be taken under any other lock. */
#ifndef KEEL_CORE_EQ_H
#define KEEL_CORE_EQ_H

#include "core/fabric.h"

struct keel_eq;

/* Which of keel's own entries an EQ wants. */
struct keel_subscription {
	atomic_uint_least64_t mask;    /* FI_KEEL_SUB() bits */
	pthread_mutex_t lock;	       /* for changing the mask */
	struct keel_observer observer; /* observes while the mask has a port event */
};

static inline bool keel_subscription_has(const struct keel_subscription *subscription,
					 uint32_t event)
{
	return atomic_load_explicit(&subscription->mask, memory_order_relaxed) & FI_KEEL_SUB(event);
}

int keel_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid,
		 void *context);
int keel_eq_trywait(struct fid *fid);

/* Bind and share store a counted reference in an empty slot. Unbind drops it, if there is one. */
int keel_eq_bind(struct keel_eq **slot, struct fid *fid);
void keel_eq_unbind(struct keel_eq **slot);
void keel_eq_share(struct keel_eq **slot, struct keel_eq *eq);

/* A connection event about `fid`. The queue takes `info` over if it returns 0. */
int keel_eq_post(struct keel_eq *eq, uint32_t event, struct fid *fid, struct fi_info *info,
		 const void *data, size_t len);
int keel_eq_post_error(struct keel_eq *eq, struct fid *fid, int cause, const void *data,
		       size_t len);

/*
 * Queues one of keel's own entries, of `entry->size` bytes. It is numbered, and is dropped and
 * counted if its class is full. Entries about ports, peers, good checksums and bad checksums each
 * have a limit of their own, and connection events count towards none.
 */
void keel_eq_notify(struct keel_eq *eq, uint32_t type, const struct fi_keel_entry *entry);

/* The subscription lives as long as the EQ, and its mask may be read with no lock. */
const struct keel_subscription *keel_eq_subscription(const struct keel_eq *eq);

/* Drops the unread events about an object that is closing. `drop` is given each one's info. */
void keel_eq_forget(struct keel_eq *eq, struct fid *fid,
		    void (*drop)(struct fid *fid, struct fi_info *info));
/* Whether an FI_SHUTDOWN for this endpoint is still unread. */
bool keel_eq_has_shutdown(struct keel_eq *eq, const struct fid *fid);

#endif
