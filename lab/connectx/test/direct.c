/* SPDX-License-Identifier: BSD-2-Clause */
#include "direct.h"

#include <sys/mman.h>
#include <unistd.h>

void direct_open(struct direct *direct, struct end *end)
{
	*direct = (struct direct){ .end = end };
	must(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { end->qp, &direct->qp } },
			     MLX5DV_OBJ_QP));
	require(direct->qp.bf.size);
}

void open_neighbours(struct end *near, struct end *far, struct direct *direct, int count)
{
	const struct shape shape = { .context = device_open(0) };
	struct ibv_td *td = ibv_alloc_td(shape.context, &(struct ibv_td_init_attr){ 0 });

	require(td);
	for (int i = 0; i < count; i++) {
		struct ibv_qp_init_attr request;
		struct ibv_pd *domain;

		end_open_without_qp(&near[i], shape);
		request = end_qp_request(&near[i]);
		domain = ibv_alloc_parent_domain(
			shape.context,
			&(struct ibv_parent_domain_init_attr){ .pd = near[i].pd, .td = td });
		require(domain);
		near[i].qp = ibv_create_qp(domain, &request);
		require(near[i].qp);
		end_open(&far[i], shape);
		pair_connect(&near[i], &far[i]);
		direct_open(&direct[i], &near[i]);
		require(direct[i].qp.bf.reg == direct[0].qp.bf.reg);
	}
}

union write_wqe *build_write(struct direct *direct, size_t offset)
{
	union write_wqe *wqe =
		(union write_wqe *)direct->qp.sq.buf + direct->posted % direct->qp.sq.wqe_cnt;
	const struct end *end = direct->end;

	memset(wqe, 0, sizeof(*wqe));
	mlx5dv_set_ctrl_seg(&wqe->ctrl, direct->posted++, MLX5_OPCODE_RDMA_WRITE, 0,
			    end->qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, 3, 0, 0);
	wqe->remote.raddr = htobe64(end->remote.address + offset);
	wqe->remote.rkey = htobe32(end->remote.rkey);
	wqe->header.byte_count = htobe32(MLX5_INLINE_SEG | MARK_SIZE);
	memset(wqe->data, MARK, MARK_SIZE);
	return wqe;
}

void update_record(struct direct *direct)
{
	__atomic_store_n(&direct->qp.dbrec[MLX5_SND_DBR], htobe32(direct->posted),
			 __ATOMIC_SEQ_CST);
}

void *next_buffer(struct direct *direct)
{
	void *buffer = (char *)direct->qp.bf.reg + direct->offset;

	direct->offset ^= direct->qp.bf.size;
	return buffer;
}

void ring(struct direct *direct, const union write_wqe *wqe, size_t words)
{
	volatile uint64_t *buffer = next_buffer(direct);

	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (size_t i = 0; i < words; i++)
		buffer[i] = wqe->words[i];
}

void capture_reports(void)
{
	require_eq(dup2(memfd_create("reports", 0), STDERR_FILENO), STDERR_FILENO);
}

void expect_report(const char *text)
{
	char reports[4096] = "";

	require(pread(STDERR_FILENO, reports, sizeof(reports) - 1, 0) >= 0);
	if (!strstr(reports, text))
		fail_at(HERE, "no report has '%s'; there is: %s", text, reports);
}
