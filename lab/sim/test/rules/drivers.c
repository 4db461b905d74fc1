/* SPDX-License-Identifier: BSD-2-Clause */
/* Order, empty work and late work, in which Soft-iWARP goes its own way. */
#include <sched.h>

#include "departures.h"

/* What depends on the timing of a real device is tried this often. */
#define ROUNDS 50
#define SINK_OFFSET 1024

static void move_to_next_cpu(void)
{
	static cpu_set_t allowed;
	int cpu = sched_getcpu();
	cpu_set_t next;

	if (!CPU_COUNT(&allowed))
		must(sched_getaffinity(0, sizeof(allowed), &allowed));
	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, &allowed));
	CPU_ZERO(&next);
	CPU_SET(cpu, &next);
	must(sched_setaffinity(0, sizeof(next), &next));
}

/*
 * Posts a read and then `second`, with one doorbell. For a caller that stays on one CPU, siw may
 * answer every read before `second` has left. For one that has just moved, it seldom does.
 */
static void post_behind_read(struct end *end, struct work *second)
{
	struct work read;

	prepare(&read, end, IBV_WR_RDMA_READ, MESSAGE_SIZE);
	read.sge.addr += SINK_OFFSET;
	read.wr.next = &second->wr;
	move_to_next_cpu();
	must(post(end, &read));
}

/* Scheduling decides whether it happens, so where it is expected the rounds go on until it has. */
static bool send_ever_completes_first(int flags, bool is_expected)
{
	long long deadline = is_expected ? now_ms() + PATIENCE_MS : 0;
	bool overtook = false;
	struct work send;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	prepare(&send, &a, IBV_WR_SEND, MESSAGE_SIZE);
	send.wr.send_flags |= flags;
	for (int i = 0; i < ROUNDS || (!overtook && now_ms() < deadline); i++) {
		must(post_receive(&b, 0));
		post_behind_read(&a, &send);
		overtook |= expect_success(&a).opcode == IBV_WC_SEND;
		expect_success(&a);
		expect_success(&b);
	}
	return overtook;
}

TEST(drivers, a_send_completes_after_an_earlier_read)
{
	bool overtakes = outcome(SEND_OVERTAKES_READ);

	require_eq(send_ever_completes_first(0, overtakes), overtakes);
	require(!send_ever_completes_first(IBV_SEND_FENCE, false));
}

TEST(drivers, a_read_may_be_fenced)
{
	struct work read;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	prepare(&read, &a, IBV_WR_RDMA_READ, MESSAGE_SIZE);
	read.wr.send_flags |= IBV_SEND_FENCE;
	require_eq(!post(&a, &read), outcome(FENCED_READ_IS_TAKEN));
	if (outcome(FENCED_READ_IS_TAKEN))
		expect_success(&a);
}

TEST(drivers, a_read_needs_no_segment_even_in_a_slot_that_was_used)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	for (uint32_t i = 0; i < 2 * a.cap.max_send_wr; i++) {
		must(post_simple(&a, IBV_WR_RDMA_WRITE, MESSAGE_SIZE));
		expect_success(&a);
	}
	a.remote.rkey = 0;
	must(post_simple(&a, IBV_WR_RDMA_READ, 0));
	require_eq(!next_status(&a), outcome(EMPTY_READ_IS_SAFE));
}

TEST(drivers, a_read_of_an_empty_segment_works_alone_and_behind_another_read)
{
	bool safe = true;
	struct work empty;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	prepare(&empty, &a, IBV_WR_RDMA_READ, 0);
	empty.wr.num_sge = 1;
	must(post(&a, &empty));
	expect_success(&a);
	for (int i = 0; i < ROUNDS && safe; i++) {
		post_behind_read(&a, &empty);
		for (int read = 0; read < 2 && safe; read++)
			safe = !next_status(&a);
	}
	require_eq(safe, outcome(EMPTY_READ_IS_SAFE));
}

TEST(drivers, an_empty_receive_needs_no_segment)
{
	struct ibv_recv_wr bare = { 0 }, *bad;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	must(post_receive_into(&b, 0, 0, 0));
	must(post_simple(&a, IBV_WR_SEND, 0));
	require_eq(expect_success(&b).byte_len, 0);
	require_eq(!ibv_post_recv(b.qp, &bare, &bad), outcome(BARE_RECEIVE_IS_TAKEN));
}

TEST(drivers, work_that_is_posted_after_the_error_is_flushed)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	must(post_receive(&a, 1));
	must(end_step(&a, IBV_QPS_ERR));
	require_eq(expect_completion(&a, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	if (outcome(LATE_WORK_IS_FLUSHED))
		expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
	must(end_step(&a, IBV_QPS_ERR));
	expect_no_completion(&a);
}

TEST(drivers, reads_beyond_the_limit_wait_and_complete_in_order)
{
	struct work reads[2 * READS_IN_FLIGHT];
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	for (size_t i = 0; i < COUNT_OF(reads); i++) {
		prepare(&reads[i], &a, IBV_WR_RDMA_READ, BUFFER_SIZE);
		reads[i].wr.wr_id = i;
		reads[i].wr.next = i + 1 < COUNT_OF(reads) ? &reads[i + 1].wr : NULL;
	}
	must(post(&a, reads));
	for (size_t i = 0; i < COUNT_OF(reads); i++)
		require_eq(expect_success(&a).wr_id, i);
}
