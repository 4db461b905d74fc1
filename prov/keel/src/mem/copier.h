/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Has an adapter copy between the host and a device's memory, through two loopback QPs and a buffer
 * of keel's. Each call waits for its work, which takes microseconds. Callers hold the worker's
 * lock.
 */
#ifndef KEEL_MEM_COPIER_H
#define KEEL_MEM_COPIER_H

#include "nic/nic.h"

/* It starts zeroed, and takes its resources at the first call. */
struct keel_copier {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *sink; /* one byte, for a read that only flushes */
	/* The buffer needs remote rights. In a PD of its own, no peer's QP can use them. */
	struct ibv_pd *pd;
	struct ibv_qp *responder;
	struct ibv_mr *staging;
	char *bytes;
};

enum keel_copy {
	KEEL_COPY_FROM_DEVICE,
	KEEL_COPY_TO_DEVICE,
};

/*
 * It returns when the adapter's earlier writes to the device have arrived. Returns 0, -FI_EFAULT if
 * the adapter cannot reach that memory, or -FI_EAGAIN if it has no port that is up or no QP.
 */
int keel_copier_copy(struct keel_copier *copier, struct keel_nic *nic, enum keel_copy direction,
		     void *host, const struct ibv_mr *mr, const void *device, size_t len);

/* The QPs hold on to a GID. The next call makes others. */
void keel_copier_release_qps(struct keel_copier *copier);
void keel_copier_destroy(struct keel_copier *copier);

#endif
