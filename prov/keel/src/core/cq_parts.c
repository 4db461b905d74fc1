/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cq_parts.h"

static struct keel_cq *cq_of(struct fid_cq *fid)
{
	return keel_container_of(fid, struct keel_cq, fid);
}

static struct fid_cq *fid_of(struct keel_sink *sink)
{
	return &keel_cq_of_sink(sink)->fid;
}

static ssize_t read_part(struct keel_sink *part, void *buf, size_t count, fi_addr_t *sources)
{
	return sources ? keel_cq_ops.readfrom(fid_of(part), buf, count, sources)
		       : keel_cq_ops.read(fid_of(part), buf, count);
}

/* The parts take turns, so that a busy one hides no other. */
static ssize_t read_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct keel_sink *first = keel_sink_first(&cq_of(fid)->sink), *start, *part;
	ssize_t ret;

	if (likely(!first->next_part))
		return read_part(first, buf, count, sources);
	start = cq_of(fid)->read_next;
	start = start ? start : first;
	part = start;
	do {
		ret = read_part(part, buf, count, sources);
		part = part->next_part ? part->next_part : first;
	} while (ret == -FI_EAGAIN && part != start);
	if (ret > 0)
		cq_of(fid)->read_next = part;
	return ret;
}

static ssize_t read_entries(struct fid_cq *fid, void *buf, size_t count)
{
	return read_from(fid, buf, count, NULL);
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	keel_sink_for_each(part, &cq_of(fid)->sink) {
		ssize_t ret = keel_cq_ops.readerr(fid_of(part), entry, flags);

		if (ret != -FI_EAGAIN)
			return ret;
	}
	return -FI_EAGAIN;
}

/* Under the whole's lock. A thread that sleeps on its descriptor has armed the parts already. */
static bool arm_and_check(struct keel_cq *whole)
{
	bool has_entries;

	keel_wait_arm(&whole->wait, whole->worker);
	has_entries = whole->queued;
	for (struct keel_sink *sink = whole->sink.next_part; sink; sink = sink->next_part) {
		struct keel_cq *part = keel_cq_of_sink(sink);

		keel_worker_lock(part->worker);
		if (!whole->wait.watched)
			keel_wait_arm(&part->wait, part->worker);
		has_entries |= part->queued != 0;
		keel_worker_unlock(part->worker);
	}
	return has_entries;
}

/* Returns 0 if a read is worth trying. `signals` is the count as the wait began. */
static int sleep_once(struct keel_cq *whole, unsigned int signals, uint64_t deadline)
{
	int ret = 0;

	keel_worker_lock(whole->worker);
	if (whole->signaled || whole->signals != signals) {
		whole->signaled = false;
		ret = -FI_EAGAIN;
	} else if (!arm_and_check(whole)) {
		ret = keel_wait_sleep(&whole->wait, whole->worker, deadline);
	}
	keel_worker_unlock(whole->worker);
	return ret;
}

static ssize_t wait_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			 const void *condition, int timeout)
{
	struct keel_sink *first = keel_sink_first(&cq_of(fid)->sink);
	uint64_t deadline = keel_deadline(timeout);
	struct keel_cq *whole = cq_of(fid);
	unsigned int signals;
	ssize_t ret;

	if (!first->next_part || whole->wait.type == FI_WAIT_NONE)
		return keel_cq_ops.sreadfrom(fid_of(first), buf, count, sources, condition,
					     timeout);
	keel_worker_lock(whole->worker);
	signals = whole->signals;
	keel_worker_unlock(whole->worker);
	do
		ret = read_from(fid, buf, count, sources);
	while (ret == -FI_EAGAIN && !sleep_once(whole, signals, deadline));
	return ret;
}

static ssize_t wait_for_entries(struct fid_cq *fid, void *buf, size_t count, const void *condition,
				int timeout)
{
	return wait_from(fid, buf, count, NULL, condition, timeout);
}

/* Waiters are in the only part, or else in the whole. */
static int signal_cq(struct fid_cq *fid)
{
	struct keel_sink *first = keel_sink_first(&cq_of(fid)->sink);

	return keel_cq_ops.signal(first->next_part ? fid : fid_of(first));
}

static const char *describe_error(struct fid_cq *fid, int cause, const void *data, char *buf,
				  size_t len)
{
	return keel_cq_ops.strerror(fid, cause, data, buf, len);
}

static struct fi_ops_cq cq_ops = {
	.size = sizeof(struct fi_ops_cq),
	.read = read_entries,
	.readfrom = read_from,
	.readerr = read_error,
	.sread = wait_for_entries,
	.sreadfrom = wait_from,
	.signal = signal_cq,
	.strerror = describe_error,
};

/* A thread that waits where it would miss the new entries returns, as after fi_cq_signal(). */
static void end_waits(struct keel_cq *cq)
{
	keel_worker_lock_slow(cq->worker);
	cq->signals++;
	if (cq->wait.watched)
		keel_wait_signal(&cq->wait);
	keel_worker_unlock_slow(cq->worker);
}

static int find_or_add(struct keel_cq *whole, struct keel_worker *worker, struct keel_cq **part)
{
	struct keel_sink *first = keel_sink_first(&whole->sink), *sink = &whole->sink;
	int ret = 0;

	while (sink && keel_cq_of_sink(sink)->worker != worker)
		sink = sink->next_part;
	if (sink)
		*part = keel_cq_of_sink(sink);
	else
		ret = keel_cq_add_part(whole, worker, part);
	if (ret || atomic_exchange(&(*part)->sink.is_written, true) || !whole->sink.next_part)
		return ret;
	whole->fid.ops = &cq_ops;
	end_waits(keel_cq_of_sink(first));
	if (first != &whole->sink)
		end_waits(whole);
	return 0;
}

int keel_cq_get_part(struct keel_cq *whole, struct keel_worker *worker, struct keel_cq **part)
{
	int ret;

	pthread_mutex_lock(&worker->domain->workers_lock);
	ret = find_or_add(whole, worker, part);
	pthread_mutex_unlock(&worker->domain->workers_lock);
	return ret;
}
