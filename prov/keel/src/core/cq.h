/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion queues. While fi_cq_read() polls, completions go straight into the caller's entries.
 * The rest wait in a ring that grows, so the requested size is only a hint. Writers hold the
 * domain's lock.
 */
#ifndef KEEL_CORE_CQ_H
#define KEEL_CORE_CQ_H

#include "core/sink.h"
#include "core/wait.h"

struct keel_completion {
	struct fi_cq_tagged_entry entry; /* every other format is a prefix of this */
	fi_addr_t source;
	int cause;		      /* not 0 for an error entry, which alone has the rest */
	size_t overflow;	      /* bytes that were cut off */
	union keel_addr *unknown_src; /* an error's err_data, which the queue frees; or NULL */
};

struct keel_cq {
	struct fid_cq fid;
	struct keel_worker *worker;
	size_t entry_size; /* of the CQ's format */

	/* The array of the fi_cq_read() in progress. No room outside a read, or if entries wait. */
	size_t reader_room; /* entries that are still free */
	char *reader_entry; /* the next free entry */
	size_t reader_size; /* entries written, plus `reader_room` */

	size_t queued;	   /* entries in the ring */
	size_t until_poll; /* entries to be read from it before a read polls all the same */
	size_t head;	   /* the oldest entry's index, modulo `ring_size` */
	size_t ring_size;  /* a power of two */
	struct keel_completion *ring;

	bool signaled;			  /* a fi_cq_signal() that has ended no wait yet */
	unsigned int signals;		  /* fi_cq_signal() calls; each ends all current waits */
	union keel_addr last_unknown_src; /* err_data, until the next error is read */
	struct keel_wait wait;
	struct keel_sink sink;
	struct keel_sink *_Atomic read_next; /* core/cq_parts.c */
};

/* A dummy CQ that never has `reader_room`, so that a fast path need not test for NULL. */
extern struct keel_cq keel_cq_without_room;

int keel_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
		 void *context);
int keel_cq_trywait(struct fid *fid);
/* The calls of a CQ that has no parts, and of each part. */
extern struct fi_ops_cq keel_cq_ops;

/* Appends a part for that worker. */
int keel_cq_add_part(struct keel_cq *whole, struct keel_worker *worker, struct keel_cq **part);

static inline struct keel_cq *keel_cq_of_sink(struct keel_sink *sink)
{
	return keel_container_of(sink, struct keel_cq, sink);
}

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

	if (likely(entry_size == sizeof(*entry))) {
		*entry = *from;
		return (char *)(entry + 1);
	}
	entry->op_context = from->op_context;
	if (entry_size == sizeof(struct fi_cq_entry))
		return to + entry_size;
	entry->flags = from->flags;
	entry->len = from->len;
	if (entry_size != sizeof(struct fi_cq_msg_entry)) {
		entry->buf = from->buf;
		entry->data = from->data;
	}
	return to + entry_size;
}

/* For a caller that has seen that there is `reader_room`. It makes no call. */
KEEL_INLINE void keel_cq_write_to_reader(struct keel_cq *cq, const struct fi_cq_tagged_entry *entry)
{
	cq->reader_room--;
	cq->reader_entry = keel_cq_store(cq->reader_entry, cq->entry_size, entry);
}

/* The reader's array, for a loop that writes many entries and makes no other use of the CQ. */
struct keel_cq_cursor {
	char *entry;
	size_t room, entry_size;
};

static inline struct keel_cq_cursor keel_cq_begin_run(const struct keel_cq *cq)
{
	return (struct keel_cq_cursor){ cq->reader_entry, cq->reader_room, cq->entry_size };
}

KEEL_INLINE void keel_cq_write_run(struct keel_cq_cursor *cursor,
				   const struct fi_cq_tagged_entry *entry)
{
	cursor->room--;
	cursor->entry = keel_cq_store(cursor->entry, cursor->entry_size, entry);
}

static inline void keel_cq_end_run(struct keel_cq *cq, struct keel_cq_cursor cursor)
{
	cq->reader_entry = cursor.entry;
	cq->reader_room = cursor.room;
}

static inline struct keel_completion *keel_cq_ring_at(const struct keel_cq *cq, size_t position)
{
	return &cq->ring[(cq->head + position) & (cq->ring_size - 1)];
}

/* False if the ring has to grow or a sleeper be woken, which takes keel_cq_queue(). */
static inline bool keel_cq_can_append(const struct keel_cq *cq)
{
	return cq->queued + 1 < cq->ring_size && !cq->wait.armed;
}

/* These two are for a CQ that can, and has no `reader_room`. The first leaves the rest unset. */
KEEL_INLINE struct keel_completion *keel_cq_reserve(struct keel_cq *cq)
{
	struct keel_completion *completion = keel_cq_ring_at(cq, cq->queued++);

	completion->cause = 0;
	return completion;
}

KEEL_INLINE void keel_cq_append(struct keel_cq *cq, const struct fi_cq_tagged_entry *entry,
				fi_addr_t source)
{
	struct keel_completion *completion = keel_cq_reserve(cq);

	completion->entry = *entry;
	completion->source = source;
}

/* It makes no call. False, with nothing done, if the entry needs keel_cq_queue(). */
KEEL_INLINE bool keel_cq_try_write(struct keel_cq *cq, const struct fi_cq_tagged_entry *entry,
				   fi_addr_t source)
{
	if (likely(cq->reader_room))
		keel_cq_write_to_reader(cq, entry);
	else if (likely(keel_cq_can_append(cq)))
		keel_cq_append(cq, entry, source);
	else
		return false;
	return true;
}

KEEL_INLINE void keel_cq_write(struct keel_cq *cq, const struct fi_cq_tagged_entry *entry,
			       fi_addr_t source)
{
	if (unlikely(!keel_cq_try_write(cq, entry, source)))
		keel_cq_queue(cq, &(struct keel_completion){ .entry = *entry, .source = source });
}

#endif
