/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/pinning.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <unistd.h>

#ifndef MADV_PAGEOUT
#define MADV_PAGEOUT 21
#endif

enum {
	PAGES = 3,
	/* A page is not reclaimed while it waits in the batch of a CPU that the thread has left. */
	RECLAIM_TRIES = 4,
};

/* A pipe holds a page as an adapter does, and reading it shows what the adapter would see. */
static bool pin(const int pipe_ends[2], volatile char *page)
{
	return vmsplice(pipe_ends[1], &(struct iovec){ (void *)page, 1 }, 1, 0) == 1;
}

/* Returns the page's first byte, or 0. */
static char unpin(const int pipe_ends[2])
{
	char byte = 0;

	return (char)(read(pipe_ends[0], &byte, 1) == 1 ? byte : 0);
}

/* From Linux 5.9 to 5.18, a write fault copies any page that has a second reference. */
static bool stays_at_write_fault(const int pipe_ends[2], volatile char *page, size_t size)
{
	*page = 1;
	if (!pin(pipe_ends, page) || mprotect((void *)page, size, PROT_READ) ||
	    mprotect((void *)page, size, PROT_READ | PROT_WRITE))
		return false;
	*page = 2;
	return unpin(pipe_ends) == 2;
}

/* Before Linux 5.18, reclaim drops a page that had MADV_FREE, even if it was pinned since. */
static bool stays_at_reclaim(const int pipe_ends[2], volatile char *pages, size_t size)
{
	for (int tries = 0; tries < RECLAIM_TRIES; tries++) {
		for (size_t i = 0; i < PAGES; i++)
			pages[i * size] = 1;
		if (!pin(pipe_ends, pages + size) ||
		    madvise((void *)pages, PAGES * size, MADV_FREE) ||
		    madvise((void *)pages, PAGES * size, MADV_PAGEOUT) || !unpin(pipe_ends))
			return false;
		/* Its neighbours show that reclaim has run. */
		if (!pages[0] && !pages[2 * size])
			return pages[size];
	}
	return false;
}

/* These kernels may unmap a pinned page for swapping, and give a copy to the next write. */
static bool may_swap(void)
{
	struct sysinfo system;

	return sysinfo(&system) || system.totalswap;
}

bool keel_pinned_pages_stay(void)
{
	size_t size = (size_t)sysconf(_SC_PAGESIZE);
	bool stay = false;
	int pipe_ends[2];
	char *pages;

	if (may_swap() || pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK))
		return false;
	pages = mmap(NULL, PAGES * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (pages != MAP_FAILED) {
		/* After mlockall(), they could not be reclaimed. */
		munlock(pages, PAGES * size);
		stay = stays_at_write_fault(pipe_ends, pages, size) &&
		       stays_at_reclaim(pipe_ends, pages, size);
		munmap(pages, PAGES * size);
	}
	close(pipe_ends[0]);
	close(pipe_ends[1]);
	return stay;
}
