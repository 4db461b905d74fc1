/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion queues. While fi_cq_read() polls, completions go straight into the caller's entries.
 * The rest wait in a ring that grows, so the size asked for is only a hint. Writers are inside
 * the domain's gate.
 */
#ifndef KEEL_CORE_CQ_H
#define KEEL_CORE_CQ_H

#include "core/wait.h"

struct keel_completion {
	struct fi_cq_tagged_entry entry; /* every other format is a prefix of this */
	fi_addr_t source;
	size_t overflow;	   /* bytes that were cut off */
	int cause;		   /* makes it an error */
	union keel_addr *stranger; /* an error's err_data, which the queue frees; or NULL */
};

struct keel_cq {
	struct fid_cq fid;
	struct keel_domain *domain;
	size_t entry_size;

	/* The reader's array; no room outside a read, and none behind a queued entry. */
	size_t direct_room;
	char *direct_entry;

	size_t queued;
	size_t head;
	size_t ring_size; /* a power of two */
	struct keel_completion *ring;

	bool signaled;
	union keel_addr last_stranger; /* err_data, until the next error is read */
	struct keel_wait wait;
	atomic_int users;
};

int keel_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
		 void *context);
int keel_cq_trywait(struct fid *fid);
/* NULL unless `fid` is a CQ of keel's. */
struct keel_cq *keel_cq_of(struct fid *fid);

void keel_cq_queue(struct keel_cq *cq, const struct keel_completion *completion);

KEEL_INLINE void keel_cq_store(void *to, size_t entry_size, const struct fi_cq_tagged_entry *from)
{
	struct fi_cq_tagged_entry *entry = to;

	entry->op_context = from->op_context;
	if (entry_size != sizeof(struct fi_cq_tagged_entry)) {
		if (entry_size == sizeof(struct fi_cq_entry))
			return;
	} else {
		entry->tag = from->tag;
	}
	entry->flags = from->flags;
	entry->len = from->len;
	if (entry_size == sizeof(struct fi_cq_msg_entry))
		return;
	entry->buf = from->buf;
	entry->data = from->data;
}

KEEL_INLINE void keel_cq_write(struct keel_cq *cq, const struct fi_cq_tagged_entry *entry,
			       fi_addr_t source)
{
	char *direct = cq->direct_entry;
	size_t entry_size = cq->entry_size;

	if (unlikely(!cq->direct_room)) {
		keel_cq_queue(cq, &(struct keel_completion){ .entry = *entry, .source = source });
		return;
	}
	cq->direct_room--;
	cq->direct_entry = direct + entry_size;
	keel_cq_store(direct, entry_size, entry);
}

#endif
