/* SPDX-License-Identifier: BSD-2-Clause */
/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether threads with domains of their own write to the same memory, which a shared lock does too.
 * Each in turn forks an idle child and passes messages: the pages that it no longer shares with
 * the child are those that it wrote. Pages are coarser than cache lines, so 0 rules those out.
 * Shared mappings, such as a device's doorbells or the simulator's world, are not seen.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "port.h"

enum {
	THREADS = 4,
	/* A page counts if it is written in all of them, which leaves out other threads' timers. */
	TRIALS = 8,
	MESSAGES = 64,
	MOST_RANGES = 4096,
	MOST_PAGES = 1 << 22
};

#define PAGE_IS_EXCLUSIVE (1ULL << 56)

static const size_t sizes[] = { 8, 4 * KIB, 256 * KIB };

struct range {
	uintptr_t first_page;
	size_t count;
};

/* In a shared mapping, so that keeping these books leaves no trace. */
static struct books {
	pthread_barrier_t barrier;
	pthread_mutex_t turn;
	struct range ranges[MOST_RANGES];
	size_t range_count, page_count;
	uint64_t before[MOST_PAGES], after[MOST_PAGES];
	uint8_t trials[THREADS][MOST_PAGES];
} * books;

/* Every thread writes this, so a method that has stopped seeing writes is found out. */
static volatile char *witness;

static void list_private_ranges(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char line[4096];

	require(maps, "opening /proc/self/maps");
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

		if (strncmp(rest, " rw-p", strlen(" rw-p")) != 0)
			continue;
		books->page_count += (end - start) / page;
		if (books->range_count == MOST_RANGES || books->page_count > MOST_PAGES)
			die("the process has too much memory to watch");
		books->ranges[books->range_count++] =
			(struct range){ start / page, (end - start) / page };
	}
	fclose(maps);
}

static void read_pagemap(int pagemap, uint64_t *entries)
{
	for (const struct range *range = books->ranges; range < books->ranges + books->range_count;
	     entries += range++->count) {
		size_t size = range->count * sizeof(*entries);

		require(pread(pagemap, entries, size, range->first_page * sizeof(*entries)) ==
				(ssize_t)size,
			"reading /proc/self/pagemap");
	}
}

static void pass_messages(struct port *ports[2])
{
	for (size_t size = 0; size < COUNT_OF(sizes); size++) {
		for (size_t i = 0; i < (size_t)MESSAGES >> 2 * size; i++)
			port_pass(ports[i % 2], ports[!(i % 2)], sizes[size]);
	}
	*witness = 1;
}

/* Not fork(), whose handlers write to the C library's and the provider's locks. */
static pid_t fork_idle_child(void)
{
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	require(child >= 0, "clone");
	if (child)
		return child;
	syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
	for (;;)
		syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

static void run_trial(struct port *ports[2], uint8_t *trials)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	pid_t child;

	require(pagemap >= 0, "opening /proc/self/pagemap");
	pass_messages(ports);
	child = fork_idle_child();
	read_pagemap(pagemap, books->before);
	pass_messages(ports);
	read_pagemap(pagemap, books->after);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	close(pagemap);
	for (size_t i = 0; i < books->page_count; i++)
		trials[i] += !!(books->after[i] & ~books->before[i] & PAGE_IS_EXCLUSIVE);
}

static void *run_thread(void *trials)
{
	struct port *ports[2];

	pthread_mutex_lock(&books->turn);
	port_open_pair(ports, sizes[COUNT_OF(sizes) - 1]);
	pass_messages(ports);
	pthread_mutex_unlock(&books->turn);
	if (pthread_barrier_wait(&books->barrier))
		list_private_ranges();
	pthread_barrier_wait(&books->barrier);
	pthread_mutex_lock(&books->turn);
	for (int i = 0; i < TRIALS; i++)
		run_trial(ports, trials);
	pthread_mutex_unlock(&books->turn);
	pthread_barrier_wait(&books->barrier);
	return NULL;
}

static size_t count_shared_pages(void)
{
	size_t shared = 0;

	for (size_t i = 0; i < books->page_count; i++) {
		int writers = 0;

		for (int thread = 0; thread < THREADS; thread++)
			writers += books->trials[thread][i] == TRIALS;
		shared += writers > 1;
	}
	if (!shared)
		die("this kernel's pagemap does not show which pages were written");
	return shared - 1;
}

void measure_threads(void)
{
	pthread_t threads[THREADS];

	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	witness = allocate(1);
	books = mmap(NULL, sizeof(*books), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	require(books != MAP_FAILED, "mmap");
	pthread_barrier_init(&books->barrier, NULL, THREADS);
	pthread_mutex_init(&books->turn, NULL);
	for (int i = 0; i < THREADS; i++)
		require(!pthread_create(&threads[i], NULL, run_thread, books->trials[i]),
			"pthread_create");
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	report("shared-pages", 0, (double)count_shared_pages());
}
