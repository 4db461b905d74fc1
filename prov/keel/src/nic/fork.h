/* SPDX-License-Identifier: BSD-2-Clause */
/* libibverbs' fork protection, for kernels that need it. Any thread may call these. */
#ifndef KEEL_NIC_FORK_H
#define KEEL_NIC_FORK_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/*
 * Has libibverbs keep pinned pages from children, if this kernel's fork() would take them from the
 * parent. That changes the whole process, so call it only for a program that has chosen keel.
 * Returns 0, or a negative errno: -EINVAL if memory has been pinned already.
 */
int keel_fork_guard(void);
/* The same, silently, if a list of providers such as FI_PROVIDER asks for keel. It may be NULL. */
void keel_fork_guard_if_named(const char *providers);
/*
 * Whether a registration may outlast its buffer: a fork leaves its pages with the parent, and
 * libibverbs does not mark them MADV_DONTFORK, which would outlast the buffer too.
 */
bool keel_fork_allows_lasting_pins(void);
/* ibv_reg_mr(), which under that guard too takes huge pages, and gives EFAULT if none is mapped. */
struct ibv_mr *keel_fork_reg_mr(struct ibv_pd *pd, void *addr, size_t len, int access);

#endif
