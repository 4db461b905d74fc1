/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/wait_set.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "core/fabric.h"
#include "core/unsupported.h"
#include "core/wait.h"
#include "util/log.h"
#include "util/proc.h"

struct keel_wait_set {
	struct fid_wait fid;
	struct keel_fabric *fabric;
	enum fi_wait_obj type;
	int epoll_fd;
	pthread_mutex_t lock; /* taken before a worker's or an EQ's */
	struct keel_list members;
};

static struct keel_wait_set *set_of(struct fid *fid)
{
	return keel_container_of(fid, struct keel_wait_set, fid.fid);
}

static int try_members(struct keel_wait_set *set)
{
	struct keel_wait_member *member;
	int ret = 0;

	pthread_mutex_lock(&set->lock);
	keel_list_for_each(member, &set->members, node) {
		ret = member->trywait(member->fid);
		if (ret)
			break;
	}
	pthread_mutex_unlock(&set->lock);
	return ret;
}

static int wait_for_member(struct fid_wait *fid, int timeout)
{
	struct keel_wait_set *set = set_of(&fid->fid);
	struct pollfd readable = { .fd = set->epoll_fd, .events = POLLIN };
	uint64_t deadline = keel_deadline(timeout);

	while (!try_members(set)) {
		timeout = keel_timeout_until(deadline);
		if (!timeout)
			return -FI_ETIMEDOUT;
		if (poll(&readable, 1, timeout) < 0)
			return -FI_EINTR;
	}
	return 0;
}

static int control_set(struct fid *fid, int command, void *arg)
{
	return keel_wait_fd_control(set_of(fid)->type, set_of(fid)->epoll_fd, command, arg);
}

static int close_set(struct fid *fid)
{
	struct keel_wait_set *set = set_of(fid);

	if (!keel_list_empty(&set->members))
		return -FI_EBUSY;
	close(set->epoll_fd);
	pthread_mutex_destroy(&set->lock);
	atomic_fetch_sub(&set->fabric->users, 1);
	free(set);
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_set, keel_no_bind, control_set);

int keel_wait_set_trywait(struct fid *fid)
{
	return fid->ops == &fid_ops ? try_members(set_of(fid)) : -FI_EINVAL;
}

int keel_wait_set_join(struct fid_wait *fid, struct keel_wait_member *member)
{
	struct epoll_event readable = { .events = EPOLLIN };
	struct keel_wait_set *set;

	if (!fid || fid->fid.ops != &fid_ops) {
		keel_warn(CORE, "FI_WAIT_SET needs a wait_set that keel's fi_wait_open has made");
		return -FI_EINVAL;
	}
	set = set_of(&fid->fid);
	if (epoll_ctl(set->epoll_fd, EPOLL_CTL_ADD, member->fd, &readable))
		return keel_explain_descriptor("a member of a wait set");
	member->set = set;
	pthread_mutex_lock(&set->lock);
	keel_list_append(&set->members, &member->node);
	pthread_mutex_unlock(&set->lock);
	return 0;
}

void keel_wait_set_leave(struct keel_wait_member *member)
{
	if (!member->set)
		return;
	epoll_ctl(member->set->epoll_fd, EPOLL_CTL_DEL, member->fd, NULL);
	pthread_mutex_lock(&member->set->lock);
	keel_list_remove(&member->node);
	pthread_mutex_unlock(&member->set->lock);
}

int keel_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid)
{
	static struct fi_ops_wait wait_ops = { sizeof(wait_ops), wait_for_member };
	struct keel_wait_set *set;
	int ret;

	if (!attr || !fid || attr->wait_obj == FI_WAIT_NONE || attr->wait_obj == FI_WAIT_SET)
		return -FI_EINVAL;
	ret = attr->flags ? -FI_EBADFLAGS : keel_wait_check_type(attr->wait_obj);
	if (ret)
		return ret;
	set = calloc(1, sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	set->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (set->epoll_fd < 0) {
		ret = keel_explain_descriptor("a wait set");
		free(set);
		return ret;
	}

	set->fid = (struct fid_wait){ { FI_CLASS_WAIT, NULL, &fid_ops }, &wait_ops };
	set->fabric = keel_fabric_of(fabric);
	set->type = attr->wait_obj;
	pthread_mutex_init(&set->lock, NULL);
	keel_list_init(&set->members);
	atomic_fetch_add(&set->fabric->users, 1);
	*fid = &set->fid;
	return 0;
}
