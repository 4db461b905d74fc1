/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps SIGSEGV for the doorbell trap. The program's own action for it is stored and called, and
 * no thread may block it.
 */
#ifndef KEEL_CONNECTX_TRAP_SIGNALS_H
#define KEEL_CONNECTX_TRAP_SIGNALS_H

#include <stdbool.h>
#include <ucontext.h>

/* `handler` returns false for a fault that is the program's. Calls must not overlap. */
void cx_catch_faults(bool (*handler)(void *address, ucontext_t *context));

#endif
