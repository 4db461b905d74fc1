/* SPDX-License-Identifier: BSD-2-Clause */
/* keel's threads leave the application's core alone, and get it when they need it. */
#include <dirent.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "../common/atomic.h"
#include "../common/fixture.h"

#define WINDOW_MS 2000
/* One wake-up in each second and at the edge, each of which may wait for the lock; and a start. */
#define USUAL_SWITCHES (2 * (WINDOW_MS / 1000 + 1) + 2)
/* The thread wakes for the timer, and for a completion or two. */
#define SWITCHES_FOR_A_GAP 8

static long switches_of(const char *task)
{
	static const char label[] = "voluntary_ctxt_switches:";
	char path[300], line[256];
	bool is_keels = false;
	long count = 0;
	FILE *status;

	snprintf(path, sizeof(path), "/proc/self/task/%s/status", task);
	status = fopen(path, "re");
	if (!status)
		return 0;
	while (fgets(line, sizeof(line), status)) {
		is_keels |= !strncmp(line, "Name:\tkeel-", strlen("Name:\tkeel-"));
		if (is_keels && !strncmp(line, label, strlen(label)))
			count = strtol(line + strlen(label), NULL, 10);
	}
	fclose(status);
	return count;
}

static long sum_over_threads(long (*figure_of)(const char *task))
{
	DIR *tasks = opendir("/proc/self/task");
	long count = 0;

	require(tasks);
	for (const struct dirent *task; (task = readdir(tasks));)
		count += figure_of(task->d_name);
	closedir(tasks);
	return count;
}

static long count_switches(void)
{
	long count = sum_over_threads(switches_of);

	require(count > 0);
	return count;
}

static void require_switches(long before, long most)
{
	long switches = count_switches() - before;

	fprintf(stderr, "%ld context switches, of %ld allowed\n", switches, most);
	require(switches <= most);
}

/* A busy machine may keep this thread from polling, and keel's is then right to wake. */
static void require_quiet_traffic(struct pair pair, int shortest_gap_ms, int pause_ms,
				  int window_ms)
{
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);
	long before = count_switches(), gaps = 0;
	int64_t last = now_ms();

	for (int64_t end = last + window_ms; last < end;) {
		start_recv(pair.b, .buf = in);
		start_send(pair.a, .buf = out);
		await_sent(pair.a, out);
		await_received(pair.b, in, out);
		if (pause_ms)
			sleep_ms(pause_ms);
		progress();
		gaps += now_ms() - last >= shortest_gap_ms;
		last = now_ms();
	}
	require_switches(before, USUAL_SWITCHES + gaps * SWITCHES_FOR_A_GAP);
}

TEST(wakeups, none_for_small_messages_under_manual_progress)
{
	require_quiet_traffic(open_warm_pair(.type = FI_EP_RDM), 100, 5, WINDOW_MS);
}

TEST(wakeups, none_for_small_messages_under_automatic_progress)
{
	/* Where that is allowed, it makes gaps rare. */
	setpriority(PRIO_PROCESS, 0, -20);
	require_quiet_traffic(open_warm_pair(.type = FI_EP_RDM, .auto_progress = true), 2, 0,
			      WINDOW_MS);
}

TEST(wakeups, none_for_small_messages_after_urgent_work_and_sleeps)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .cq_wait = FI_WAIT_FD);
	struct fid *idle_cq = &pair.b->tx_cq->fid;
	struct fi_cq_tagged_entry entry;

	exchange(pair.a, pair.b, RENDEZVOUS_LEN);
	require_eq(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, 1), -FI_EAGAIN);
	must(fi_trywait(pair.b->fabric, &idle_cq, 1));
	for (int i = 0; i < 3; i++) {
		exchange(pair.a, pair.b, TINY_LEN);
		sleep_ms(10);
	}
	require_quiet_traffic(pair, 100, 5, WINDOW_MS / 4);
}

