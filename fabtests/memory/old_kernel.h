/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes the kernel answer the provider as an older one would. The executable defines the C
 * library's symbols, so the loader prefers them.
 */
#ifndef FABTESTS_OLD_KERNEL_H
#define FABTESTS_OLD_KERNEL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Set before the first libfabric call. */
struct old_kernel {
	bool has_no_mapping_query; /* as before Linux 6.11 */
	bool is_rhel_8;		   /* nor UFFDIO_CONTINUE, nor MADV_POPULATE_* for the provider */
	bool has_swap;
	unsigned int lost_pin;	  /* the nth vmsplice() holds no page; 1 is the next */
	atomic_bool hides_events; /* that are unread; may be set at any time */
};

extern struct old_kernel old_kernel;

/* Those that keel itself has made on this thread. */
size_t count_ioctls(void);

#endif
