/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/srx.h"

#include <stdlib.h>

#include "core/deferred.h"
#include "core/shared_rx.h"
#include "proto/caps.h"
#include "proto/recv.h"

struct keel_srx {
	struct keel_ep ep;
	struct keel_recv_queue queue;
};

static int close_srx(struct fid *fid)
{
	struct keel_srx *srx = keel_container_of(fid, struct keel_srx, ep.fid.fid);

	if (atomic_load(&srx->ep.sharers))
		return -FI_EBUSY;
	keel_worker_lock_slow(srx->ep.worker);
	keel_deferred_forget(&srx->ep);
	keel_ep_mark_closing(&srx->ep);
	keel_worker_unlock_slow(srx->ep.worker);
	keel_ep_destroy(&srx->ep);
	keel_recv_queue_destroy(&srx->queue);
	free(srx);
	return 0;
}

const struct keel_ep_class keel_srx_class = KEEL_SHARED_RX_CLASS(keel_recv_call);

int keel_srx_open(struct keel_domain *domain, const struct fi_rx_attr *attr, struct fid_ep **fid,
		  void *context)
{
	static struct fi_ops fid_ops =
		KEEL_FID_OPS(close_srx, keel_shared_rx_bind, keel_shared_rx_control);
	struct keel_srx *srx = calloc(1, sizeof(*srx));
	int ret;

	if (!srx)
		return -FI_ENOMEM;
	keel_proto_set_flags(&srx->ep);
	ret = keel_shared_rx_init(&srx->ep, domain, attr, &keel_srx_class, &fid_ops, context);
	if (ret) {
		free(srx);
		return ret;
	}
	srx->ep.fid.ops = &keel_recv_ep_ops;
	ret = keel_recv_queue_init(&srx->queue, &srx->ep);
	if (ret)
		close_srx(&srx->ep.fid.fid);
	else
		*fid = &srx->ep.fid;
	return ret;
}
