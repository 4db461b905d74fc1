/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cq.h"

#include <stdlib.h>
#include <string.h>

#include "core/unsupported.h"
#include "nic/cause.h"
#include "nic/datapath.h"
#include "util/clock.h"
#include "util/lines.h"
#include "util/log.h"

enum {
	FIRST_RING_SIZE = 64,
	KEPT_RING_SIZE = 256,
	ENTRIES_BETWEEN_POLLS = 16,
	/*
	 * Peers can cause any number of entries, with CQ data, unless a slow reader holds them up.
	 */
	LONGEST_BACKLOG = 65536,
};

struct keel_cq keel_cq_without_room;

static struct keel_cq *cq_of(struct fid_cq *fid)
{
	return keel_container_of(fid, struct keel_cq, fid);
}

static void ring_pop(struct keel_cq *cq, size_t count)
{
	cq->head += count;
	cq->queued -= count;
	cq->until_poll -= keel_min(cq->until_poll, count);
}

static bool resize_ring(struct keel_cq *cq, size_t size)
{
	struct keel_completion *ring = reallocarray(NULL, size, sizeof(*ring));

	if (!ring)
		return false;
	for (size_t i = 0; i < cq->queued; i++)
		ring[i] = *keel_cq_ring_at(cq, i);
	free(cq->ring);
	cq->ring = ring;
	cq->ring_size = size;
	cq->head = 0;
	return true;
}

void keel_cq_trim(struct keel_cq *cq)
{
	if (cq && !cq->queued && cq->ring_size > KEPT_RING_SIZE)
		resize_ring(cq, KEPT_RING_SIZE);
}

void keel_cq_queue(struct keel_cq *cq, const struct keel_completion *completion)
{
	cq->reader_size -= cq->reader_room;
	cq->reader_room = 0;
	/* The last slot is reserved for the overrun error. */
	if (unlikely(cq->queued + 1 >= cq->ring_size) && !resize_ring(cq, 2 * cq->ring_size)) {
		free(completion->unknown_src);
		if (cq->queued == cq->ring_size)
			return;
		keel_warn(CQ, "%s; read the CQ more often", keel_cause_text(KEEL_CAUSE_CQ_OVERRUN));
		*keel_cq_ring_at(cq, cq->queued++) =
			(struct keel_completion){ .cause = KEEL_CAUSE_CQ_OVERRUN };
		return;
	}
	*keel_cq_ring_at(cq, cq->queued++) = *completion;
	keel_wait_notify(&cq->wait);
}

bool keel_cq_has_error(const struct keel_cq *cq, int cause)
{
	for (size_t i = 0; i < cq->queued; i++) {
		if (keel_cq_ring_at(cq, i)->cause == cause)
			return true;
	}
	return false;
}

/* 0 if the ring begins with an entry that can be read. */
static ssize_t check_ring(const struct keel_cq *cq)
{
	if (!cq->queued)
		return -FI_EAGAIN;
	return keel_cq_ring_at(cq, 0)->cause ? -FI_EAVAIL : 0;
}

/* Returns how many it has copied: those before the first error entry. */
KEEL_INLINE size_t copy_entries(const struct keel_cq *cq, char *buf, size_t count,
				size_t entry_size)
{
	const struct keel_completion *from = keel_cq_ring_at(cq, 0),
				     *end = cq->ring + cq->ring_size;
	size_t left = count;

	for (; left && !from->cause; left--) {
		buf = keel_cq_store(buf, entry_size, &from->entry);
		if (unlikely(++from == end))
			from = cq->ring;
	}
	return count - left;
}

static ssize_t read_ring(struct keel_cq *cq, char *buf, size_t count, fi_addr_t *sources)
{
	ssize_t ret = check_ring(cq);

	if (ret)
		return ret;
	count = keel_min(count, cq->queued);
	if (cq->entry_size == sizeof(struct fi_cq_tagged_entry))
		count = copy_entries(cq, buf, count, sizeof(struct fi_cq_tagged_entry));
	else
		count = copy_entries(cq, buf, count, cq->entry_size);
	for (size_t i = 0; sources && i < count; i++)
		sources[i] = keel_cq_ring_at(cq, i)->source;
	ring_pop(cq, count);
	return (ssize_t)count;
}

/* Even for a read that does not poll, or automatic progress would go on filling the ring. */
KEEL_INLINE void note_read(struct keel_cq *cq)
{
	if (likely(cq->queued < LONGEST_BACKLOG))
		keel_auto_progress_note_poll(&cq->worker->auto_progress);
	else
		keel_auto_progress_go_off_call(&cq->worker->auto_progress);
}

