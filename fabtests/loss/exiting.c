/* SPDX-License-Identifier: BSD-2-Clause */
/* A process that exits without fi_close() first lets its accepted eager sends leave. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "loss.h"

/* Longer than an exit takes that finds a call under way, and therefore waits for nothing. */
#define STILL_WAITING_MS 3000

static long just_exit(struct node *node, const struct batch *batch)
{
	exit(0);
}

static long send_and_exit(struct node *node, const struct batch *batch)
{
	send_all(node, batch);
	exit(0);
}

TEST_RDM_AND_FRAMED(exiting, the_first_messages_of_a_process_arrive)
{
	static const struct batch batches[] = {
		{ .count = 1, .len = 1, .inject = true },
		{ .count = 1, .inject = true, .tag = TAG },
		{ .count = 500, .inject = true },
		{ .count = 20, .flags = FI_INJECT | FI_INJECT_COMPLETE },
		{ .count = 20, .tag = TAG },
	};

	for (size_t i = 0; i < ARRAY_SIZE(batches); i++) {
		struct workers both = open_workers(.type = type);

		in_case("batch %zu", i);
		worker_begin(both.sender, send_and_exit, batches[i]);
		worker_join(both.sender);
		worker_begin(both.receiver, receive_all, batches[i]);
		finish(both.receiver);
		end_workers();
	}
}

static void exit_before_receiver_continues(struct workers both, size_t accepted, step *leave)
{
	begin(both.sender, leave, 0);
	sleep_ms(STILL_WAITING_MS);
	require(is_busy(both.sender));
	worker_continue(both.receiver);
	worker_join(both.sender);
	run(both.receiver, receive_all, .count = accepted, .tag = TAG);
	end_workers();
}

TEST_RDM_AND_FRAMED(exiting, it_waits_for_a_receiver_that_is_stopped)
{
	struct workers both = open_warm_workers(.type = type);

	exit_before_receiver_continues(both, inject_backlog(both), just_exit);
}

/* Of each target, in memory that all processes share. */
static struct buffer *words;

static long open_word(struct node *node, const struct batch *batch)
{
	words[batch->first] = new_region(node, .len = sizeof(uint64_t));
	start_recv(node, .buf = words[batch->first]);
	return 0;
}

static long set_word_and_exit(struct node *node, const struct batch *batch)
{
	static op_call *const calls[] = { op_send, op_write, op_add };

	op_post(calls[batch->first % ARRAY_SIZE(calls)], node,
		&(struct op){ .call = CALL_INJECT,
			      .buf = with_word(new_buffer(node, .len = sizeof(uint64_t)), 7),
			      .remote = words[batch->first] });
	exit(0);
}

static long await_word(struct node *node, const struct batch *batch)
{
	wait_until(word_in(words[batch->first]) == 7);
	return 0;
}

TEST(rdm_exiting, an_injected_message_write_or_atomic_outlasts_an_outage_in_each_threading_model)
{
	struct workers pairs[6];

	words = mmap(NULL, ARRAY_SIZE(pairs) * sizeof(*words), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(words != MAP_FAILED);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		pairs[i] = open_workers(.type = FI_EP_RDM, .caps = ONE_SIDED,
					.threading = i % 2 ? FI_THREAD_SAFE : FI_THREAD_DOMAIN);
		run(pairs[i].receiver, open_word, .first = i);
	}
	cut_path();
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		begin(pairs[i].sender, set_word_and_exit, .first = i);
	sleep_ms(STILL_WAITING_MS);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		in_case("pair %zu", i);
		require(is_busy(pairs[i].sender));
	}
	restore_path();
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		in_case("pair %zu", i);
		worker_join(pairs[i].sender);
		run(pairs[i].receiver, await_word, .first = i);
	}
	end_workers();
}

static bool is_forked_child;

