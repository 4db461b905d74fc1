/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/proxy.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>

#include "core/calls.h"
#include "core/unsupported.h"

/* Stands for the target's `implied`, which depends on how its CQ is bound, now or later. */
#define IMPLIED (1ULL << 62)

static struct keel_ep *target_of(struct fid *fid)
{
	return keel_proxy_of(fid)->target;
}

static uint64_t resolve(const struct keel_direction *direction, uint64_t flags)
{
	return flags & IMPLIED ? (flags & ~IMPLIED) | direction->implied : flags;
}

static ssize_t pass_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct keel_ep *target = target_of(&ep->fid.fid);
	int error = keel_proxy_of(&ep->fid.fid)->tx_error;

	return error ? error : target->class->send(target, msg, resolve(&target->tx, flags));
}

static ssize_t pass_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct keel_ep *target = target_of(&ep->fid.fid);
	int error = keel_proxy_of(&ep->fid.fid)->rx_error;

	return error ? error : target->class->recv(target, msg, resolve(&target->rx, flags));
}

static ssize_t pass_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct keel_ep *target = target_of(&ep->fid.fid);
	int error = keel_proxy_of(&ep->fid.fid)->tx_error;

	return error ? error : target->class->rma(target, msg, resolve(&target->tx, flags));
}

static ssize_t pass_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags)
{
	struct keel_ep *target = target_of(&ep->fid.fid);
	int error = keel_proxy_of(&ep->fid.fid)->tx_error;

	return error ? error : target->class->atomic(target, call, resolve(&target->tx, flags));
}

static ssize_t cancel(struct fid *fid, void *context)
{
	return fi_cancel(&target_of(fid)->fid.fid, context);
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return fi_getopt(&target_of(fid)->fid.fid, level, name, value, len);
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t len)
{
	return fi_setopt(&target_of(fid)->fid.fid, level, name, value, len);
}

KEEL_DEFINE_ENOSYS(static int, no_setname, struct fid *fid, void *addr, size_t len)

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return fi_getname(&target_of(fid)->fid.fid, addr, len);
}

static struct keel_direction direction_like(const struct keel_direction *target)
{
	return (struct keel_direction){ .flags = target->op_flags | IMPLIED,
					.op_flags = target->op_flags,
					.implied = IMPLIED,
					.supported = target->supported };
}

void keel_proxy_init(struct keel_proxy *proxy, struct keel_ep *target, struct fi_ops *fid_ops,
		     void *context)
{
	static struct fi_ops_ep ep_ops = KEEL_EP_OPS(cancel, get_option, set_option);
	static struct fi_ops_cm cm_ops = KEEL_CONNECTIONLESS_OPS(no_setname, get_name);
	const struct fi_info info = { .caps = target->caps, .ep_attr = &(struct fi_ep_attr){ 0 } };
	struct keel_ep *ep = &proxy->ep;

	proxy->target = target;
	proxy->class = (struct keel_ep_class){
		.send = pass_send,
		.recv = pass_recv,
		.rma = pass_rma,
		.atomic_count = target->class->atomic_count,
		.atomic = target->class->atomic ? pass_atomic : NULL,
	};
	keel_ep_init(ep, target->domain, &info, &proxy->class, fid_ops, context);
	ep->worker = target->worker;
	ep->tx = direction_like(&target->tx);
	ep->rx = direction_like(&target->rx);
	ep->fid.ops = &ep_ops;
	ep->fid.cm = &cm_ops;
	ep->fid.atomic = target->fid.atomic;
	ep->fid.msg = &keel_msg_ops;
	ep->fid.tagged =
		target->fid.tagged == &keel_no_tagged_ops ? &keel_no_tagged_ops : &keel_tagged_ops;
	atomic_fetch_add(&target->sharers, 1);
}

void keel_proxy_destroy(struct keel_proxy *proxy)
{
	atomic_fetch_sub(&proxy->target->sharers, 1);
	keel_ep_destroy(&proxy->ep);
}

static int close_alias(struct fid *fid)
{
	struct keel_proxy *alias = keel_proxy_of(fid);

	if (atomic_load(&alias->ep.sharers))
		return -FI_EBUSY;
	keel_proxy_destroy(alias);
	free(alias);
	return 0;
}

static int control_alias(struct fid *fid, int command, void *arg)
{
	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return keel_ep_access_op_flags(keel_ep_of_fid(fid), arg, command == FI_SETOPSFLAG,
					       FI_TRIGGER);
	return command == FI_ALIAS ? keel_alias_open(keel_ep_of_fid(fid), arg)
				   : fi_control(&target_of(fid)->fid.fid, command, arg);
}

int keel_alias_open(struct keel_ep *target, const struct fi_alias *request)
{
	static struct fi_ops fid_ops = KEEL_FID_OPS(close_alias, keel_no_bind, control_alias);
	struct keel_proxy *alias;
	int ret;

	if (!request || !request->fid)
		return -FI_EINVAL;
	alias = keel_calloc_lines(sizeof(*alias));
	if (!alias)
		return -FI_ENOMEM;
	keel_proxy_init(alias, target, &fid_ops, target->fid.fid.context);
	ret = keel_ep_access_op_flags(&alias->ep, &(uint64_t){ request->flags }, true, FI_TRIGGER);
	if (ret)
		close_alias(&alias->ep.fid.fid);
	else
		*request->fid = &alias->ep.fid.fid;
	return ret;
}