/*
 * The general read, through the ring. A count of 0 asks for progress. The application's own calls
 * can keep the ring from ever being empty, so they put the poll off for only a few entries.
 */
static ssize_t progress_and_read(struct keel_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	note_read(cq);
	if (!cq->queued || !cq->until_poll || !count) {
		keel_poller_poll(&cq->worker->poller);
		cq->until_poll = cq->queued + ENTRIES_BETWEEN_POLLS;
	}
	return read_ring(cq, buf, count, sources);
}

static KEEL_NOINLINE ssize_t read_from(struct fid_cq *fid, void *buf, size_t count,
				       fi_addr_t *sources)
{
	struct keel_cq *cq = cq_of(fid);
	ssize_t ret;

	keel_worker_lock(cq->worker);
	ret = progress_and_read(cq, buf, count, sources);
	keel_worker_unlock(cq->worker);
	return ret;
}

KEEL_INLINE void open_for(struct keel_cq *cq, void *buf, size_t count)
{
	cq->reader_entry = buf;
	cq->reader_room = count;
	cq->reader_size = count;
	/* A run of sends may complete beyond the array. Reading the rest needs no poll. */
	cq->until_poll = ENTRIES_BETWEEN_POLLS;
}

/* Handles other CQs and tasks; unlocks; returns the read's result. */
KEEL_INLINE ssize_t finish_and_unlock(struct keel_cq *cq)
{
	struct keel_worker *worker = cq->worker;
	ssize_t ret;

	if (unlikely(worker->poller.has_extras))
		keel_poller_run_extras(&worker->poller);
	ret = (ssize_t)(cq->reader_size - cq->reader_room);
	cq->reader_room = 0;
	/* If none was written, the ring begins with an error, or the caller gave no room. */
	if (!ret)
		ret = check_ring(cq);
	keel_worker_unlock(worker);
	return ret;
}

static KEEL_NOINLINE ssize_t dispatch_and_unlock(struct keel_cq *cq, int fetched)
{
	keel_dp_dispatch(&cq->worker->poller, fetched);
	return finish_and_unlock(cq);
}

/* Latency depends on the polls that find no completion or one, so those end here. */
static KEEL_FALLBACK ssize_t poll_verbs_and_unlock(struct keel_cq *cq, void *buf, size_t count)
{
	struct keel_poller *poller = &cq->worker->poller;
	ssize_t ret = -FI_EAGAIN;
	int fetched;

	open_for(cq, buf, count);
	fetched = keel_dp_fetch(poller, &poller->first);
	if (fetched == 1) {
		keel_dp_dispatch(&cq->worker->poller, 1);
		ret = (ssize_t)(cq->reader_size - cq->reader_room);
		fetched = 0;
	}
	if (unlikely(fetched || !ret || cq->worker->poller.has_extras))
		return dispatch_and_unlock(cq, fetched);
	cq->reader_room = 0;
	keel_worker_unlock(cq->worker);
	return ret;
}

static KEEL_FALLBACK ssize_t poll_direct_and_unlock(struct keel_cq *cq, void *buf, size_t count)
{
	open_for(cq, buf, count);
	keel_dp_poll_direct(&cq->worker->poller.first, &cq->reader_room);
	return finish_and_unlock(cq);
}

/* Local peers come first, as they are nearer. */
static KEEL_FALLBACK ssize_t poll_all_and_unlock(struct keel_cq *cq, void *buf, size_t count)
{
	struct keel_poller *poller = &cq->worker->poller;

	open_for(cq, buf, count);
	if (keel_poller_poll_source(poller))
		keel_poller_poll_first(poller);
	return finish_and_unlock(cq);
}

static KEEL_FALLBACK ssize_t lock_and_read(struct keel_cq *cq, void *buf, size_t count)
{
	struct keel_poller *poller = &cq->worker->poller;
	ssize_t ret;

	keel_worker_lock(cq->worker);
	if (!cq->queued)
		keel_auto_progress_note_poll(&cq->worker->auto_progress);
	/* That may have handled completions. */
	if (cq->queued) {
		ret = progress_and_read(cq, buf, count, NULL);
		keel_worker_unlock(cq->worker);
		return ret;
	}
	if (keel_poller_source_is_ready(poller))
		return poll_all_and_unlock(cq, buf, count);
	return poller->first_takes_verbs ? poll_verbs_and_unlock(cq, buf, count)
					 : poll_direct_and_unlock(cq, buf, count);
}

