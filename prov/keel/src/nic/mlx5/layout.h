/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sizes of mlx5's queue entries, and the order in which the adapter must see stores on x86-64.
 */
#ifndef KEEL_NIC_MLX5_LAYOUT_H
#define KEEL_NIC_MLX5_LAYOUT_H

#include <infiniband/mlx5dv.h>
#include <stdatomic.h>

#include "nic/mlx5/rings.h"

enum {
	KEEL_MLX5_SEGMENT = 16,
	KEEL_MLX5_BLOCK = MLX5_SEND_WQE_BB,
	KEEL_MLX5_NUMBER_MASK = 0xffffff, /* for a QP's number, and a CQ's consumer index */
};

/* The words of a CQ's doorbell record. */
enum {
	KEEL_MLX5_CONSUMER_RECORD,
	KEEL_MLX5_ARM_RECORD,
};

/*
 * Between a WQE and its doorbell record, as libmlx5's udma_to_device_barrier(). The CPU keeps
 * stores to memory in order, so only the compiler has to be stopped.
 */
static inline void keel_mlx5_order_memory(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

/*
 * Before and after stores to a doorbell page, which is write-combining: libmlx5's mmio_wc_start()
 * and mmio_flush_writes(). The second keeps the next doorbell, of any CPU, behind this one.
 */
static inline void keel_mlx5_order_doorbell(void)
{
	__asm__ volatile("sfence" ::: "memory");
}

static inline struct mlx5_wqe_srq_next_seg *keel_mlx5_srq_wqe(const struct keel_mlx5_srq *srq,
							      size_t index)
{
	return (void *)(srq->ring + (index << srq->shift));
}

#endif
