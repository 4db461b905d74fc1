/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cntr_parts.h"

#include "util/log.h"

static struct keel_cntr *cntr_of(struct fid_cntr *fid)
{
	return keel_container_of(fid, struct keel_cntr, fid);
}

static struct fid_cntr *fid_of(struct keel_sink *sink)
{
	return &keel_cntr_of_sink(sink)->fid;
}

static uint64_t sum(struct fid_cntr *fid, uint64_t (*read)(struct fid_cntr *fid))
{
	uint64_t total = 0;

	keel_sink_for_each(part, &cntr_of(fid)->sink)
		total += read(fid_of(part));
	return total;
}

static uint64_t read_successes(struct fid_cntr *fid)
{
	return sum(fid, keel_cntr_ops.read);
}

static uint64_t read_errors(struct fid_cntr *fid)
{
	return sum(fid, keel_cntr_ops.readerr);
}

static int add_successes(struct fid_cntr *fid, uint64_t value)
{
	return keel_cntr_ops.add(fid_of(keel_sink_first(&cntr_of(fid)->sink)), value);
}

static int add_errors(struct fid_cntr *fid, uint64_t value)
{
	return keel_cntr_ops.adderr(fid_of(keel_sink_first(&cntr_of(fid)->sink)), value);
}

/* The last part gets the value, so that a waiter never sees it added to an old one. */
static int spread(struct fid_cntr *fid, uint64_t value, int (*set)(struct fid_cntr *, uint64_t))
{
	keel_sink_for_each(part, &cntr_of(fid)->sink)
		set(fid_of(part), part->next_part ? 0 : value);
	return 0;
}

static int set_successes(struct fid_cntr *fid, uint64_t value)
{
	return spread(fid, value, keel_cntr_ops.set);
}

static int set_errors(struct fid_cntr *fid, uint64_t value)
{
	return spread(fid, value, keel_cntr_ops.seterr);
}

/* Under the whole's lock. A thread that sleeps on its descriptor has armed the parts already. */
static int arm_and_check(struct keel_cntr *whole, uint64_t threshold)
{
	uint64_t successes = 0;
	bool new_error = false;

	for (struct keel_sink *sink = &whole->sink; sink; sink = sink->next_part) {
		struct keel_cntr *part = keel_cntr_of_sink(sink);

		if (part != whole)
			keel_worker_lock(part->worker);
		if (!whole->wait.watched)
			keel_wait_arm(&part->wait, part->worker);
		successes += part->successes;
		new_error |= part->errors > part->errors_seen;
		part->successes_seen = part->successes;
		if (part != whole)
			keel_worker_unlock(part->worker);
	}
	if (successes >= threshold)
		return 0;
	return new_error ? -FI_EAVAIL : -FI_EAGAIN;
}

static int wait_on_whole(struct keel_cntr *whole, uint64_t threshold, uint64_t deadline)
{
	int ret;

	keel_worker_lock(whole->worker);
	do
		ret = arm_and_check(whole, threshold);
	while (ret == -FI_EAGAIN &&
	       keel_wait_sleep(&whole->wait, whole->worker, deadline) != -FI_ETIMEDOUT);
	keel_worker_unlock(whole->worker);

	/* An error ends one wait. */
	if (ret == -FI_EAVAIL)
		read_errors(&whole->fid);
	return ret == -FI_EAGAIN ? -FI_ETIMEDOUT : ret;
}

static int wait_for_threshold(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct keel_sink *first = keel_sink_first(&cntr_of(fid)->sink);
	uint64_t deadline = keel_deadline(timeout);
	int ret = -FI_EAGAIN;

	if (cntr_of(fid)->wait.type == FI_WAIT_NONE && timeout)
		return keel_cntr_spin(fid, threshold, deadline);
	if (!first->next_part)
		ret = keel_cntr_wait(keel_cntr_of_sink(first), threshold, timeout, deadline);
	return ret == -FI_EAGAIN ? wait_on_whole(cntr_of(fid), threshold, deadline) : ret;
}

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = read_successes,
	.readerr = read_errors,
	.add = add_successes,
	.set = set_successes,
	.wait = wait_for_threshold,
	.adderr = add_errors,
	.seterr = set_errors,
};

static void move_waiters(struct keel_cntr *cntr)
{
	keel_worker_lock_slow(cntr->worker);
	cntr->layout++;
	if (cntr->wait.watched)
		keel_wait_signal(&cntr->wait);
	keel_worker_unlock_slow(cntr->worker);
}

static int add_part(struct keel_cntr *whole, struct keel_worker *worker, struct keel_cntr **part)
{
	if (!whole->is_trigger)
		return keel_cntr_add_part(whole, worker, part);
	keel_warn(EP_CTRL, "a counter of triggered operations can be bound to a further context "
			   "only if the scalable endpoint has FI_TRIGGER");
	return -FI_EINVAL;
}

static int find_or_add(struct keel_cntr *whole, struct keel_worker *worker, struct keel_cntr **part)
{
	struct keel_sink *first = keel_sink_first(&whole->sink), *sink = &whole->sink;
	int ret = 0;

	while (sink && keel_cntr_of_sink(sink)->worker != worker)
		sink = sink->next_part;
	if (sink)
		*part = keel_cntr_of_sink(sink);
	else
		ret = add_part(whole, worker, part);
	if (ret || atomic_exchange(&(*part)->sink.is_written, true) || !whole->sink.next_part)
		return ret;
	whole->fid.ops = &cntr_ops;
	move_waiters(keel_cntr_of_sink(first));
	return 0;
}

int keel_cntr_get_part(struct keel_cntr *whole, struct keel_worker *worker, struct keel_cntr **part)
{
	int ret;

	pthread_mutex_lock(&worker->domain->workers_lock);
	ret = find_or_add(whole, worker, part);
	pthread_mutex_unlock(&worker->domain->workers_lock);
	return ret;
}
