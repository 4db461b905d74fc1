/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cntr.h"

#include <sched.h>
#include <stdlib.h>

#include "core/unsupported.h"
#include "util/clock.h"
#include "util/lines.h"

static struct keel_cntr *cntr_of(struct fid_cntr *fid)
{
	return keel_container_of(fid, struct keel_cntr, fid);
}

static uint64_t read_field(struct keel_cntr *cntr, const uint64_t *field, uint64_t *seen)
{
	uint64_t value;

	keel_worker_lock(cntr->worker);
	keel_worker_progress(cntr->worker);
	value = *field;
	*seen = value;
	keel_worker_unlock(cntr->worker);
	return value;
}

static uint64_t read_successes(struct fid_cntr *fid)
{
	return read_field(cntr_of(fid), &cntr_of(fid)->successes, &cntr_of(fid)->successes_seen);
}

static uint64_t read_errors(struct fid_cntr *fid)
{
	return read_field(cntr_of(fid), &cntr_of(fid)->errors, &cntr_of(fid)->errors_seen);
}

struct keel_cntr_state keel_cntr_peek(struct keel_cntr *whole)
{
	struct keel_cntr_state state = { 0 };

	keel_sink_for_each(sink, &whole->sink) {
		struct keel_cntr *part = keel_cntr_of_sink(sink);

		keel_worker_lock(part->worker);
		keel_worker_progress(part->worker);
		state.successes += part->successes;
		state.errors += part->errors;
		state.changes += part->changes;
		keel_worker_unlock(part->worker);
	}
	return state;
}

/* The lowest threshold that has been reached, or NULL. */
static struct keel_heap_node *next_reached(const struct keel_cntr *cntr)
{
	struct keel_heap_node *plain = cntr->thresholds[0].first, *any = cntr->thresholds[1].first;

	if (plain && plain->key > cntr->successes)
		plain = NULL;
	if (any && any->key > cntr->successes + cntr->errors)
		any = NULL;
	return plain && (!any || plain->key <= any->key) ? plain : any;
}

void keel_cntr_notify(struct keel_cntr *cntr)
{
	struct keel_heap_node *node;

	keel_wait_notify(&cntr->wait);
	while ((node = next_reached(cntr))) {
		struct keel_threshold *threshold =
			keel_container_of(node, struct keel_threshold, node);

		keel_heap_remove(node);
		threshold->reached(threshold);
	}
	cntr->wait.has_triggers = cntr->thresholds[0].first || cntr->thresholds[1].first;
}

void keel_cntr_await(struct keel_cntr *cntr, struct keel_threshold *threshold, uint64_t value,
		     bool with_errors)
{
	keel_heap_insert(&cntr->thresholds[with_errors], &threshold->node, value);
	cntr->wait.has_triggers = true;
	if (next_reached(cntr))
		keel_cntr_notify(cntr);
}

void keel_cntr_change(struct keel_cntr *cntr, uint64_t *field, uint64_t value, bool add)
{
	*field = add ? *field + value : value;
	cntr->changes++;
	/* Or a counter that was set back would show no change until it passed its old value. */
	cntr->successes_seen = keel_min(cntr->successes_seen, cntr->successes);
	cntr->errors_seen = keel_min(cntr->errors_seen, cntr->errors);
	keel_cntr_notify(cntr);
}

/* Takes the slow lock: under any threading model, another thread may end a wait this way. */
static int change_field(struct keel_cntr *cntr, uint64_t *field, uint64_t value, bool add)
{
	keel_worker_lock_slow(cntr->worker);
	keel_cntr_change(cntr, field, value, add);
	keel_poller_run_tasks(&cntr->worker->poller);
	keel_worker_unlock_slow(cntr->worker);
	return 0;
}

static int add_successes(struct fid_cntr *fid, uint64_t value)
{
	return change_field(cntr_of(fid), &cntr_of(fid)->successes, value, true);
}

static int set_successes(struct fid_cntr *fid, uint64_t value)
{
	return change_field(cntr_of(fid), &cntr_of(fid)->successes, value, false);
}

static int add_errors(struct fid_cntr *fid, uint64_t value)
{
	return change_field(cntr_of(fid), &cntr_of(fid)->errors, value, true);
}

static int set_errors(struct fid_cntr *fid, uint64_t value)
{
	return change_field(cntr_of(fid), &cntr_of(fid)->errors, value, false);
}

/* An error that the application has not read ends the wait, even one from before the call. */
static int check_threshold(struct keel_cntr *cntr, uint64_t threshold)
{
	bool new_error = cntr->errors > cntr->errors_seen;

	if (cntr->successes >= threshold)
		return 0;
	cntr->errors_seen = cntr->errors;
	return new_error ? -FI_EAVAIL : -FI_EAGAIN;
}

int keel_cntr_wait(struct keel_cntr *cntr, uint64_t threshold, int timeout, uint64_t deadline)
{
	unsigned int layout;
	int ret;

	keel_worker_lock(cntr->worker);
	layout = cntr->layout;
	keel_worker_progress(cntr->worker);
	ret = check_threshold(cntr, threshold);
	while (ret == -FI_EAGAIN && timeout && cntr->layout == layout) {
		keel_wait_arm(&cntr->wait, cntr->worker);
		ret = check_threshold(cntr, threshold);
		if (ret == -FI_EAGAIN &&
		    keel_wait_sleep(&cntr->wait, cntr->worker, deadline) == -FI_ETIMEDOUT)
			ret = -FI_ETIMEDOUT;
	}
	cntr->successes_seen = cntr->successes;
	keel_worker_unlock(cntr->worker);
	return ret == -FI_EAGAIN && !timeout ? -FI_ETIMEDOUT : ret;
}

