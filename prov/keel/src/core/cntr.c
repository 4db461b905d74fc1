/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cntr.h"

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

	keel_domain_lock(cntr->domain);
	keel_domain_progress(cntr->domain);
	value = *field;
	*seen = value;
	keel_domain_unlock(cntr->domain);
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

/* Takes the slow lock: under any threading model, another thread may end a wait this way. */
static int change_field(struct keel_cntr *cntr, uint64_t *field, uint64_t value, bool add)
{
	keel_domain_lock_slow(cntr->domain);
	*field = add ? *field + value : value;
	/* Or a counter that was set back would show no change until it passed its old value. */
	cntr->successes_seen = keel_min(cntr->successes_seen, cntr->successes);
	cntr->errors_seen = keel_min(cntr->errors_seen, cntr->errors);
	keel_wait_notify(&cntr->wait);
	keel_domain_unlock_slow(cntr->domain);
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

static int wait_for_threshold(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct keel_cntr *cntr = cntr_of(fid);
	uint64_t deadline = timeout ? keel_deadline(timeout) : 0;
	int ret;

	if (cntr->wait.type == FI_WAIT_NONE)
		return -FI_EINVAL;
	keel_domain_lock(cntr->domain);
	keel_domain_progress(cntr->domain);
	ret = check_threshold(cntr, threshold);
	while (ret == -FI_EAGAIN && timeout) {
		keel_wait_arm(&cntr->wait, cntr->domain);
		ret = check_threshold(cntr, threshold);
		if (ret == -FI_EAGAIN &&
		    keel_wait_sleep(&cntr->wait, cntr->domain, deadline) == -FI_ETIMEDOUT)
			break;
	}
	cntr->successes_seen = cntr->successes;
	keel_domain_unlock(cntr->domain);
	return ret == -FI_EAGAIN ? -FI_ETIMEDOUT : ret;
}

int keel_cntr_trywait(struct fid *fid)
{
	struct keel_cntr *cntr = keel_cntr_of(fid);
	bool changed;

	if (!cntr || cntr->wait.type == FI_WAIT_NONE)
		return -FI_EINVAL;
	keel_domain_lock(cntr->domain);
	keel_wait_arm(&cntr->wait, cntr->domain);
	changed = cntr->successes != cntr->successes_seen || cntr->errors != cntr->errors_seen;
	cntr->successes_seen = cntr->successes;
	cntr->errors_seen = cntr->errors;
	if (!changed)
		keel_auto_progress_note_trywait(&cntr->domain->auto_progress, &cntr->wait.signal);
	keel_domain_unlock(cntr->domain);
	return changed ? -FI_EAGAIN : 0;
}

static int control_cntr(struct fid *fid, int command, void *arg)
{
	return keel_wait_control(&keel_cntr_of(fid)->wait, command, arg);
}

static int close_cntr(struct fid *fid)
{
	struct keel_cntr *cntr = keel_cntr_of(fid);

	if (atomic_load(&cntr->users))
		return -FI_EBUSY;
	keel_domain_forget_sink(cntr->domain, cntr);
	keel_wait_close(&cntr->wait, cntr->domain);
	atomic_fetch_sub(&cntr->domain->users, 1);
	free(cntr);
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_cntr, keel_no_bind, control_cntr);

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

struct keel_cntr *keel_cntr_of(struct fid *fid)
{
	return fid->ops == &fid_ops ? keel_container_of(fid, struct keel_cntr, fid.fid) : NULL;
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
	cntr = keel_calloc_lines(sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->domain = keel_domain_of(domain);
	ret = keel_wait_open(&cntr->wait, cntr->domain, attr->wait_obj);
	if (ret) {
		free(cntr);
		return ret;
	}
	cntr->fid.fid = (struct fid){ FI_CLASS_CNTR, context, &fid_ops };
	cntr->fid.ops = &cntr_ops;
	atomic_fetch_add(&cntr->domain->users, 1);
	*fid = &cntr->fid;
	return 0;
}
