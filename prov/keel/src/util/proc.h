/* SPDX-License-Identifier: BSD-2-Clause */
/* The process's limits and its use of them, as Linux reports them. */
#ifndef KEEL_UTIL_PROC_H
#define KEEL_UTIL_PROC_H

#include <stddef.h>

/* The number that follows `label` at the start of a line in a file, or `fallback`. */
size_t keel_proc_number(const char *path, const char *label, size_t fallback);

/* The process's mappings, or 0 if they cannot be counted; and vm.max_map_count. */
size_t keel_mapping_count(void);
size_t keel_mapping_limit(void);

/* `ulimit -l` in bytes, or SIZE_MAX if it does not bind this process. */
size_t keel_memlock_limit(void);

/* The end of a message about a negative errno: the remedy if descriptors ran out, or else "". */
const char *keel_descriptor_advice(int error);
/* Logs that a descriptor for `purpose` could not be set up, by `errno`. Returns that, negated. */
int keel_explain_descriptor(const char *purpose);

#endif
