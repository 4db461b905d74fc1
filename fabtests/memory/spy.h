/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sees which regions the provider holds, and can delay its watcher. The executable defines the
 * libraries' symbols, so the loader prefers them.
 */
#ifndef FABTESTS_SPY_H
#define FABTESTS_SPY_H

#include <infiniband/verbs.h>

#include "../common/buffer.h"

/* The live regions that hold this byte, and have all of these IBV_ACCESS_* rights. */
size_t regions_over(const void *byte, int access);
/* The same, wherever they are. */
size_t regions_with(int access);

/* While it is held, the watcher reads no event, and so whoever causes one waits. */
void hold_watcher(bool held);

#endif
