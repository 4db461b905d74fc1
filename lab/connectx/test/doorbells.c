/* SPDX-License-Identifier: BSD-2-Clause */
/* Work starts on a doorbell and on nothing else. These hold for sampled pages too. */
#include <pthread.h>

#include "direct.h"

enum {
	NEIGHBOURS = 6,
	THREADS = 24,
	ROUNDS = 40,
};

TEST(doorbell, the_record_alone_starts_nothing_and_a_doorbell_then_does)
{
	struct direct direct;
	union write_wqe *wqe;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	direct_open(&direct, &a);
	wqe = build_write(&direct, 0);
	update_record(&direct);
	for (int i = 0; i < 4; i++)
		expect_no_completion(&a);
	must(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .min_rnr_timer = 1 },
			   IBV_QP_MIN_RNR_TIMER));
	expect_no_completion(&a);
	require(is_filled(b.buffer, 0, MARK_SIZE));

	ring(&direct, wqe, 1);
	expect_success(&a);
	require(is_filled(b.buffer, MARK, MARK_SIZE));
}

TEST(doorbell, one_starts_all_that_the_record_counts)
{
	struct direct direct;
	union write_wqe *last = NULL;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	direct_open(&direct, &a);
	for (int i = 0; i < 3; i++)
		last = build_write(&direct, i * MARK_SIZE);
	update_record(&direct);
	ring(&direct, last, 1);
	for (int i = 0; i < 3; i++)
		expect_success(&a);
	require(is_filled(b.buffer, MARK, 3 * MARK_SIZE));
}

TEST(doorbell, none_is_lost_among_the_qps_of_a_thread_domain)
{
	struct end near[NEIGHBOURS], far[NEIGHBOURS];
	struct direct direct[NEIGHBOURS];

	open_neighbours(near, far, direct, NEIGHBOURS);
	for (size_t round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < NEIGHBOURS; i++) {
			union write_wqe *wqe = build_write(&direct[i], round * MARK_SIZE);

			update_record(&direct[i]);
			ring(&direct[i], wqe, round % 2 ? 1 : COUNT_OF(wqe->words));
		}
		for (int i = 0; i < NEIGHBOURS; i++) {
			expect_success(&near[i]);
			require(is_filled(far[i].buffer, MARK, (round + 1) * MARK_SIZE));
		}
	}
}

static void *write_rounds(void *end)
{
	for (int round = 0; round < ROUNDS; round++) {
		must(post_simple(end, IBV_WR_RDMA_WRITE, MESSAGE_SIZE));
		expect_success(end);
	}
	return NULL;
}

/* libmlx5 has 16 registers for the QPs of a context. */
TEST(doorbell, none_is_lost_among_threads_that_share_registers)
{
	static struct end near[THREADS], far[THREADS];
	const struct shape shape = { .context = device_open(0) };
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pair_open(&near[i], &far[i], shape);
	for (int i = 0; i < THREADS; i++)
		must(pthread_create(&threads[i], NULL, write_rounds, &near[i]));
	for (int i = 0; i < THREADS; i++)
		must(pthread_join(threads[i], NULL));
}

TEST(doorbell, a_cq_is_armed_by_one_and_not_by_its_record)
{
	struct mlx5dv_cq cq = { 0 };
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .channel = true });
	must(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { a.cq, &cq } }, MLX5DV_OBJ_CQ));
	cq.dbrec[1] = htobe32(MLX5_CQ_DB_REQ_NOT);
	must(post_simple(&a, IBV_WR_RDMA_WRITE, MESSAGE_SIZE));
	require(!is_readable(a.channel->fd, QUIET_MS));
	/* The completion is there already, and has not been polled. */
	must(ibv_req_notify_cq(a.cq, 0));
	require(is_readable(a.channel->fd, PATIENCE_MS));
}