/* On the direct path, a poll that finds nothing makes no call. */
static ssize_t read_entries(struct fid_cq *fid, void *buf, size_t count)
{
	struct keel_cq *cq = cq_of(fid);
	struct keel_worker *worker = cq->worker;

	if (unlikely(!keel_lock_try_biased(&worker->reactor.lock) || cq->queued ||
		     !keel_auto_progress_try_note_poll(&worker->auto_progress)))
		return lock_and_read(cq, buf, count);
	if (keel_poller_source_is_ready(&worker->poller))
		return poll_all_and_unlock(cq, buf, count);
	if (worker->poller.has_extras || worker->poller.first_takes_verbs)
		return worker->poller.first_takes_verbs ? poll_verbs_and_unlock(cq, buf, count)
							: poll_direct_and_unlock(cq, buf, count);
	if (!keel_dp_is_empty(&worker->poller.first))
		return poll_direct_and_unlock(cq, buf, count);
	keel_unlock_biased(&worker->reactor.lock);
	return -FI_EAGAIN;
}

/* A caller that gives no err_data buffer gets a pointer to the CQ's own. */
static void copy_error_data(struct keel_cq *cq, const union keel_addr *unknown_src,
			    struct fi_cq_err_entry *entry)
{
	size_t size = unknown_src ? keel_family_size(unknown_src->sa.sa_family) : 0;

	if (!entry->err_data_size || !entry->err_data) {
		entry->err_data = unknown_src ? &cq->last_unknown_src : NULL;
		entry->err_data_size = size;
	}
	entry->err_data_size = keel_min(entry->err_data_size, size);
	if (unknown_src)
		memcpy(entry->err_data, unknown_src, entry->err_data_size);
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct keel_cq *cq = cq_of(fid);
	ssize_t ret = -FI_EAGAIN;

	if (!entry)
		return -FI_EINVAL;
	keel_worker_lock(cq->worker);
	if (cq->queued && keel_cq_ring_at(cq, 0)->cause) {
		const struct keel_completion *error = keel_cq_ring_at(cq, 0);

		/* Field by field: the struct's size depends on the caller's API version. */
		memcpy(entry, &error->entry, sizeof(error->entry));
		entry->olen = error->overflow;
		entry->err = keel_cause_errno(error->cause);
		entry->prov_errno = error->cause;
		if (keel_domain_has_api(cq->worker->domain, FI_VERSION(1, 5)))
			copy_error_data(cq, error->unknown_src, entry);
		else
			entry->err_data = NULL;
		free(error->unknown_src);
		ring_pop(cq, 1);
		ret = 1;
	}
	keel_worker_unlock(cq->worker);
	return ret;
}

static ssize_t wait_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			 const void *condition, int timeout)
{
	struct keel_cq *cq = cq_of(fid);
	uint64_t deadline = keel_deadline(timeout);
	unsigned int signals;
	ssize_t ret;

	if (cq->wait.type == FI_WAIT_NONE)
		return -FI_ENOSYS;
	keel_worker_lock(cq->worker);
	signals = cq->signals;
	while ((ret = progress_and_read(cq, buf, count, sources)) == -FI_EAGAIN) {
		if (cq->signaled || cq->signals != signals) {
			cq->signaled = false;
			break;
		}
		keel_wait_arm(&cq->wait, cq->worker);
		if (!cq->queued && keel_wait_sleep(&cq->wait, cq->worker, deadline))
			break;
	}
	keel_worker_unlock(cq->worker);
	return ret;
}

static ssize_t wait_for_entries(struct fid_cq *fid, void *buf, size_t count, const void *condition,
				int timeout)
{
	return wait_from(fid, buf, count, NULL, condition, timeout);
}

/* Takes the slow lock: under any threading model, another thread makes this call. */
static int signal_cq(struct fid_cq *fid)
{
	struct keel_cq *cq = cq_of(fid);

	if (cq->wait.type == FI_WAIT_NONE)
		return -FI_ENOSYS;
	keel_worker_lock_slow(cq->worker);
	cq->signaled = true;
	cq->signals++;
	keel_wait_signal(&cq->wait);
	keel_worker_unlock_slow(cq->worker);
	return 0;
}

static int try_wait(struct keel_cq *cq)
{
	int ret;

	keel_worker_lock(cq->worker);
	keel_wait_arm(&cq->wait, cq->worker);
	ret = cq->queued || cq->signaled ? -FI_EAGAIN : 0;
	cq->signaled = false;
	if (!ret)
		keel_auto_progress_note_trywait(&cq->worker->auto_progress, &cq->wait.signal);
	keel_worker_unlock(cq->worker);
	return ret;
}

