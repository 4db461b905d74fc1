/* SPDX-License-Identifier: BSD-2-Clause */
#include "unpinnable.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>

static _Atomic uintptr_t start, end;
static _Atomic size_t refused;

void make_unpinnable(struct buffer buf)
{
	end = 0;
	start = (uintptr_t)buf.data;
	end = start + buf.len;
}

size_t count_refused_pins(void)
{
	return refused;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	__typeof__(&ibv_reg_mr) real = dlsym(RTLD_NEXT, "ibv_reg_mr");

	if ((uintptr_t)addr >= end || (uintptr_t)addr + length <= start)
		return real(pd, addr, length, access);
	refused++;
	errno = EFAULT;
	return NULL;
}
