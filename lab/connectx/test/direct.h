/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes WQEs and rings doorbells by hand, through mlx5dv. */
#ifndef CONNECTX_TEST_DIRECT_H
#define CONNECTX_TEST_DIRECT_H

#include <infiniband/mlx5dv.h>

#include "test/common/pair.h"

#define BLOCK_SIZE 64
#define MARK 'm'
#define MARK_SIZE 8

struct direct {
	struct end *end;
	struct mlx5dv_qp qp;
	uint16_t posted;
	size_t offset; /* of the BlueFlame buffer whose turn it is */
};

/* One block: an inline write of MARK_SIZE bytes. */
union write_wqe {
	struct {
		struct mlx5_wqe_ctrl_seg ctrl;
		struct mlx5_wqe_raddr_seg remote;
		struct mlx5_wqe_inl_data_seg header;
		uint8_t data[MARK_SIZE];
	};
	_Alignas(BLOCK_SIZE) uint64_t words[BLOCK_SIZE / sizeof(uint64_t)];
};

void direct_open(struct direct *direct, struct end *end);
/* Pairs whose near QPs are of one thread domain, and so have the same BlueFlame register. */
void open_neighbours(struct end *near, struct end *far, struct direct *direct, int count);

/* Puts a signalled write of MARK to the peer's buffer in the ring, and tells nobody. */
union write_wqe *build_write(struct direct *direct, size_t offset);
void update_record(struct direct *direct);
/* Takes the next BlueFlame buffer. */
void *next_buffer(struct direct *direct);
/* Stores the first 64-bit words of a WQE there. One is a plain doorbell. */
void ring(struct direct *direct, const union write_wqe *wqe, size_t words);

/* Collects this process's standard error from now on. */
void capture_reports(void);
void expect_report(const char *text);

#endif
