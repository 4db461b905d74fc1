/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads, writes and atomics, in which the target takes no part. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "departures.h"

static uint64_t first_word(const struct end *end)
{
	uint64_t word;

	memcpy(&word, end->buffer, sizeof(word));
	return word;
}

static uint64_t atomic(struct end *end, enum ibv_wr_opcode opcode, uint64_t operand, uint64_t swap)
{
	struct work work;

	prepare(&work, end, opcode, sizeof(uint64_t));
	work.wr.wr.atomic.compare_add = operand;
	work.wr.wr.atomic.swap = swap;
	must(post(end, &work));
	require_eq(expect_success(end).opcode,
		   opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD);
	return first_word(end);
}

/* Leaves the target's buffer full of 'a'. */
static void use_target(struct end *end)
{
	struct ibv_wc wc;

	require_eq(atomic(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0), 0);
	require_eq(atomic(end, IBV_WR_ATOMIC_CMP_AND_SWP, 4, 7), 5);
	require_eq(atomic(end, IBV_WR_ATOMIC_CMP_AND_SWP, 5, 1LL << 40), 5);
	require_eq(atomic(end, IBV_WR_ATOMIC_FETCH_AND_ADD, -1, 0), 1LL << 40);
	require_eq(atomic(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0), (1LL << 40) - 1);

	memset(end->buffer, 'a', BUFFER_SIZE);
	must(post_simple(end, IBV_WR_RDMA_WRITE, BUFFER_SIZE));
	require_eq(expect_success(end).opcode, IBV_WC_RDMA_WRITE);
	memset(end->buffer, 0, BUFFER_SIZE);
	must(post_simple(end, IBV_WR_RDMA_READ, BUFFER_SIZE));
	wc = expect_success(end);
	require(wc.opcode == IBV_WC_RDMA_READ && wc.byte_len == BUFFER_SIZE);
	require(is_filled(end->buffer, 'a', BUFFER_SIZE));
}

static void meet(struct end *end, struct peer *peer)
{
	struct qp_address address;
	char ready;

	end_open(end, (struct shape){ 0 });
	address = end_address(end);
	peer_tell(peer, &address, sizeof(address));
	peer_hear(peer, &address, sizeof(address));
	end_connect(end, address);
	peer_tell(peer, "", 1);
	peer_hear(peer, &ready, 1);
}

static void be_target(struct peer *parent)
{
	struct end end;
	char done;

	meet(&end, parent);
	peer_hear(parent, &done, 1);
	require(is_filled(end.buffer, 'a', BUFFER_SIZE));
	expect_no_completion(&end);
}

static void expect_target_satisfied(struct peer *target)
{
	int status;

	peer_tell(target, "", 1);
	require_eq(waitpid(target->pid, &status, 0), target->pid);
	require_eq(status, 0);
}

IB_TEST(one_sided, the_target_need_make_no_call)
{
	struct peer target = peer_fork(be_target);
	struct end end;

	meet(&end, &target);
	use_target(&end);
	expect_target_satisfied(&target);
}

IB_TEST(one_sided, the_target_may_be_stopped)
{
	struct peer target = peer_fork(be_target);
	struct end end;
	int status;

	meet(&end, &target);
	must(kill(target.pid, SIGSTOP));
	require_eq(waitpid(target.pid, &status, WUNTRACED), target.pid);
	require(WIFSTOPPED(status));
	use_target(&end);
	must(kill(target.pid, SIGCONT));
	expect_target_satisfied(&target);
}

TEST(one_sided, a_write_lands_though_neither_end_polls)
{
	long long deadline;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	a.buffer[0] = 'a';
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 1));
	deadline = now_ms() + PATIENCE_MS;
	while (!*(volatile uint8_t *)b.buffer && now_ms() < deadline)
		usleep(1000);
	require_eq(b.buffer[0], 'a');
}

TEST(one_sided, an_empty_write_needs_no_key)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	a.remote.rkey = 0;
	a.remote.address = 0;
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 0));
	expect_success(&a);
}
