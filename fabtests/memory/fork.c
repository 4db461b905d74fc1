/* SPDX-License-Identifier: BSD-2-Clause */
/* Children come and go while the parent's buffers are pinned. */
#include <sys/wait.h>

#include "transfer.h"

#define IN_FLIGHT 4

static void join(pid_t child)
{
	int status;

	wait_until(waitpid(child, &status, WNOHANG) == child);
	must(status);
}

/* exit(), so that libfabric's destructor runs the provider's clean-up in the child. */
static void fork_child_that_scribbles(struct buffer area)
{
	pid_t child = fork();

	require(child >= 0);
	if (!child) {
		fill(area, 0);
		must(munmap(area.data, area.len));
		exit(0);
	}
	join(child);
}

static void run_shell(struct buffer area)
{
	must(system("exit 0")); /* NOLINT(cert-env33-c) */
}

/* Each RTS is sent, and so its buffer pinned, but nothing is read until the child has exited. */
static void require_transfers_survive(void (*make_child)(struct buffer area))
{
	struct rig rig = open_rig(AREA_LEN);
	struct buffer out = map_area(NULL, IN_FLIGHT * AREA_LEN, 0);
	struct buffer in = map_area(NULL, AREA_LEN, 0);

	transfer_in_each_role(&rig, in);
	for (unsigned int i = 0; i < IN_FLIGHT; i++)
		start_send(rig.a, .buf = fill(slot(out, i, AREA_LEN), 100 + i), .tag = 2);
	start_read(rig.a, .buf = in, .remote = fill(rig.far, 200));
	make_child(out);
	await_sent(rig.a, in);
	require(holds(in, 200));
	for (unsigned int i = 0; i < IN_FLIGHT; i++) {
		start_recv(rig.b, .buf = rig.far, .tag = 2);
		await_success(rig.b->rx_cq, rig.far.data);
		require(holds(rig.far, 100 + i));
	}
	await_successes(rig.a->tx_cq, IN_FLIGHT);

	transfer_in_each_role(&rig, in);
	transfer_in_each_role(&rig, slot(out, 0, AREA_LEN));
	map_area(in.data, in.len, MAP_FIXED);
	transfer_in_each_role(&rig, in);
	transfer(&rig, SENT, slice(in, 0, EAGER_LEN));
}

TEST(fork, transfers_in_flight_survive_a_child_that_writes_unmaps_and_exits)
{
	require_transfers_survive(fork_child_that_scribbles);
}

TEST(fork, transfers_in_flight_survive_system)
{
	/* dash crashes when TSan's runtime is preloaded into it. */
	must(unsetenv("LD_PRELOAD"));
	require_transfers_survive(run_shell);
}

static pid_t fork_idle_child(int *channel)
{
	int ends[2];
	pid_t child;
	char byte;

	must(pipe(ends));
	child = fork();
	require(child >= 0);
	if (!child) {
		close(ends[1]);
		_exit((int)read(ends[0], &byte, 1));
	}
	close(ends[0]);
	*channel = ends[1];
	return child;
}

/* The parent's writes then copy every page that it shares with the child. */
TEST(fork, buffers_that_are_cached_before_or_after_a_fork_follow_the_parents_writes)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer before = map_area(NULL, AREA_LEN, 0);
	struct buffer after = fill(map_area(NULL, AREA_LEN, 0), 99);
	int channel;
	pid_t child;

	transfer(&rig, SENT, before);
	child = fork_idle_child(&channel);
	start_recv(rig.b, .buf = rig.far, .tag = 1);
	start_send(rig.a, .buf = after, .tag = 1);
	await_received(rig.b, rig.far, after);
	await_sent(rig.a, after);
	require_eq(cost_of(&rig, SENT, before), 0);
	require_eq(cost_of(&rig, SENT, after), 0);
	close(channel);
	join(child);
}

TEST(fork, a_child_does_not_keep_the_parents_memory_watched)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	int channel;
	pid_t child;

	transfer(&rig, SENT, buf);
	child = fork_idle_child(&channel);
	release_all();
	must(munmap(buf.data, buf.len));
	close(channel);
	join(child);
}
