/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes counts of instructions repeat. In a process with sampled pages, usleep() returns only once
 * the launcher has acted on the doorbells, and the launcher then leaves those pages alone for a
 * while. So a program that sleeps for the wire finds the same completions at each poll of every
 * run.
 */
#include <unistd.h>

#include "adapter/state.h"
#include "interpose.h"
#include "trap/pages.h"

enum {
	HOLD_MICROSECONDS = 100000,
	RECHECK_MICROSECONDS = 200,
};

int usleep(useconds_t useconds)
{
	struct cx_pacing *pacing;
	unsigned int ticks;
	int result;

	if (!cx_pages_are_sampled())
		return CX_NEXT(usleep)(useconds);
	pacing = &cx_state()->pacing;
	pacing->held_until = 0;
	ticks = pacing->ticks;
	result = CX_NEXT(usleep)(useconds);
	/* The first tick to end may have begun before this call. */
	while (pacing->ticks - ticks < 2)
		CX_NEXT(usleep)(RECHECK_MICROSECONDS);
	pacing->held = sim_own_pid();
	pacing->held_until = sim_now() + HOLD_MICROSECONDS;
	return result;
}
