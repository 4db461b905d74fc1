/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The few ioctl methods that have no write command. For the rest, the library falls back on those.
 */
#ifndef KEEL_CONNECTX_KERNEL_METHODS_H
#define KEEL_CONNECTX_KERNEL_METHODS_H

/* `context` is the simulator's. Returns a positive errno. */
int cx_invoke_method(void *context, unsigned long request, void *argument);

#endif