static void *read_until_last(void *argument)
{
	struct node *node = argument;
	struct fi_cq_tagged_entry entry = { 0 };

	while (entry.op_context != node)
		require_eq(fi_cq_sread(node->rx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
	return NULL;
}

static void *watch_until_last(void *argument)
{
	struct pollfd watched = { .events = POLLIN };
	struct completion done = { 0 };
	struct node *node = argument;
	struct fid *cq = &node->rx_cq->fid;

	must(fi_control(cq, FI_GETWAIT, &watched.fd));
	while (done.context != node) {
		if (!poll_completion(node->rx_cq, &done) && !fi_trywait(node->fabric, &cq, 1))
			require_eq(poll(&watched, 1, PATIENCE_MS), 1);
	}
	return NULL;
}

static void require_quiet_sleeper(void *(*sleeper)(void *node), bool auto_progress)
{
	const int count = 100;
	struct node *reader = node_open(&(struct config){ .type = FI_EP_RDM,
							  .auto_progress = auto_progress,
							  .cq_wait = FI_WAIT_UNSPEC,
							  .threading = FI_THREAD_SAFE });
	struct pair pair =
		pair_warm(pair_introduce(node_open(&(struct config){ .type = FI_EP_RDM }), reader));
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer in = new_buffer(reader, .len = TINY_LEN);
	pthread_t thread;
	long before;

	for (int i = 1; i <= count; i++)
		start_recv(reader, .buf = in, .context = i == count ? reader : NULL);
	must(pthread_create(&thread, NULL, sleeper, reader));
	before = count_switches();
	for (int i = 0; i < count; i++) {
		start_send(pair.a, .call = CALL_INJECT, .buf = out);
		require(!poll_completion(pair.a->tx_cq, &(struct completion){ 0 }));
		sleep_ms(8);
	}
	must(pthread_join(thread, NULL));
	require_switches(before, count / 2);
}

TEST(wakeups, none_for_messages_to_a_reader_that_sleeps)
{
	require_quiet_sleeper(read_until_last, true);
}

TEST(wakeups, none_for_messages_to_a_reader_that_sleeps_on_a_descriptor)
{
	require_quiet_sleeper(watch_until_last, false);
}

TEST(wakeups, the_timers_of_idle_endpoints_share_one)
{
	long before;

	/* Opened at different times, as their timers would be. */
	for (int i = 0; i < 8; i++) {
		struct pair pair = open_warm_pair(.type = i % 2 ? EP_FRAMED : FI_EP_RDM);

		sleep_ms(50);
		exchange(pair.a, pair.b, TINY_LEN);
	}
	sleep_ms(300);
	before = count_switches();
	sleep_ms(WINDOW_MS);
	require_switches(before, USUAL_SWITCHES);
}

/* The target polls so often that the timer of manual progress never expires. */
TEST(requests, atomics_are_answered_between_the_polls_of_a_target_that_computes)
{
	const int rounds = 10, poll_interval_ms = 60;
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA | FI_ATOMIC);
	struct buffer local = new_buffer(pair.a, .len = sizeof(uint64_t));
	struct buffer target = new_region(pair.b, .len = sizeof(uint64_t));
	struct completion done;
	int answered = 0;

	for (int round = 0; round < rounds; round++) {
		int64_t end = now_ms() + poll_interval_ms;
		bool is_done = false;

		require(!poll_completion(pair.b->rx_cq, &done));
		/* At once after a poll, and later. */
		sleep_ms(round % 2 * 5);
		must(op_fetch_add(pair.a,
				  &(struct op){ .buf = with_word(local, 1), .remote = target }));
		while (!is_done && now_ms() < end) {
			sleep_ms(1);
			is_done = poll_completion(pair.a->tx_cq, &done);
		}
		answered += is_done;
		if (!is_done)
			await_sent(pair.a, local);
	}
	/* A busy machine may hold up a few. */
	require(answered > rounds / 2);
	require_eq(word_in(target), rounds);
}

TEST(wakeups, none_for_atomics_on_a_target_that_polls)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA | FI_ATOMIC);
	struct buffer local = new_buffer(pair.a, .len = sizeof(uint64_t));
	struct buffer target = new_region(pair.b, .len = sizeof(uint64_t));
	long before = count_switches(), gaps = 0;
	int64_t last = now_ms();

	setpriority(PRIO_PROCESS, 0, -20);
	for (int64_t end = last + WINDOW_MS / 4; last < end; last = now_ms()) {
		op_post(op_fetch_add, pair.a, &(struct op){ .buf = local, .remote = target });
		await_sent(pair.a, local);
		progress();
		gaps += now_ms() - last >= 2;
	}
	require_switches(before, USUAL_SWITCHES + gaps * SWITCHES_FOR_A_GAP);
}

static void drop_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };

	must(syscall(SYS_capget, &header, caps));
	caps[CAP_TO_INDEX(capability)].effective &= ~CAP_TO_MASK(capability);
	must(syscall(SYS_capset, &header, caps));
}

static void bind_to_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	must(sched_setaffinity(0, sizeof(cpus), &cpus));
}

static void become_real_time(void)
{
	/* Linux ends a process that spins for longer, so that a failure cannot take the machine. */
	const struct rlimit spin_us = { 5000000, 5000000 };

	must(setrlimit(RLIMIT_RTTIME, &spin_us));
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }))
		skip_test("this user may not have a real-time policy");
}

/* The fixture's waits yield the CPU, which would let a thread of the same priority run. */
static void connect_and_never_yield(struct pair pair)
{
	struct completion done;

	start_send(pair.a, .buf = new_buffer(pair.a, .len = TINY_LEN));
	while (!poll_completion(pair.a->tx_cq, &done))
		;
	must(done.err);
	must(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 }));
}

static long priority_of(const char *task)
{
	struct sched_param param;

	return sched_getparam((pid_t)strtol(task, NULL, 10), &param) ? 0 : param.sched_priority;
}

TEST(real_time, a_rank_that_spins_on_one_core_connects)
{
	bind_to_this_cpu();
	become_real_time();
	connect_and_never_yield(open_pair(.type = FI_EP_RDM));
}

TEST(real_time, so_does_one_that_may_not_raise_a_priority)
{
	cpu_set_t cpus;

	must(sched_getaffinity(0, sizeof(cpus), &cpus));
	if (CPU_COUNT(&cpus) < 2)
		skip_test("there is no other CPU");
	bind_to_this_cpu();
	become_real_time();
	must(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0, 0 }));
	drop_capability(CAP_SYS_NICE);
	connect_and_never_yield(open_pair(.type = FI_EP_RDM));
}

TEST(real_time, so_does_one_that_changes_its_policy_after_it_has_opened_a_domain)
{
	struct pair pair;

	bind_to_this_cpu();
	pair = open_pair(.type = FI_EP_RDM);
	become_real_time();
	connect_and_never_yield(pair);
	/* An ordinary thread would run too, but only after most of a second. */
	require_eq(sum_over_threads(priority_of), 2);
}
