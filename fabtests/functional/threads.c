/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_THREAD_SAFE: several threads on one endpoint and one CQ. And keel's own threads' signals. */
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../common/fixture.h"

#define THREADS 4
#define ROUNDS 100

/* Any thread may read any thread's completion, and hands it over through this. */
struct request {
	atomic_int completions;
	struct completion done;
};

struct worker {
	struct pair pair;
	uint64_t tag;
	struct buffer out;
	struct buffer in;
	struct request send;
	struct request recv;
	pthread_t thread;
};

static void dispatch(struct fid_cq *cq)
{
	struct completion done;

	if (poll_completion(cq, &done)) {
		struct request *request = done.context;

		must(done.err);
		request->done = done;
		request->completions++;
	}
}

static bool finished(struct worker *worker, int round)
{
	dispatch(worker->pair.a->tx_cq);
	dispatch(worker->pair.b->rx_cq);
	return worker->send.completions >= round && worker->recv.completions >= round;
}

static void *work(void *arg)
{
	static const size_t lens[] = { TINY_LEN, EAGER_LEN, TINY_LEN, EAGER_LIMIT + 1 };
	struct worker *worker = arg;

	for (int round = 1; round <= ROUNDS; round++) {
		size_t len = lens[round % ARRAY_SIZE(lens)];
		struct buffer out = fill(slice(worker->out, 0, len), worker->tag * ROUNDS + round);

		start_recv(worker->pair.b, .buf = worker->in, .tag = worker->tag,
			   .context = &worker->recv);
		start_send(worker->pair.a, .buf = out, .tag = worker->tag,
			   .context = &worker->send);
		spin_until(finished(worker, round));
		require_eq(worker->send.completions, round);
		require_eq(worker->recv.completions, round);
		require_eq(worker->recv.done.len, len);
		require(holds(slice(worker->in, 0, len), out.seed));
	}
	return NULL;
}

TEST(rdm_threads, threads_share_an_endpoint_and_its_cq_in_both_directions)
{
	struct pair pair =
		open_pair(.type = FI_EP_RDM, .threading = FI_THREAD_SAFE, .one_cq = true);
	struct worker *workers = scratch(THREADS * sizeof(*workers));

	for (int i = 0; i < THREADS; i++) {
		struct worker *worker = &workers[i];

		worker->pair = i % 2 ? pair : (struct pair){ pair.b, pair.a };
		worker->tag = 1 + i;
		worker->out = new_buffer(worker->pair.a, .len = EAGER_LIMIT + 1);
		worker->in = new_buffer(worker->pair.b, .len = EAGER_LIMIT + 1);
	}
	for (int i = 0; i < THREADS; i++)
		must(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	for (int i = 0; i < THREADS; i++)
		must(pthread_join(workers[i].thread, NULL));
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->tx_cq);
}

/* The signals that a thread of keel's blocks, or 0 for another's thread. */
static uint64_t blocked_signals(const char *status_path)
{
	FILE *status = fopen(status_path, "re");
	uint64_t blocked = 0;
	bool is_keels = false;
	char line[256];

	require(status);
	while (fgets(line, sizeof(line), status)) {
		is_keels |= !strncmp(line, "Name:\tkeel-", strlen("Name:\tkeel-"));
		if (is_keels && !strncmp(line, "SigBlk:", strlen("SigBlk:")))
			blocked = strtoull(line + strlen("SigBlk:"), NULL, 16);
	}
	fclose(status);
	return blocked;
}

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

TEST(signals, keels_threads_block_all_but_those_of_their_own_faults)
{
	const uint64_t faults = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |
				SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);
	size_t threads = 0;
	glob_t paths;

	open_warm_pair(.type = FI_EP_RDM);
	must(glob("/proc/self/task/*/status", 0, NULL, &paths));
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		if (!blocked_signals(paths.gl_pathv[i]))
			continue;
		/* A thread blocks every signal until the C library has started it. */
		spin_until(!(blocked_signals(paths.gl_pathv[i]) & faults));
		require_flags(blocked_signals(paths.gl_pathv[i]),
			      SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGCHLD));
		threads++;
	}
	globfree(&paths);
	require(threads > 0);
}

static struct buffer protected_page;
static _Atomic pid_t faulting_thread;

static void unprotect(int number)
{
	syscall(SYS_mprotect, protected_page.data, protected_page.len, PROT_READ | PROT_WRITE);
	faulting_thread = (pid_t)syscall(SYS_gettid);
}

/* As a garbage collector's write barrier does, or an incremental checkpoint. */
TEST(signals, the_applications_handler_mends_a_fault_of_the_progress_thread)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .auto_progress = true);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct sigaction previous;

	protected_page.len = out.len;
	protected_page.data = mmap(NULL, out.len, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(protected_page.data != MAP_FAILED);
	must(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = unprotect }, &previous));
	start_recv(pair.b, .buf = protected_page);
	start_send(pair.a, .buf = out);
	spin_until(faulting_thread);
	require(faulting_thread != getpid());
	await_received(pair.b, protected_page, out);
	must(sigaction(SIGSEGV, &previous, NULL));
}
