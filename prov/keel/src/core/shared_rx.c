/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/shared_rx.h"

#include "core/calls.h"
#include "core/ep_control.h"

KEEL_DEFINE_ENOSYS(ssize_t, keel_shared_rx_send, struct keel_ep *ep,
		   const struct fi_msg_tagged *msg, uint64_t flags)
KEEL_DEFINE_ENOSYS(ssize_t, keel_shared_rx_rma, struct keel_ep *ep, const struct fi_msg_rma *msg,
		   uint64_t flags)
KEEL_DEFINE_ENOSYS(static int, no_setname, struct fid *fid, void *addr, size_t len)
KEEL_DEFINE_ENOSYS(static int, no_getname, struct fid *fid, void *addr, size_t *len)

int keel_shared_rx_init(struct keel_ep *ep, struct keel_domain *domain,
			const struct fi_rx_attr *attr, const struct keel_ep_class *class,
			struct fi_ops *fid_ops, void *context)
{
	static struct fi_ops_cm cm_ops = KEEL_CONNECTIONLESS_OPS(no_setname, no_getname);
	const struct fi_info info = { .caps = attr->caps,
				      .rx_attr = (struct fi_rx_attr *)attr,
				      .ep_attr = &(struct fi_ep_attr){ 0 } };
	int ret = keel_ep_init(ep, domain, &info, class, fid_ops, context);

	if (ret)
		return ret;
	ep->fid.fid.fclass = FI_CLASS_SRX_CTX;
	ep->fid.cm = &cm_ops;
	ep->fid.msg = &keel_msg_ops;
	ep->fid.tagged = &keel_tagged_ops;
	return 0;
}

int keel_shared_rx_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (!other || !keel_cq_of(other))
		return -FI_EINVAL;
	/* The receiving endpoint's binding decides whether a success is reported. */
	return flags & FI_TRANSMIT ? -FI_EBADFLAGS
				   : keel_ep_bind(fid, other, flags | FI_SELECTIVE_COMPLETION);
}

int keel_shared_rx_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : keel_ep_control(fid, command, arg);
}
