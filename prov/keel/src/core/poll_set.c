/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/poll_set.h"

#include <stdlib.h>
#include <string.h>

#include "core/cntr.h"
#include "core/cq.h"
#include "core/unsupported.h"

struct member {
	struct keel_list node;
	struct fid *fid;
	struct keel_sink *sink;
	struct keel_cntr_state state; /* of a counter, when it was last named */
};

struct poll_set {
	struct fid_poll fid;
	struct keel_domain *domain;
	pthread_mutex_t lock; /* taken before a worker's */
	struct keel_list members;
};

static struct poll_set *set_of(struct fid *fid)
{
	return keel_container_of(fid, struct poll_set, fid.fid);
}

static bool has_news(struct member *member)
{
	struct keel_cq *cq = keel_cq_of(member->fid);
	const struct keel_cntr_state before = member->state;

	if (cq)
		return fi_cq_read(&cq->fid, NULL, 0) != -FI_EAGAIN;
	member->state = keel_cntr_peek(keel_cntr_of(member->fid));
	return memcmp(&member->state, &before, sizeof(before)) != 0;
}

/* Those that are named go to the back, so that a short array leaves none out for ever. */
static int poll_members(struct fid_poll *fid, void **context, int count)
{
	struct poll_set *set = set_of(&fid->fid);
	struct member *member, *next;
	struct keel_list named;
	int found = 0;

	if (count < 0 || (count && !context))
		return -FI_EINVAL;
	keel_list_init(&named);
	pthread_mutex_lock(&set->lock);
	keel_list_for_each_safe(member, next, &set->members, node) {
		if (found < count && has_news(member)) {
			context[found++] = member->fid->context;
			keel_list_move(&named, &member->node);
		}
	}
	keel_list_splice(&set->members, &named);
	pthread_mutex_unlock(&set->lock);
	return found;
}

static struct member *find_member(struct poll_set *set, const struct fid *fid)
{
	struct member *member;

	keel_list_for_each(member, &set->members, node) {
		if (member->fid == fid)
			return member;
	}
	return NULL;
}

static int add_new_member(struct poll_set *set, struct fid *fid, struct keel_sink *sink)
{
	struct member *member = calloc(1, sizeof(*member));

	if (!member)
		return -FI_ENOMEM;
	member->fid = fid;
	member->sink = sink;
	atomic_fetch_add(&sink->users, 1);
	keel_list_append(&set->members, &member->node);
	return 0;
}

static int add_member(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct keel_cntr *cntr = other ? keel_cntr_of(other) : NULL;
	struct keel_cq *cq = other ? keel_cq_of(other) : NULL;
	struct poll_set *set = set_of(&fid->fid);
	int ret;

	if (flags)
		return -FI_EBADFLAGS;
	if (!cq && !cntr)
		return -FI_EINVAL;
	if ((cq ? cq->worker : cntr->worker)->domain != set->domain)
		return -FI_EDOMAIN;
	pthread_mutex_lock(&set->lock);
	ret = find_member(set, other) ? 0
				      : add_new_member(set, other, cq ? &cq->sink : &cntr->sink);
	pthread_mutex_unlock(&set->lock);
	return ret;
}

static int remove_member(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct poll_set *set = set_of(&fid->fid);
	struct member *member;

	if (flags)
		return -FI_EBADFLAGS;
	pthread_mutex_lock(&set->lock);
	member = find_member(set, other);
	if (member)
		keel_list_remove(&member->node);
	pthread_mutex_unlock(&set->lock);
	if (!member)
		return -FI_ENOENT;
	atomic_fetch_sub(&member->sink->users, 1);
	free(member);
	return 0;
}

static int close_set(struct fid *fid)
{
	struct poll_set *set = set_of(fid);
	struct member *member, *next;

	keel_list_for_each_safe(member, next, &set->members, node) {
		atomic_fetch_sub(&member->sink->users, 1);
		free(member);
	}
	pthread_mutex_destroy(&set->lock);
	atomic_fetch_sub(&set->domain->users, 1);
	free(set);
	return 0;
}

int keel_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid)
{
	static struct fi_ops fid_ops = KEEL_FID_OPS(close_set, keel_no_bind, keel_no_control);
	static struct fi_ops_poll poll_ops = { sizeof(poll_ops), poll_members, add_member,
					       remove_member };
	struct poll_set *set;

	if (!fid)
		return -FI_EINVAL;
	if (attr && attr->flags)
		return -FI_EBADFLAGS;
	set = calloc(1, sizeof(*set));
	if (!set)
		return -FI_ENOMEM;

	set->fid = (struct fid_poll){ { FI_CLASS_POLL, NULL, &fid_ops }, &poll_ops };
	set->domain = keel_domain_of(domain);
	pthread_mutex_init(&set->lock, NULL);
	keel_list_init(&set->members);
	atomic_fetch_add(&set->domain->users, 1);
	*fid = &set->fid;
	return 0;
}