int keel_cntr_spin(struct fid_cntr *fid, uint64_t threshold, uint64_t deadline)
{
	int ret;

	while ((ret = fi_cntr_wait(fid, threshold, 0)) == -FI_ETIMEDOUT &&
	       keel_timeout_until(deadline))
		sched_yield();
	return ret;
}

static int wait_for_threshold(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	uint64_t deadline = timeout ? keel_deadline(timeout) : 0;
	int ret;

	if (cntr_of(fid)->wait.type == FI_WAIT_NONE && timeout)
		return keel_cntr_spin(fid, threshold, deadline);
	ret = keel_cntr_wait(cntr_of(fid), threshold, timeout, deadline);
	return ret == -FI_EAGAIN ? fi_cntr_wait(fid, threshold, keel_timeout_until(deadline)) : ret;
}

static int try_wait(struct keel_cntr *cntr)
{
	bool changed;

	keel_worker_lock(cntr->worker);
	keel_wait_arm(&cntr->wait, cntr->worker);
	changed = cntr->successes != cntr->successes_seen || cntr->errors != cntr->errors_seen;
	cntr->successes_seen = cntr->successes;
	cntr->errors_seen = cntr->errors;
	if (!changed)
		keel_auto_progress_note_trywait(&cntr->worker->auto_progress, &cntr->wait.signal);
	keel_worker_unlock(cntr->worker);
	return changed ? -FI_EAGAIN : 0;
}

int keel_cntr_trywait(struct fid *fid)
{
	struct keel_cntr *cntr = keel_cntr_of(fid);
	int ret = 0;

	if (!cntr || cntr->wait.type == FI_WAIT_NONE)
		return -FI_EINVAL;
	for (struct keel_sink *sink = &cntr->sink; sink; sink = sink->next_part)
		ret = try_wait(keel_cntr_of_sink(sink)) ? -FI_EAGAIN : ret;
	return ret;
}

static int control_cntr(struct fid *fid, int command, void *arg)
{
	return keel_wait_control(&keel_cntr_of(fid)->wait, command, arg);
}

static void destroy(struct keel_sink *sink)
{
	struct keel_cntr *cntr = keel_cntr_of_sink(sink);

	keel_worker_forget_sink(cntr->worker, cntr);
	keel_wait_close(&cntr->wait, cntr->worker);
	atomic_fetch_sub(&cntr->worker->domain->users, 1);
	free(cntr);
}

static int close_cntr(struct fid *fid)
{
	return keel_sink_close(&keel_cntr_of(fid)->sink, destroy);
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_cntr, keel_no_bind, control_cntr);

struct fi_ops_cntr keel_cntr_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = read_successes,
	.readerr = read_errors,
	.add = add_successes,
	.set = set_successes,
	.wait = wait_for_threshold,
	.adderr = add_errors,
	.seterr = set_errors,
};

struct keel_cntr *keel_cntr_of(struct fid *fid)
{
	return fid->ops == &fid_ops ? keel_container_of(fid, struct keel_cntr, fid.fid) : NULL;
}

static int create(struct keel_cntr **created, struct keel_worker *worker,
		  enum fi_wait_obj wait_type)
{
	struct keel_cntr *cntr = keel_calloc_lines(sizeof(*cntr));
	int ret = cntr ? keel_wait_open(&cntr->wait, worker, wait_type) : -FI_ENOMEM;

	if (ret) {
		free(cntr);
		return ret;
	}
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, NULL, &fid_ops }, &keel_cntr_ops };
	cntr->worker = worker;
	atomic_fetch_add(&worker->domain->users, 1);
	*created = cntr;
	return 0;
}

int keel_cntr_add_part(struct keel_cntr *whole, struct keel_worker *worker, struct keel_cntr **part)
{
	int ret = create(part, worker, whole->wait.type);

	if (ret)
		return ret;
	ret = keel_wait_include(&whole->wait, &(*part)->wait);
	if (ret) {
		destroy(&(*part)->sink);
		return ret;
	}

	/* The whole is no longer read, unless something is bound to it. */
	keel_worker_lock_slow(whole->worker);
	if (!whole->sink.is_written) {
		(*part)->successes = whole->successes;
		(*part)->errors = whole->errors;
		(*part)->successes_seen = whole->successes_seen;
		(*part)->errors_seen = whole->errors_seen;
		whole->successes = whole->errors = whole->successes_seen = whole->errors_seen = 0;
	}
	keel_sink_append(&whole->sink, &(*part)->sink);
	keel_worker_unlock_slow(whole->worker);
	return 0;
}

int keel_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		   void *context)
{
	struct keel_cntr *cntr;
	int ret;

	if (!attr || !fid)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP)
		return -FI_ENOSYS;
	if (attr->flags)
		return -FI_EBADFLAGS;

	ret = create(&cntr, &keel_domain_of(domain)->worker, attr->wait_obj);
	if (ret)
		return ret;
	cntr->fid.fid.context = context;
	cntr->sink.member = (struct keel_wait_member){ .fid = &cntr->fid.fid,
						       keel_cntr_trywait,
						       cntr->wait.epoll_fd };
	if (attr->wait_obj == FI_WAIT_SET)
		ret = keel_wait_set_join(attr->wait_set, &cntr->sink.member);
	if (ret)
		destroy(&cntr->sink);
	else
		*fid = &cntr->fid;
	return ret;
}