int keel_cq_trywait(struct fid *fid)
{
	struct keel_cq *cq = keel_cq_of(fid);
	int ret = 0;

	if (!cq || cq->wait.type == FI_WAIT_NONE)
		return -FI_EINVAL;
	for (struct keel_sink *sink = &cq->sink; sink && !ret; sink = sink->next_part)
		ret = try_wait(keel_cq_of_sink(sink));
	return ret;
}

static const char *describe_error(struct fid_cq *fid, int cause, const void *data, char *buf,
				  size_t len)
{
	return keel_cause_strerror(cause, buf, len);
}

static int control_cq(struct fid *fid, int command, void *arg)
{
	return keel_wait_control(&keel_cq_of(fid)->wait, command, arg);
}

static void destroy(struct keel_sink *sink)
{
	struct keel_cq *cq = keel_cq_of_sink(sink);

	keel_worker_forget_sink(cq->worker, cq);
	for (size_t i = 0; i < cq->queued; i++) {
		if (keel_cq_ring_at(cq, i)->cause)
			free(keel_cq_ring_at(cq, i)->unknown_src);
	}
	keel_wait_close(&cq->wait, cq->worker);
	atomic_fetch_sub(&cq->worker->domain->users, 1);
	free(cq->ring);
	free(cq);
}

static int close_cq(struct fid *fid)
{
	return keel_sink_close(&keel_cq_of(fid)->sink, destroy);
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_cq, keel_no_bind, control_cq);

struct fi_ops_cq keel_cq_ops = {
	.size = sizeof(struct fi_ops_cq),
	.read = read_entries,
	.readfrom = read_from,
	.readerr = read_error,
	.sread = wait_for_entries,
	.sreadfrom = wait_from,
	.signal = signal_cq,
	.strerror = describe_error,
};

struct keel_cq *keel_cq_of(struct fid *fid)
{
	return fid->ops == &fid_ops ? keel_container_of(fid, struct keel_cq, fid.fid) : NULL;
}

static int create(struct keel_cq **created, struct keel_worker *worker, size_t entry_size,
		  enum fi_wait_obj wait_type)
{
	struct keel_cq *cq = keel_calloc_lines(sizeof(*cq));
	int ret;

	if (!cq)
		return -FI_ENOMEM;
	ret = resize_ring(cq, FIRST_RING_SIZE) ? keel_wait_open(&cq->wait, worker, wait_type)
					       : -FI_ENOMEM;
	if (ret) {
		free(cq->ring);
		free(cq);
		return ret;
	}

	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, NULL, &fid_ops }, &keel_cq_ops };
	cq->worker = worker;
	cq->entry_size = entry_size;
	atomic_fetch_add(&worker->domain->users, 1);
	*created = cq;
	return 0;
}

int keel_cq_add_part(struct keel_cq *whole, struct keel_worker *worker, struct keel_cq **part)
{
	int ret = create(part, worker, whole->entry_size, whole->wait.type);

	if (ret)
		return ret;
	ret = keel_wait_include(&whole->wait, &(*part)->wait);
	if (ret)
		destroy(&(*part)->sink);
	else
		keel_sink_append(&whole->sink, &(*part)->sink);
	return ret;
}

int keel_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
		 void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct keel_cq *cq;
	int ret;

	if (!attr || !fid || (size_t)attr->format >= KEEL_ARRAY_SIZE(entry_sizes) ||
	    (unsigned int)attr->wait_cond > FI_CQ_COND_THRESHOLD)
		return -FI_EINVAL;
	if (attr->flags & ~FI_AFFINITY)
		return -FI_EBADFLAGS;
	ret = create(&cq, &keel_domain_of(domain)->worker, entry_sizes[attr->format],
		     attr->wait_obj);
	if (ret)
		return ret;
	cq->fid.fid.context = context;
	cq->sink.member = (struct keel_wait_member){ .fid = &cq->fid.fid,
						     keel_cq_trywait,
						     cq->wait.epoll_fd };
	ret = attr->wait_obj == FI_WAIT_SET ? keel_wait_set_join(attr->wait_set, &cq->sink.member)
					    : 0;
	if (ret) {
		destroy(&cq->sink);
		return ret;
	}

	if ((attr->flags & FI_AFFINITY) && attr->signaling_vector >= 0) {
		keel_worker_lock_slow(cq->worker);
		keel_poller_set_cpu(&cq->worker->poller, attr->signaling_vector);
		keel_worker_unlock_slow(cq->worker);
	}
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	*fid = &cq->fid;
	return 0;
}