/* Such a child has lost its parent's threads, and with them the pointers to some memory. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
	return is_forked_child;
}

static long fork_child_that_exits(struct node *node, const struct batch *batch)
{
	pid_t child = fork();
	int status;

	require(child >= 0);
	is_forked_child = !child;
	if (!child)
		exit(0);
	spin_until(waitpid(child, &status, WNOHANG) == child);
	return status;
}

TEST_RDM_AND_FRAMED(exiting, a_forked_child_neither_waits_nor_sends_and_its_parent_still_does)
{
	struct workers both = open_warm_workers(.type = type);
	size_t accepted = inject_backlog(both);
	int64_t start = now_ms();

	must(run(both.sender, fork_child_that_exits, 0));
	require_took(start, 0, 0);
	exit_before_receiver_continues(both, accepted, just_exit);
}

static void *sleep_on_cq(void *cq)
{
	struct fi_cq_tagged_entry entry;

	for (;;)
		fi_cq_sread(cq, &entry, 1, NULL, -1);
	return NULL;
}

static long exit_beside_sleeper(struct node *node, const struct batch *batch)
{
	pthread_t thread;

	must(pthread_create(&thread, NULL, sleep_on_cq, node->rx_cq));
	sleep_ms(20);
	exit(0);
}

TEST_RDM_AND_FRAMED(exiting, it_waits_while_another_thread_sleeps_on_the_cq)
{
	struct workers both = open_warm_workers(.type = type, .threading = FI_THREAD_SAFE,
						.cq_wait = FI_WAIT_UNSPEC);

	exit_before_receiver_continues(both, inject_backlog(both), exit_beside_sleeper);
}

static void *poll_for_ever(void *cq)
{
	for (;; sched_yield())
		fi_cq_read(cq, NULL, 0);
	return NULL;
}

static long exit_beside_poller(struct node *node, const struct batch *batch)
{
	pthread_t thread;

	must(pthread_create(&thread, NULL, poll_for_ever, node->rx_cq));
	sleep_ms(20);
	exit(0);
}

/* Under FI_THREAD_DOMAIN that thread takes no lock. */
TEST_RDM_AND_FRAMED(exiting, it_waits_while_another_thread_polls)
{
	struct workers both = open_warm_workers(.type = type);

	exit_before_receiver_continues(both, inject_backlog(both), exit_beside_poller);
}

/* It is not safe, and many programs do it. */
static void exit_at_signal(int number)
{
	exit(0);
}

static long poll_until_signal(struct node *node, const struct batch *batch)
{
	must(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = exit_at_signal }, NULL));
	must(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 5000 }, NULL));
	for (;;)
		fi_cq_read(node->rx_cq, NULL, 0);
	return 0;
}

TEST_RDM_AND_FRAMED(exiting, a_signal_handler_that_exits_in_the_middle_of_a_call_does_not_hang)
{
	struct workers pairs[4];

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		pairs[i] = open_warm_workers(.type = type, .threading = i % 2 ? FI_THREAD_SAFE
									      : FI_THREAD_DOMAIN);
		begin(pairs[i].sender, poll_until_signal, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		worker_join(pairs[i].sender);
	end_workers();
}

static struct node *left_open;

static void finalize(void)
{
	if (!left_open)
		return;
	run_here(left_open, send_all, .count = 5, .inject = true);
	run_here(left_open, receive_all, .count = 1, .len = UNBUFFERED_LEN);
	release_all();
}

static long exit_and_finalize(struct node *node, const struct batch *batch)
{
	left_open = node;
	exit(0);
}

/* As when a language's runtime calls MPI_Finalize(). The handler is older than any of keel's. */
TEST_RDM_AND_FRAMED(exiting, an_exit_handler_of_the_program_can_still_send_receive_and_close)
{
	struct workers both;

	must(atexit(finalize));
	both = open_workers(.type = type);
	begin(both.sender, exit_and_finalize, 0);
	run(both.receiver, receive_all, .count = 5);
	run(both.receiver, send_all, .count = 1, .len = UNBUFFERED_LEN);
	must(run(both.receiver, await_sends, .count = 1));
	worker_join(both.sender);
	end_workers();
}

TEST_RDM_AND_FRAMED(exiting, it_waits_for_injects_that_were_held_back_at_the_unexpected_limit)
{
	struct workers both;
	size_t accepted;

	set_keel("UNEXPECTED_LIMIT", "64k");
	both = open_warm_workers(.type = type);
	accepted = run(both.sender, send_until_refused, .count = BACKLOG, .inject = true);
	begin(both.sender, just_exit, 0);
	sleep_ms(500);
	run(both.receiver, receive_all, .count = accepted);
	worker_join(both.sender);
	end_workers();
}

TEST_RDM_AND_FRAMED(exiting, it_takes_no_longer_than_the_timeout)
{
	struct workers both;
	int64_t start;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	inject_backlog(both);
	start = now_ms();
	begin(both.sender, just_exit, 0);
	worker_join(both.sender);
	require_took(start, timeout_ms(), timeout_ms());
	worker_continue(both.receiver);
	end_workers();
}

/* A program that ends on an error would otherwise hang for the timeout. */
TEST_RDM_AND_FRAMED(exiting, it_does_not_wait_for_a_large_send_or_for_a_peer_that_has_everything)
{
	struct workers both = open_warm_workers(.type = type);
	int64_t start = now_ms();

	run(both.sender, send_all, .count = 5, .inject = true);
	begin(both.sender, send_and_exit, .count = 1, .len = UNBUFFERED_LEN, .tag = TAG);
	worker_join(both.sender);
	require_took(start, 0, 0);
	run(both.receiver, receive_all, .count = 5);
	end_workers();
}
