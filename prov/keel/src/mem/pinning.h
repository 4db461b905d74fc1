/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a kernel before Linux 5.19 leaves a pinned page in its place. Some replace it with no
 * event, and distributions have mended that at different times, so it is tried. Any thread may.
 */
#ifndef KEEL_MEM_PINNING_H
#define KEEL_MEM_PINNING_H

#include <stdbool.h>

/* False also if it cannot be tried. It does not cover fork(), which nic/fork.h does. */
bool keel_pinned_pages_stay(void);

#endif
