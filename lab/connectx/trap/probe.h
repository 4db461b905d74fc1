/* SPDX-License-Identifier: BSD-2-Clause */
/* Shows trapped stores to a test's watcher, and checks who makes them. Callers hold no lock. */
#ifndef KEEL_CONNECTX_TRAP_PROBE_H
#define KEEL_CONNECTX_TRAP_PROBE_H

#include <stddef.h>
#include <stdint.h>

void cx_probe_note_mapping(uint32_t page);
/* Around the adapter's handling of a store. `code` is in the function that has made it. */
void cx_probe_before_store(uint32_t page, uintptr_t code, const void *address, const void *data,
			   size_t len);
void cx_probe_after_store(void);

#endif
