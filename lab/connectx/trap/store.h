/* SPDX-License-Identifier: BSD-2-Clause */
/* Emulates the instruction that has faulted on a doorbell page. It knows x86-64's plain stores. */
#ifndef KEEL_CONNECTX_TRAP_STORE_H
#define KEEL_CONNECTX_TRAP_STORE_H

#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#ifdef __x86_64__
#define CX_CAN_TRAP 1
#else
#define CX_CAN_TRAP 0
#endif

#define CX_WIDEST_STORE 32

/* Gives what it would have stored, and steps over it. Returns the size, or 0 if it is unknown. */
size_t cx_store_emulate(ucontext_t *context, uint8_t data[CX_WIDEST_STORE]);

/* The instruction pointer. */
static inline uintptr_t cx_store_code(const ucontext_t *context)
{
#if CX_CAN_TRAP
	return context->uc_mcontext.gregs[REG_RIP];
#else
	return 0;
#endif
}

#endif
