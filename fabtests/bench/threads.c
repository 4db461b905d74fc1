/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether threads with domains or contexts of their own write to the same cache lines. Each in turn
 * forks an idle child and passes messages. The pages that it then no longer shares with the child
 * are those that it wrote, and the child's copy shows which of their lines changed. A lock changes
 * none for long, so a library's static data is judged by whole pages, as is a page with no other
 * change. Shared mappings, such as a device's doorbells and the simulator's world, are not seen.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "port.h"

enum {
	THREADS = 4,
	/* A line counts if it is written in all of them, which leaves out other threads' timers. */
	TRIALS = 8,
	MESSAGES = 64,
	MOST_RANGES = 4096,
	MOST_PAGES = 1 << 22,
	/* One bit for each, so in a page of more than 4 KiB they span several cache lines. */
	LINES_IN_PAGE = 64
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
	size_t range_count, page_count, page_size;
	uintptr_t address[MOST_PAGES];
	uint64_t before[MOST_PAGES], after[MOST_PAGES];
	uint64_t lines[THREADS][MOST_PAGES];
	char old_page[64 * KIB];
} * books;

/* Every thread writes this, so a method that has stopped seeing writes is found out. */
static volatile char *canary;

static void list_private_ranges(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t page = books->page_size;
	char line[4096];

	require(maps, "opening /proc/self/maps");
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

		if (strncmp(rest, " rw-p", strlen(" rw-p")) != 0)
			continue;
		if (books->range_count == MOST_RANGES ||
		    books->page_count + (end - start) / page > MOST_PAGES)
			die("the process has too much memory to watch");
		for (uintptr_t address = start; address < end; address += page)
			books->address[books->page_count++] = address;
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
	++*canary;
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

static uint64_t written_lines(size_t index, pid_t child)
{
	const struct iovec copy = { books->old_page, books->page_size };
	const struct iovec page = { (void *)books->address[index], books->page_size };
	size_t line = books->page_size / LINES_IN_PAGE;
	uint64_t lines = 0;

	if (!(books->after[index] & ~books->before[index] & PAGE_IS_EXCLUSIVE))
		return 0;
	if (process_vm_readv(child, &copy, 1, &page, 1, 0) < 0)
		return UINT64_MAX;
	for (size_t i = 0; i < LINES_IN_PAGE; i++) {
		if (memcmp(books->old_page + i * line, (char *)page.iov_base + i * line, line) != 0)
			lines |= 1ULL << i;
	}
	if (!lines)
		lines = UINT64_MAX;
	/* The first line stands for a static page. */
	return dladdr(page.iov_base, &(Dl_info){ 0 }) ? 1 : lines;
}

static void run_trial(struct port *ports[2], uint64_t *lines, bool is_first)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	pid_t child;

	require(pagemap >= 0, "opening /proc/self/pagemap");
	pass_messages(ports);
	child = fork_idle_child();
	read_pagemap(pagemap, books->before);
	pass_messages(ports);
	read_pagemap(pagemap, books->after);
	for (size_t i = 0; i < books->page_count; i++) {
		if (is_first || lines[i])
			lines[i] = written_lines(i, child) & (is_first ? UINT64_MAX : lines[i]);
	}
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	close(pagemap);
}

static void *run_thread(void *lines)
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
		run_trial(ports, lines, !i);
	pthread_mutex_unlock(&books->turn);
	pthread_barrier_wait(&books->barrier);
	return NULL;
}

static void name_shared_page(uintptr_t address)
{
	Dl_info symbol;

	if (dladdr((void *)address, &symbol))
		fprintf(stderr, "several threads write to %s + %#lx\n", symbol.dli_fname,
			address - (uintptr_t)symbol.dli_fbase);
	else
		fprintf(stderr, "several threads write to the page at %#lx\n", address);
}

static uint64_t lines_with_several_writers(size_t index)
{
	uint64_t once = 0, again = 0;

	for (int thread = 0; thread < THREADS; thread++) {
		again |= once & books->lines[thread][index];
		once |= books->lines[thread][index];
	}
	return again;
}

static int count_shared_lines(void)
{
	bool canary_seen = false;
	int shared = 0;

	for (size_t i = 0; i < books->page_count; i++) {
		uint64_t lines = lines_with_several_writers(i);

		if (books->address[i] == (uintptr_t)canary) {
			canary_seen = lines == 1;
		} else if (lines) {
			name_shared_page(books->address[i]);
			shared += __builtin_popcountll(lines);
		}
	}
	if (!canary_seen)
		die("this kernel's pagemap does not show which pages were written");
	return shared;
}

void measure_threads(void)
{
	pthread_t threads[THREADS];

	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	canary = allocate(1);
	books = mmap(NULL, sizeof(*books), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	require(books != MAP_FAILED, "mmap");
	books->page_size = (size_t)sysconf(_SC_PAGESIZE);
	pthread_barrier_init(&books->barrier, NULL, THREADS);
	pthread_mutex_init(&books->turn, NULL);
	for (int i = 0; i < THREADS; i++)
		require(!pthread_create(&threads[i], NULL, run_thread, books->lines[i]),
			"pthread_create");
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	report("shared-lines", 0, count_shared_lines());
}
