/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registering memory, and sharing the locked-memory limit among transfers so that they cannot
 * starve each other. The accounts are kept under the domain's lock.
 */
#ifndef KEEL_MEM_REG_H
#define KEEL_MEM_REG_H

#include <rdma/fi_ext_keel.h>

#include "mem/cache.h"
#include "mem/windows.h"
#include "util/settings.h"

/* Why memory is registered, which decides what it waits for. Each use has its own allowance. */
enum keel_reg_use {
	/* For a posted write or read. Only the adapter has to act for it to be released. */
	KEEL_REG_POSTED,
	/* A rendezvous segment that the receiver has asked for, and is reading. */
	KEEL_REG_REQUESTED,
	/* A segment that goes with RTS, which may stay unmatched for any time. */
	KEEL_REG_ADVANCE,
	KEEL_REG_USES,
};

struct keel_reg_account {
	size_t bytes, regions;
	size_t refused_len;	/* the longest request that waits for others; 0 if none does */
	uint64_t refused_since; /* when the first of them was refused */
};

/* A domain's registrations on one adapter. */
struct keel_reg_ctx {
	struct keel_nic *nic;
	size_t allowance; /* bytes, for each use */
	struct keel_reg_account held[KEEL_REG_USES];
	uint64_t registrations;
	bool shortage_logged;
	struct keel_windows windows;
	enum fi_keel_cache cache_state;
	struct keel_cache cache;
};

struct keel_reg {
	struct keel_reg_ctx *reg_ctx;
	struct ibv_mr *mr;
	struct keel_cache_entry *entry; /* NULL if the region is not cached */
	/* A cached region has no remote right, so a peer reads it through this. Otherwise NULL. */
	struct ibv_mw *window;
	void *addr;
	size_t len;
	enum keel_reg_use use;
	struct keel_list bound; /* in its QP's list, from the window's bind until it is closed */
};

/* Called with no lock held. No registration may be held at the close. */
void keel_reg_ctx_open(struct keel_reg_ctx *reg_ctx, struct keel_nic *nic,
		       const struct keel_settings *settings);
void keel_reg_ctx_close(struct keel_reg_ctx *reg_ctx);
/* Adds its registrations, and its cache's figures, to the totals. */
void keel_reg_ctx_add_totals(struct keel_reg_ctx *reg_ctx, struct fi_keel_domain_totals *totals);

/*
 * Registers the start of a buffer for FI_WRITE, FI_READ or FI_REMOTE_READ: `reg->len` says how
 * much. Returns 0, or:
 *   -FI_EAGAIN  Try again when another registration has been put back.
 *   -FI_EBUSY   The same, but that is long in coming, so copy the buffer if that is possible.
 *   -FI_ENOMEM  Nothing can be pinned, which is logged once.
 *   -FI_EFAULT  These pages cannot be pinned. The CPU may still be able to copy them.
 *   -FI_ENODEV  The adapter has failed.
 */
int keel_reg_get(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, enum keel_reg_use use,
		 void *addr, size_t len, uint64_t purpose);
/* Closes a bound window, by a system call. The region stays held. */
void keel_reg_unbind(struct keel_reg *reg);
/* Any peer's access has ended when it returns. Does nothing if it is not held. */
void keel_reg_put(struct keel_reg *reg);

static inline bool keel_reg_is_held(const struct keel_reg *reg)
{
	return reg->mr;
}

/* For FI_REMOTE_READ. A window's holds from its bind, and only on the QP that binds it. */
static inline uint32_t keel_reg_rkey(const struct keel_reg *reg)
{
	return reg->window ? ibv_inc_rkey(reg->window->rkey) : reg->mr->rkey;
}

/* The adapter has invalidated this rkey. If it is the window's, that can be used again. */
static inline void keel_reg_note_invalidated(struct keel_reg *reg, uint32_t rkey)
{
	if (!keel_reg_is_held(reg) || keel_list_empty(&reg->bound) || rkey != keel_reg_rkey(reg))
		return;
	reg->window->rkey = rkey;
	keel_list_detach(&reg->bound);
}

/*
 * How many of RDM's QPs fit the queues' share of the process's locked-memory limit; at least 1.
 * SIZE_MAX if there is no limit, or if the adapter's queues do not count against it.
 */
size_t keel_pin_qp_budget(const struct keel_nic *nic);

/* The access that the local buffer of an RDMA read needs. */
int keel_read_sink_access(const struct keel_nic *nic);

/*
 * A whole region, outside the accounts and the cache, which makes way for it if need be. Needs no
 * lock. Returns 0, -FI_ENOMEM, -FI_EFAULT, or -FI_ENODEV if the adapter has failed.
 */
int keel_register(struct keel_nic *nic, void *addr, size_t len, int access, struct ibv_mr **mr);
/* Logs why keel_register() failed, with the figures and the remedy. */
void keel_explain_register(struct keel_nic *nic, const void *addr, size_t len, int error);

#endif
