/* SPDX-License-Identifier: BSD-2-Clause */
/* For functions of the preloaded library that stand in front of the C library's. */
#ifndef KEEL_CONNECTX_INTERPOSE_H
#define KEEL_CONNECTX_INTERPOSE_H

#include <dlfcn.h>

/* The function that this one hides. Other libraries' constructors may call before ours has run. */
#define CX_NEXT(name)                                   \
	({                                              \
		static void *_Atomic next;              \
		if (!next)                              \
			next = dlsym(RTLD_NEXT, #name); \
		(__typeof__(&(name)))(void *)next;      \
	})

#endif
