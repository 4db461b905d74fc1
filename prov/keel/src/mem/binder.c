/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/binder.h"

#include <sched.h>

#include "nic/loopback.h"
#include "util/clock.h"
#include "util/log.h"

/* An adapter takes microseconds, unless its port is down. */
#define BIND_LIMIT (500 * KEEL_MILLISECOND)

void keel_binder_init(struct keel_binder *binder, struct keel_nic *nic, const union keel_addr *addr)
{
	*binder = (struct keel_binder){ .nic = nic, .addr = *addr };
	pthread_mutex_init(&binder->lock, NULL);
}

static void destroy_qp(struct keel_binder *binder)
{
	if (binder->qp)
		ibv_destroy_qp(binder->qp);
	if (binder->cq)
		ibv_destroy_cq(binder->cq);
	binder->qp = NULL;
	binder->cq = NULL;
}

void keel_binder_let_go(struct keel_binder *binder)
{
	pthread_mutex_lock(&binder->lock);
	destroy_qp(binder);
	pthread_mutex_unlock(&binder->lock);
}

void keel_binder_destroy(struct keel_binder *binder)
{
	destroy_qp(binder);
	pthread_mutex_destroy(&binder->lock);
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

bool keel_binder_works(struct keel_binder *binder)
{
	bool works;

	pthread_mutex_lock(&binder->lock);
	if (!binder->probed)
		binder->works = probe(binder->nic);
	binder->probed = true;
	works = binder->works;
	pthread_mutex_unlock(&binder->lock);
	return works;
}

static bool has_qp(struct keel_binder *binder)
{
	if (binder->qp)
		return true;
	binder->cq = ibv_create_cq(binder->nic->context, 2, NULL, NULL, 0);
	if (binder->cq)
		binder->qp = keel_loopback_create(binder->nic, binder->cq, &binder->addr);
	return binder->qp;
}

static bool await_success(struct keel_binder *binder)
{
	uint64_t deadline = keel_now() + BIND_LIMIT;
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(binder->cq, 1, &wc)) && keel_now() < deadline)
		sched_yield();
	return polled > 0 && wc.status == IBV_WC_SUCCESS;
}

static int bind_through_qp(struct keel_binder *binder, struct ibv_mw *window,
			   struct ibv_mw_bind *request)
{
	if (has_qp(binder)) {
		/* libibverbs leaves out the QP's, and older rxe checks neither. */
		if (binder->qp->pd != window->pd || window->pd != request->bind_info.mr->pd)
			return -FI_EDOMAIN;
		if (!ibv_bind_mw(binder->qp, window, request) && await_success(binder))
			return 0;
	}
	keel_info(MR, "%s did not bind a window, so its range is registered instead",
		  binder->nic->caps.name);
	destroy_qp(binder);
	return -FI_EOPNOTSUPP;
}

int keel_binder_bind(struct keel_binder *binder, struct ibv_mr *region, void *addr, size_t len,
		     int access, struct ibv_mw **window)
{
	struct ibv_mw_bind request = { .send_flags = IBV_SEND_SIGNALED,
				       .bind_info = { region, (uintptr_t)addr, len, access } };
	int ret;

	if (!keel_binder_works(binder) ||
	    (keel_nic_has_quirk(binder->nic, KEEL_QUIRK_NO_WINDOW_BOUNDS) && len != region->length))
		return -FI_EOPNOTSUPP;
	*window = ibv_alloc_mw(binder->nic->pd, IBV_MW_TYPE_1);
	if (!*window)
		return -FI_EOPNOTSUPP;
	pthread_mutex_lock(&binder->lock);
	ret = bind_through_qp(binder, *window, &request);
	pthread_mutex_unlock(&binder->lock);
	if (ret) {
		ibv_dealloc_mw(*window);
		*window = NULL;
	}
	return ret;
}
