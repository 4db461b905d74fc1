/* SPDX-License-Identifier: BSD-2-Clause */
/* The software ConnectX shows tests what is posted and polled without libibverbs. */
#ifndef KEEL_SIM_CONNECTX_PROBE_H
#define KEEL_SIM_CONNECTX_PROBE_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* The symbol of a `struct keel_connectx_probe`, for dlsym(). */
#define KEEL_CONNECTX_PROBE "keel_connectx_probe"

/*
 * If this is "libmlx5" or "program" when a doorbell page is mapped, the process aborts when the
 * other rings there for an RC QP that is connected to another QP.
 */
#define KEEL_CONNECTX_POSTER "KEEL_CONNECTX_POSTER"

/* Each may be NULL. They run in the trap, on the thread that stores, and may call libibverbs. */
struct keel_connectx_watcher {
	/* Each store to a doorbell page, before the adapter acts on it. */
	void (*store)(const void *address, const void *data, size_t len);
	/*
	 * Each request that the program, and not libmlx5, announces for an RC QP that is connected
	 * to another QP, before the adapter acts on it. `wr_id` and `next` mean nothing.
	 */
	void (*request)(uint32_t qp_num, const struct ibv_send_wr *wr);
	/* After those requests' doorbell, and its BlueFlame copy. */
	void (*rung)(uint32_t qp_num);
};

struct keel_connectx_probe {
	/* For this process's trapped pages. */
	void (*watch)(const struct keel_connectx_watcher *watcher);
	/*
	 * Starts a WQE that waits for a BlueFlame copy, and returns when the QP has no work left.
	 */
	void (*finish_sends)(uint32_t qp_num);
	/* The CQEs of all processes that no consumer record counts yet. */
	size_t (*count_unpolled)(void);
};

#endif
