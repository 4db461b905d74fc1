/* SPDX-License-Identifier: BSD-2-Clause */
#include "trap/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "adapter/doorbell.h"
#include "adapter/report.h"
#include "interpose.h"
#include "trap/probe.h"
#include "trap/signals.h"
#include "trap/store.h"

/* By page. A child inherits neither the mappings nor the right to ring. */
static _Atomic uintptr_t addresses[CX_MAX_PAGES];
static struct cx_blueflame buffers[CX_MAX_PAGES][CX_BLUEFLAME_BUFFERS];
static atomic_bool has_sampled_page;

bool cx_pages_are_sampled(void)
{
	return has_sampled_page;
}

static int find_page(uintptr_t address)
{
	for (uint32_t page = 0; page < cx_state()->page_end; page++) {
		if (addresses[page] && address - addresses[page] < CX_PAGE_SIZE)
			return (int)page;
	}
	return -1;
}

static bool is_own(int page)
{
	const struct sim_context *context = sim_get(SIM_CONTEXT, cx_state()->pages[page].context);

	return context && sim_pid_of(&context->object) == sim_own_pid();
}

static bool on_store(void *address, ucontext_t *context)
{
	int page = find_page((uintptr_t)address), cancel_state;
	uint8_t data[CX_WIDEST_STORE];
	size_t len;

	if (page < 0 || !is_own(page))
		return false;
	len = cx_store_emulate(context, data);
	if (!len) {
		cx_report(
			"a doorbell page was accessed by other than a plain store; try --no-trap");
		return false;
	}
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	cx_probe_before_store(page, cx_store_code(context), address, data, len);
	sim_lock();
	cx_doorbell_store(page, buffers[page], (uintptr_t)address % CX_PAGE_SIZE, data, len);
	sim_unlock();
	cx_probe_after_store();
	pthread_setcancelstate(cancel_state, NULL);
	return true;
}

/* Valgrind gives a handler inexact registers, and would count its instructions as the caller's. */
static bool can_trap(void)
{
	const char *preloaded = getenv("LD_PRELOAD");

	return CX_CAN_TRAP && !getenv(CX_NO_TRAP_VARIABLE) &&
	       !(preloaded && strstr(preloaded, "vgpreload"));
}

int cx_page_allocate(sim_ref context, bool blueflame)
{
	struct cx_state *state = cx_state();
	uint32_t page = 0;

	sim_lock();
	while (page < CX_MAX_PAGES && sim_get(SIM_CONTEXT, state->pages[page].context))
		page++;
	if (page < CX_MAX_PAGES) {
		state->pages[page] = (struct cx_page){ context, blueflame, !can_trap() };
		memset(buffers[page], 0, sizeof(buffers[page]));
		if (state->page_end <= page)
			state->page_end = page + 1;
	}
	sim_unlock();
	return page < CX_MAX_PAGES ? (int)page : -ENOMEM;
}

static bool belongs_to(sim_ref context, uint64_t page)
{
	return page < CX_MAX_PAGES && cx_state()->pages[page].context == context;
}

static void *map_sampled(uint32_t page)
{
	const char *path = getenv(SIM_WORLD_VARIABLE);
	int world = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	void *address = CX_NEXT(mmap)(NULL, CX_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, world,
				      (char *)cx_state()->page_memory[page] - (char *)sim_world);

	if (world >= 0)
		close(world);
	has_sampled_page = true;
	return address;
}

static void *map_trapped(uint32_t page)
{
	void *address =
		CX_NEXT(mmap)(NULL, CX_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int stale;

	if (address == MAP_FAILED)
		return address;
	/* The library unmaps a page before it frees it. */
	while ((stale = find_page((uintptr_t)address)) >= 0)
		addresses[stale] = 0;
	addresses[page] = (uintptr_t)address;
	cx_probe_note_mapping(page);
	cx_catch_faults(on_store);
	return address;
}

void *cx_page_map(sim_ref context, uint64_t page)
{
	void *address;

	if (!belongs_to(context, page)) {
		errno = EINVAL;
		return MAP_FAILED;
	}
	address = cx_state()->pages[page].sampled ? map_sampled(page) : map_trapped(page);
	if (address != MAP_FAILED)
		madvise(address, CX_PAGE_SIZE, MADV_DONTFORK);
	return address;
}

int cx_page_free(sim_ref context, uint64_t page)
{
	if (!belongs_to(context, page))
		return ENOENT;
	addresses[page] = 0;
	sim_lock();
	cx_state()->pages[page].context = 0;
	return sim_end_call(0);
}

void cx_page_free_all(sim_ref context)
{
	for (uint32_t page = 0; page < cx_state()->page_end; page++)
		cx_page_free(context, page);
}
