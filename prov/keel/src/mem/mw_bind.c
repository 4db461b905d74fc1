/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/mw_bind.h"

#include "nic/loopback.h"
#include "nic/queues.h"
#include "util/log.h"

void keel_mw_bind_init(struct keel_mw_bind *mw_bind, struct keel_nic *nic,
		       const union keel_addr *addr)
{
	*mw_bind = (struct keel_mw_bind){ .nic = nic, .addr = *addr };
	pthread_mutex_init(&mw_bind->lock, NULL);
}

static void destroy_qp(struct keel_mw_bind *mw_bind)
{
	if (mw_bind->qp)
		ibv_destroy_qp(mw_bind->qp);
	if (mw_bind->cq)
		ibv_destroy_cq(mw_bind->cq);
	mw_bind->qp = NULL;
	mw_bind->cq = NULL;
}

void keel_mw_bind_release_qp(struct keel_mw_bind *mw_bind)
{
	pthread_mutex_lock(&mw_bind->lock);
	destroy_qp(mw_bind);
	pthread_mutex_unlock(&mw_bind->lock);
}

void keel_mw_bind_destroy(struct keel_mw_bind *mw_bind)
{
	destroy_qp(mw_bind);
	pthread_mutex_destroy(&mw_bind->lock);
}

/* bnxt_re and cxgb4 advertise windows and have none. On iWARP a QP cannot be its own peer. */
static bool probe(const struct keel_nic *nic)
{
	struct ibv_mw *window;

	if (nic->caps.iwarp || !(nic->caps.attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW))
		return false;
	window = ibv_alloc_mw(nic->pd, IBV_MW_TYPE_1);
	if (window)
		ibv_dealloc_mw(window);
	return window;
}

bool keel_mw_bind_is_supported(struct keel_mw_bind *mw_bind)
{
	bool works;

	pthread_mutex_lock(&mw_bind->lock);
	if (!mw_bind->probed)
		mw_bind->works = probe(mw_bind->nic);
	mw_bind->probed = true;
	works = mw_bind->works;
	pthread_mutex_unlock(&mw_bind->lock);
	return works;
}

static int bind_through_qp(struct keel_mw_bind *mw_bind, struct ibv_mw *window,
			   struct ibv_mw_bind *request)
{
	if (!mw_bind->cq)
		mw_bind->cq = keel_hw_cq_create(mw_bind->nic, 2, NULL, 0);
	if (mw_bind->cq && !mw_bind->qp)
		mw_bind->qp = keel_loopback_create(mw_bind->nic, mw_bind->cq, &mw_bind->addr, NULL);
	if (mw_bind->qp) {
		/* libibverbs does not check the QP's PD, and older rxe checks no PD at all. */
		if (mw_bind->qp->pd != window->pd || window->pd != request->bind_info.mr->pd)
			return -FI_EDOMAIN;
		if (!ibv_bind_mw(mw_bind->qp, window, request) &&
		    keel_loopback_await_success(mw_bind->qp))
			return 0;
	}
	keel_info(MR, "%s did not bind a window, so its range is registered instead",
		  mw_bind->nic->caps.name);
	destroy_qp(mw_bind);
	return -FI_EOPNOTSUPP;
}

int keel_mw_bind_window(struct keel_mw_bind *mw_bind, struct ibv_mr *region, void *addr, size_t len,
			int access, struct ibv_mw **window)
{
	struct ibv_mw_bind request = { .send_flags = IBV_SEND_SIGNALED,
				       .bind_info = { region, (uintptr_t)addr, len, access } };
	int ret;

	if (!keel_mw_bind_is_supported(mw_bind) ||
	    (keel_nic_has_quirk(mw_bind->nic, KEEL_QUIRK_NO_WINDOW_BOUNDS) &&
	     len != region->length))
		return -FI_EOPNOTSUPP;
	*window = ibv_alloc_mw(mw_bind->nic->pd, IBV_MW_TYPE_1);
	if (!*window)
		return -FI_EOPNOTSUPP;
	pthread_mutex_lock(&mw_bind->lock);
	ret = bind_through_qp(mw_bind, *window, &request);
	pthread_mutex_unlock(&mw_bind->lock);
	if (ret) {
		ibv_dealloc_mw(*window);
		*window = NULL;
	}
	return ret;
}
