/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion queues. While fi_cq_read() polls, completions go straight into the caller's entries.
 * The rest wait in a ring that grows, so the requested size is only a hint. Writers hold the
 * domain's lock.
 */
#ifndef KEEL_CORE_CQ_H
#define KEEL_CORE_CQ_H

#include "core/wait.h"

struct keel_completion {
	struct fi_cq_tagged_entry entry; /* every other format is a prefix of this */
	fi_addr_t source;
	size_t overflow;	      /* bytes that were cut off */
	int cause;		      /* not 0 for an error entry */
	union keel_addr *unknown_src; /* an error's err_data, which the queue frees; or NULL */
};

struct keel_cq {
	struct fid_cq fid;
	struct keel_domain *domain;
	size_t entry_size; /* of the CQ's format */

	/* The array of the fi_cq_read() in progress. No room outside a read, or if entries wait. */
	size_t direct_room; /* entries that are still free */
	char *direct_entry; /* the next free entry */
	size_t direct_size; /* entries written, plus `direct_room` */

	size_t queued;	  /* entries in the ring */
	size_t head;	  /* the oldest entry's index, modulo `ring_size` */
	size_t ring_size; /* a power of two */
	struct keel_completion *ring;

	bool signaled;			  /* a fi_cq_signal() that has ended no wait yet */
	unsigned int signals;		  /* fi_cq_signal() calls; each ends all current waits */
	union keel_addr last_unknown_src; /* err_data, until the next error is read */
	struct keel_wait wait;
	atomic_int users; /* bindings to endpoints */
};

/* A dummy CQ that never has `direct_room`, so that a fast path need not test for NULL. */
extern struct keel_cq keel_cq_without_room;

int keel_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
		 void *context);
int keel_cq_trywait(struct fid *fid);
/* NULL unless `fid` is a CQ of keel's. */
struct keel_cq *keel_cq_of(struct fid *fid);

/* Shrinks the ring if it is empty. `cq` may be NULL. */
void keel_cq_trim(struct keel_cq *cq);
/* Whether an error entry with this cause is still unread. */
bool keel_cq_has_error(const struct keel_cq *cq, int cause);
void keel_cq_queue(struct keel_cq *cq, const struct keel_completion *completion);

/* Returns the address of the next entry. */
KEEL_INLINE char *keel_cq_store(char *to, size_t entry_size, const struct fi_cq_tagged_entry *from)
{
	struct fi_cq_tagged_entry *entry = (void *)to;

	entry->op_context = from->op_context;
	if (likely(entry_size == sizeof(struct fi_cq_tagged_entry)))
		entry->tag = from->tag;
	else if (entry_size == sizeof(struct fi_cq_entry))
		return to + entry_size;
	entry->flags = from->flags;
	entry->len = from->len;
	if (entry_size != sizeof(struct fi_cq_msg_entry)) {
		entry->buf = from->buf;
		entry->data = from->data;
	}
	return to + entry_size;
}

/* For a caller that has seen that there is `direct_room`. It makes no call. */
KEEL_INLINE void keel_cq_write_direct(struct keel_cq *cq, const struct fi_cq_tagged_entry *entry)
{
	cq->direct_room--;
	cq->direct_entry = keel_cq_store(cq->direct_entry, cq->entry_size, entry);
}

/* Whether the next entry can be written in place, with all its fields. */
static inline bool keel_cq_has_direct_tagged(const struct keel_cq *cq)
{
	return cq->direct_room && cq->entry_size == sizeof(struct fi_cq_tagged_entry);
}

static inline struct fi_cq_tagged_entry *keel_cq_take_direct_tagged(struct keel_cq *cq)
{
	struct fi_cq_tagged_entry *entry = (void *)cq->direct_entry;

	cq->direct_room--;
	cq->direct_entry = (char *)(entry + 1);
	return entry;
}

KEEL_INLINE void keel_cq_write(struct keel_cq *cq, const struct fi_cq_tagged_entry *entry,
			       fi_addr_t source)
{
	if (likely(cq->direct_room))
		keel_cq_write_direct(cq, entry);
	else
		keel_cq_queue(cq, &(struct keel_completion){ .entry = *entry, .source = source });
}

#endif
