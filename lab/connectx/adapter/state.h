/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a ConnectX knows of an object beyond the simulator's own record: where its rings are in the
 * owner's memory, and how far it has read them. Everything in adapter/ needs the world's lock.
 */
#ifndef KEEL_CONNECTX_ADAPTER_STATE_H
#define KEEL_CONNECTX_ADAPTER_STATE_H

#include "core/world.h"

enum {
	CX_PAGE_SIZE = 4096,
	CX_MAX_PAGES = 16384,
	CX_SEGMENT_SIZE = 16,
	CX_BLOCK_SIZE = 64,
	CX_MAX_SEND_WQE = 1024,
	CX_MAX_RECV_WQE = 512,
	CX_MAX_SCATTER = 64,
	/* A page has this offset for its first BlueFlame buffer, and two for each register. */
	CX_BLUEFLAME_OFFSET = 0x800,
	CX_BLUEFLAME_SIZE = 256,
	CX_BLUEFLAME_BUFFERS = 4,
};

/* `count` is a power of two. */
struct cx_ring {
	uint64_t address;
	uint32_t count, stride;
};

/* A doorbell page, which mlx5 calls a UAR. It is free when its context is gone. */
struct cx_page {
	sim_ref context;
	bool blueflame; /* the library asked for write-combining */
	bool sampled;	/* plain memory: stores to it are not trapped */
};

struct cx_cq {
	sim_ref ref; /* here and below: differs from the object's until this is filled in */
	struct cx_ring ring;
	uint64_t record, user_handle;
	uint32_t solicited_end; /* the count of CQEs, at the last solicited or failed one */
	uint32_t last_arming;
	bool armed, solicited_only, ignores_overrun, overrun;
};

/* A QP's own receive queue, or an SRQ. */
struct cx_receives {
	struct cx_ring ring;
	uint64_t record;
	uint16_t fetched;
	uint16_t next; /* in an SRQ, which is a linked list */
};

struct cx_srq {
	struct cx_receives receives;
	uint64_t user_handle;
	uint32_t limit;
};

/* The counts are of 64-byte blocks, and wrap: fetched <= released <= announced. */
struct cx_sends {
	uint16_t fetched, released, announced;
	uint64_t copy_deadline; /* when the last WQE is released without a BlueFlame copy */
	bool expects_copy;	/* the last doorbell is of the kind for which libmlx5 writes one */
	bool omits_copies;	/* such a doorbell has come without */
	bool copying;		/* a BlueFlame copy has begun, and not ended */
	bool rejected;		/* a doorbell was wrong */
	bool blamed;		/* and a WQE has failed for it */
};

struct cx_qp {
	sim_ref ref;
	struct cx_ring send_ring;
	struct cx_sends sends;
	struct cx_receives receives; /* its record is followed by the send queue's */
	sim_ref ring_mr;	     /* covers the send ring, for inline data */
	uint64_t user_handle;
	uint32_t page, user_index;
	bool scatters, signal_all;
};

/* What the next receive CQE of `qp` carries beyond the simulator's completion. */
struct cx_arrival {
	sim_ref qp;
	bool solicited;
	uint32_t len; /* 0 unless the data is in the CQE */
	uint8_t data[CX_MAX_SCATTER];
};

/* Between the launcher and trap/sleep.c, without the lock. */
struct cx_pacing {
	atomic_uint ticks;
	_Atomic pid_t held; /* its pages are not sampled on a tick before `held_until` */
	_Atomic uint64_t held_until;
};

struct cx_state {
	uint64_t page_memory[CX_MAX_PAGES][CX_PAGE_SIZE / sizeof(uint64_t)];
	struct cx_page pages[CX_MAX_PAGES];
	uint32_t page_end; /* no page from here on has been used */
	struct cx_arrival arrival;
	struct cx_pacing pacing;
	struct cx_cq cqs[SIM_MAX_OBJECTS];
	struct cx_srq srqs[SIM_MAX_OBJECTS];
	struct cx_qp qps[SIM_MAX_QPS];
};

/* The launcher makes it the first block of the world's arena. */
static inline struct cx_state *cx_state(void)
{
	return sim_block_data(&(struct sim_block){ 0 });
}

static inline struct cx_cq *cx_cq_of(sim_ref cq)
{
	return &cx_state()->cqs[sim_place(cq)];
}

static inline struct cx_srq *cx_srq_of(sim_ref srq)
{
	return &cx_state()->srqs[sim_place(srq)];
}

static inline struct cx_qp *cx_qp_of(sim_ref qp)
{
	return &cx_state()->qps[sim_place(qp)];
}

/* NULL unless the QP exists and has its rings. */
static inline struct sim_qp *cx_find_qp(sim_ref ref)
{
	struct sim_qp *qp = sim_get(SIM_QP, ref);

	return qp && cx_qp_of(ref)->ref == ref ? qp : NULL;
}

static inline uint64_t cx_ring_entry(const struct cx_ring *ring, uint32_t position)
{
	return ring->address + (uint64_t)(position & (ring->count - 1)) * ring->stride;
}

#endif
