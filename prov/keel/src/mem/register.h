/* SPDX-License-Identifier: BSD-2-Clause */
/* Registering one region with the adapter. Any thread may. */
#ifndef KEEL_MEM_REGISTER_H
#define KEEL_MEM_REGISTER_H

#include "nic/nic.h"

/* IBV_ACCESS_RELAXED_ORDERING, whichever headers keel is built with. */
#define KEEL_ACCESS_RELAXED (1 << 20)

/*
 * That flag, or 0, for memory which is looked at only after a completion. A peer's writes have no
 * completion here, and keel promises their order, so memory that they can reach must not have it.
 */
int keel_relaxed_access(const struct keel_nic *nic);
/* IBV_ACCESS_MW_BIND, or 0, for memory that may be sent. It needs no self-test, and so no lock. */
int keel_send_source_access(const struct keel_nic *nic);
/* The access that the local buffer of an RDMA read needs. */
int keel_read_sink_access(const struct keel_nic *nic);

/*
 * A whole region, outside the accounts and the cache, which makes way for it if need be. Needs no
 * lock. Returns 0, -FI_ENOMEM, -FI_EFAULT, or -FI_ENODEV if the adapter has failed.
 */
int keel_register(struct keel_nic *nic, void *addr, size_t len, int access, struct ibv_mr **mr);
/* The same in any PD, for a length that any adapter takes. */
int keel_register_in(struct ibv_pd *pd, void *addr, size_t len, int access, struct ibv_mr **mr);
/* As keel_register(), but it takes IBV_ACCESS_MW_BIND out of `*access` if the memory is read-only.
 */
int keel_register_try_binds(struct keel_nic *nic, void *addr, size_t len, int *access,
			    struct ibv_mr **mr);

/* Where a region's bytes are, if the CPU must not touch them. */
struct keel_device_memory {
	bool is_device;
	int fd;		/* a dmabuf; or -1, and a peer-memory module knows the addresses */
	uintptr_t base; /* the address of the dmabuf's first byte */
};

/*
 * As keel_register_try_binds(), for either kind of memory. A device's gets no relaxed ordering, so
 * that a read of it cannot pass earlier writes; and a dmabuf no windows, which Linux refuses.
 */
int keel_register_any(struct keel_nic *nic, const struct keel_device_memory *memory, void *addr,
		      size_t len, int *access, struct ibv_mr **mr);

/* Logs why keel_register() failed, with the figures and the remedy. */
void keel_explain_register(struct keel_nic *nic, const void *addr, size_t len, int error);

#endif
