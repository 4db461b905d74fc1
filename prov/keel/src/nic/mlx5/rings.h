/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The direct path's view of the queues that libmlx5 has created. Once a queue is adopted, nothing
 * is posted to it, polled from it or armed through libibverbs. Callers hold the worker's lock.
 */
#ifndef KEEL_NIC_MLX5_RINGS_H
#define KEEL_NIC_MLX5_RINGS_H

#include "nic/work.h"
#include "util/hash.h"

struct keel_mlx5_qp;
struct mlx5_cqe64;
struct mlx5dv_obj;

/* What the queues of one context share. Its QPs are all of one thread domain. */
struct keel_mlx5_device {
	uintptr_t blueflame; /* of the register's two buffers, the one whose turn it is */
	uintptr_t blueflame_size;
	struct keel_hash qps; /* by their numbers, as a CQE has them */
	/* The last that was found, for each value of the lowest byte. None is NULL. */
	struct keel_mlx5_qp *recent_qps[UINT8_MAX + 1];
	int (*init_obj)(struct mlx5dv_obj *obj, uint64_t type);
};

struct keel_mlx5_cq {
	struct mlx5_cqe64 *next; /* NULL unless it is adopted */
	uint32_t owner;		 /* the owner bit that a new CQE has in this lap */
	uint32_t consumed;
	struct mlx5_cqe64 *start, *end;
	volatile __be32 *record;
	struct keel_mlx5_device *device;
	char *uar;
	uint32_t number;
	uint32_t events; /* that it has raised */
};

/* WQEs complete in any order, so the free ones are a list, which the adapter follows. */
struct keel_mlx5_srq {
	char *ring;
	struct keel_work **work; /* by WQE */
	unsigned int shift;	 /* from a WQE's index to its offset */
	uint16_t head, tail;	 /* of the free WQEs; the last is never posted */
	uint16_t posted;
	volatile __be32 *record;
};

/* Its unit is a block of 64 bytes, and a WQE takes whole blocks. */
struct keel_mlx5_sq {
	char *ring;
	struct keel_work **work; /* by a WQE's first block */
	uint32_t mask;		 /* the ring's blocks, less 1 */
	uint16_t posted;	 /* blocks */
	uint8_t fence;		 /* for the next WQE, if it follows a bind */
};

struct keel_mlx5_rq {
	char *ring; /* NULL once the QP is destroyed */
	struct keel_work **work;
	uint32_t mask;
	unsigned int shift;
	uint16_t posted, completed;
};

struct keel_mlx5_qp {
	struct keel_hash_node by_number;
	/*
	 * The owner may set this, to take each plain send that an SRQ receives, in place of
	 * `work->done`. `data` is in the CQE; or NULL, if the receive's buffer has it.
	 */
	void (*recv)(struct keel_mlx5_qp *qp, struct keel_work *work, const void *data, size_t len);
	struct keel_mlx5_srq *srq; /* or NULL */
	struct keel_mlx5_sq sq;
	uint32_t number;
	__be32 control_word; /* the second of a WQE, with no segments counted */
	volatile __be32 *record;
	struct keel_mlx5_device *device; /* NULL unless it is adopted */
	struct keel_mlx5_rq rq;
	/* As `recv`, for a send that has invalidated `rkey`. */
	void (*recv_invalidating)(struct keel_mlx5_qp *qp, struct keel_work *work, const void *data,
				  size_t len, uint32_t rkey);
};

#endif
