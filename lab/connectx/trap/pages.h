/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * This process's doorbell pages: their mappings, and the trap on them. Callers hold no world lock.
 */
#ifndef KEEL_CONNECTX_TRAP_PAGES_H
#define KEEL_CONNECTX_TRAP_PAGES_H

#include "core/objects.h"

/* If this is set, pages are sampled and not trapped. */
#define CX_NO_TRAP_VARIABLE "KEEL_CONNECTX_NO_TRAP"

/* Returns a page's number, or a negative errno. */
int cx_page_allocate(sim_ref context, bool blueflame);
/* As mmap() returns it. */
void *cx_page_map(sim_ref context, uint64_t page);
/* Returns a positive errno. */
int cx_page_free(sim_ref context, uint64_t page);
void cx_page_free_all(sim_ref context);

/* Whether this process has mapped a page that is not trapped. */
bool cx_pages_are_sampled(void);

#endif
