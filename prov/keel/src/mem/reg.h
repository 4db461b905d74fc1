/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registering memory, and sharing the locked-memory limit among transfers so that they cannot
 * starve each other. The accounts are kept under the worker's lock.
 */
#ifndef KEEL_MEM_REG_H
#define KEEL_MEM_REG_H

#include <rdma/fi_ext_keel.h>

#include "mem/cache.h"
#include "mem/copier.h"
#include "mem/region.h"
#include "mem/register.h"
#include "mem/windows.h"
#include "util/pool.h"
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
	const struct keel_hash *regions; /* the domain's, by descriptor */
	size_t allowance;		 /* bytes, for each use */
	struct keel_pool pins;
	struct keel_list idle_pins; /* that no fragment uses; they make way for any request */
	struct keel_reg_account held[KEEL_REG_USES];
	struct keel_spare_account spare_regions;
	uint64_t registrations;
	bool shortage_logged;
	bool has_hmem; /* so an odd descriptor is a device's */
	struct keel_copier copier;
	struct keel_windows windows;
	enum fi_keel_cache cache_state;
	struct keel_cache cache;
};

/* A registration that keel has made, or taken from the cache, for one transfer. */
struct keel_pin;

/* The pins that a transfer's fragments share, on any adapters. It starts zeroed. */
struct keel_pins {
	struct keel_pin *first;
};

/* One element of a transfer's vector, as far as the transfer uses it. */
struct keel_extent {
	void *addr;
	size_t len;
	const void *desc; /* the caller's, which may be any value */
	size_t total;	  /* the bytes of the whole vector; with 0, copying is never preferred */
};

/* The use of registered memory by one fragment or segment. */
struct keel_reg {
	struct keel_reg_ctx *reg_ctx;
	struct ibv_mr *mr;
	/* `mr` belongs to the first of these three that is not NULL. */
	struct keel_cache_entry *entry;
	struct keel_pin *pin;
	struct keel_region *region;
	union {
		struct keel_reg_account *account; /* with `entry` */
		struct keel_list in_region;
	};
	/* If `mr` outlasts the transfer, a peer reads it through this. Otherwise NULL. */
	struct ibv_mw *window;
	bool is_segment; /* set only with `region` */
	void *addr;
	size_t len;
	struct keel_list bound; /* in its QP's list, from the window's bind until it is closed */
};

/* Called with no lock held. No registration may be held at the close. */
void keel_reg_ctx_open(struct keel_reg_ctx *reg_ctx, struct keel_nic *nic,
		       const struct keel_hash *regions, const struct keel_settings *settings,
		       bool has_hmem);
void keel_reg_ctx_close(struct keel_reg_ctx *reg_ctx);
/* Adds its registrations, and its cache's figures, to the totals. */
void keel_reg_ctx_add_totals(struct keel_reg_ctx *reg_ctx, struct fi_keel_domain_totals *totals);

/*
 * Gives access to `len` bytes at `addr`, within `extent`, for FI_WRITE, FI_READ or FI_REMOTE_READ.
 * `reg->len` says how many it covers. It uses the descriptor's region if it can. Otherwise it pins
 * as much of the extent as the allowance permits, and later calls with the same `pins` find that
 * with no system call. `pins` is NULL for FI_REMOTE_READ. Returns 0, or:
 *   -FI_EAGAIN  Try again when another registration has been put back.
 *   -FI_EBUSY   The same, but that is long in coming, so copy the buffer if that is possible.
 *               Or there is no cache, and copying this transfer is possible and costs less.
 *   -FI_ENOMEM  Nothing can be pinned, which is logged once.
 *   -FI_EFAULT  These pages cannot be pinned. It may still be possible to copy them.
 *   -FI_ENODEV  The adapter has failed.
 */
int keel_reg_get(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, enum keel_reg_use use,
		 struct keel_pins *pins, const struct keel_extent *extent, void *addr, size_t len,
		 uint64_t purpose);
/*
 * For FI_REMOTE_READ: uses the region of `from`, if that was registered for its segment alone, is
 * on this adapter, and holds `addr`.
 */
bool keel_reg_share(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, const struct keel_reg *from,
		    void *addr);
void keel_pins_release_each(struct keel_pins *pins);
/* Closes a bound window, by a system call. The region stays held. */
void keel_reg_unbind(struct keel_reg *reg);
/* Any peer's access has ended when it returns. Does nothing if it is not held. */
void keel_reg_put(struct keel_reg *reg);

/* The element that holds the byte at `offset`. Empty if the vector is not that long. */
static inline struct keel_extent keel_extent_at(const struct iovec *iov, void *const *desc,
						size_t count, size_t offset)
{
	struct keel_extent extent = { 0 };

	if (likely(count == 1 && offset < iov->iov_len))
		return (struct keel_extent){ iov->iov_base, iov->iov_len, *desc, iov->iov_len };
	for (size_t i = 0; i < count; i++) {
		if (offset - extent.total < iov[i].iov_len)
			extent = (struct keel_extent){ iov[i].iov_base, iov[i].iov_len, desc[i],
						       extent.total };
		extent.total += iov[i].iov_len;
	}
	return extent;
}

/* Before a transfer is reported. A pin that fragments still use ends with the last of them. */
static inline void keel_pins_release(struct keel_pins *pins)
{
	if (pins->first)
		keel_pins_release_each(pins);
}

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

#endif
