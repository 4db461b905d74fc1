/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The files from which the library reads events. The simulator's events are acknowledged as they
 * are read, and its handles count them for the command that destroys their object.
 */
#ifndef KEEL_CONNECTX_KERNEL_EVENTS_H
#define KEEL_CONNECTX_KERNEL_EVENTS_H

#include "kernel/files.h"

/* Their objects are the simulator's context, and its completion channel. */
extern const struct cx_file_ops cx_async_ops, cx_channel_ops;

#endif
