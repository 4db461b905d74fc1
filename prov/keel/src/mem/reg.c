/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/reg.h"

#include "mem/caches.h"
#include "nic/fork.h"
#include "nic/limits.h"
#include "nic/queues.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/proc.h"

/* Transfers take far less, unless a peer has stopped in the middle of one. */
#define LONGEST_WAIT (500 * KEEL_MILLISECOND)

enum {
	/* Three uses, two buffer pools, the cache, and room for the application. */
	LIMIT_SHARES = 8,
	CACHE_SHARES = 2,
	/* Queues have the cache's shares, and evict it as they need them. */
	QUEUE_SHARES = CACHE_SHARES,
	/* Regions are a resource of the adapter too. */
	REGIONS_PER_USE = 1024,
	SMALLEST_PIECE = 4096,
	/* A channel's QP: its sends with the drain's, and the longest ring of receives. */
	QP_SENDS = 63,
	QP_RECEIVES = 16,
	/* The domain's first CQ, an SRQ, and doorbell pages. */
	OTHER_QUEUES_BYTES = 320 << 10,
};

void keel_explain_register(struct keel_nic *nic, const void *addr, size_t len, int error)
{
	size_t kib = (len + KEEL_KIB - 1) / KEEL_KIB;
	const char *name = nic->caps.name;

	if (error == -FI_ENODEV)
		keel_warn(
			MR,
			"%s: cannot register memory: the adapter has failed; see the kernel's log",
			name);
	else if (error != -FI_ENOMEM)
		keel_warn(MR,
			  "%s: cannot register %zu bytes at %p: the memory is not mapped, or is "
			  "read-only or a shared file and would be written",
			  name, len, addr);
	else if (len > nic->caps.max_region)
		keel_warn(MR,
			  "%s: cannot register %zu KiB: one region holds %zu KiB at most; "
			  "register it in parts",
			  name, kib, nic->caps.max_region / KEEL_KIB);
	else
		keel_limits_explain(nic, KEEL_RESOURCE_MR, len, error);
}

int keel_register(struct keel_nic *nic, void *addr, size_t len, int access, struct ibv_mr **mr)
{
	if (len > nic->caps.max_region)
		return -FI_ENOMEM;
	do {
		*mr = keel_fork_reg_mr(nic->pd, addr, len, access);
		if (*mr)
			return 0;
		/* The event that reports the failure may still be on its way. */
		if (errno == EIO || errno == ENODEV)
			return -FI_ENODEV;
		/* EPERM is the answer to a limit of 0. */
		if (errno != ENOMEM && errno != EPERM && errno != EAGAIN && errno != ENOSPC)
			return -FI_EFAULT;
	} while (keel_caches_reclaim(len));
	return -FI_ENOMEM;
}

int keel_read_sink_access(const struct keel_nic *nic)
{
	return IBV_ACCESS_LOCAL_WRITE |
	       (keel_nic_has_quirk(nic, KEEL_QUIRK_NO_LOCAL_READ_SINK) ? IBV_ACCESS_REMOTE_WRITE
								       : 0);
}

void keel_reg_ctx_open(struct keel_reg_ctx *reg_ctx, struct keel_nic *nic,
		       const struct keel_settings *settings)
{
	size_t limit = keel_memlock_limit();
	size_t cache_size = keel_min(settings->cache_size, limit / LIMIT_SHARES * CACHE_SHARES);

	*reg_ctx = (struct keel_reg_ctx){
		.nic = nic,
		.allowance = keel_max(limit / LIMIT_SHARES, SMALLEST_PIECE),
	};
	if (!settings->cache_size || !settings->cache_count)
		reg_ctx->cache_state = FI_KEEL_CACHE_OFF;
	else if (keel_caches_open(&reg_ctx->cache, cache_size, settings->cache_count))
		reg_ctx->cache_state = FI_KEEL_CACHE_ON;
	else
		reg_ctx->cache_state = FI_KEEL_CACHE_UNAVAILABLE;
}

size_t keel_pin_qp_budget(const struct keel_nic *nic)
{
	struct ibv_qp_cap cap = { .max_send_wr = QP_SENDS, .max_send_sge = 1, .max_recv_sge = 1 };
	size_t limit = nic->caps.pins_queues ? keel_memlock_limit() : SIZE_MAX;
	size_t share = limit / LIMIT_SHARES * QUEUE_SHARES;

	if (limit == SIZE_MAX)
		return SIZE_MAX;
	cap.max_inline_data = keel_min(nic->settings->inline_size, nic->caps.max_inline);
	if (keel_nic_has_quirk(nic, KEEL_QUIRK_NO_SRQ | KEEL_QUIRK_NO_RNR))
		cap.max_recv_wr = QP_RECEIVES;
	return keel_max((share - keel_min(share, OTHER_QUEUES_BYTES)) / keel_qp_bytes(&cap), 1);
}

static bool has_cache(const struct keel_reg_ctx *reg_ctx)
{
	return reg_ctx->cache_state == FI_KEEL_CACHE_ON && keel_caches_include(&reg_ctx->cache);
}

void keel_reg_ctx_close(struct keel_reg_ctx *reg_ctx)
{
	keel_windows_destroy(&reg_ctx->windows);
	if (has_cache(reg_ctx))
		keel_caches_close(&reg_ctx->cache);
}

void keel_reg_ctx_add_totals(struct keel_reg_ctx *reg_ctx, struct fi_keel_domain_totals *totals)
{
	totals->registrations += reg_ctx->registrations;
	if (has_cache(reg_ctx))
		keel_cache_report(&reg_ctx->cache, totals);
}

static int register_counted(struct keel_reg_ctx *reg_ctx, void *addr, size_t len, int access,
			    struct ibv_mr **mr)
{
	int ret = keel_register(reg_ctx->nic, addr, len, access, mr);

	reg_ctx->registrations += !ret;
	return ret;
}

/* Returns -FI_ENOENT if the cache cannot hold the buffer. */
static int get_cached(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, void *addr, size_t len,
		      int access)
{
	bool exact = (access & IBV_ACCESS_MW_BIND) &&
		     keel_nic_has_quirk(reg_ctx->nic, KEEL_QUIRK_NO_WINDOW_BOUNDS);
	struct keel_cache_entry *entry =
		has_cache(reg_ctx) ? keel_cache_take(&reg_ctx->cache, addr, len, access, exact)
				   : NULL;
	int ret;

	if (!entry)
		return -FI_ENOENT;
	ret = entry->mr ? 0 : register_counted(reg_ctx, addr, len, access, &entry->mr);
	if (ret) {
		keel_cache_give_back(&reg_ctx->cache, entry);
		return ret;
	}
	reg->entry = entry;
	reg->mr = entry->mr;
	return 0;
}

/* Returns -FI_ENOENT if the buffer has to be registered for this use alone. */
static int get_window(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, void *addr, size_t len)
{
	struct ibv_mw *window =
		has_cache(reg_ctx) ? keel_windows_get(&reg_ctx->windows, reg_ctx->nic) : NULL;
	int ret;

	if (!window)
		return -FI_ENOENT;
	ret = get_cached(reg_ctx, reg, addr, len, IBV_ACCESS_MW_BIND);
	if (ret)
		keel_windows_put(&reg_ctx->windows, window);
	else
		reg->window = window;
	/* Linux pins for writing what windows can be bound to, so read-only memory is refused. */
	return ret == -FI_EFAULT ? -FI_ENOENT : ret;
}

/* A remote right has to end with the transfer, so a region that has one is not cached. */
static int get_region(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, void *addr, size_t len,
		      int access)
{
	int ret = -FI_ENOENT;

	reg->entry = NULL;
	reg->window = NULL;
	keel_list_init(&reg->bound);
	if (access & IBV_ACCESS_REMOTE_READ)
		ret = get_window(reg_ctx, reg, addr, len);
	else if (!(access & IBV_ACCESS_REMOTE_WRITE))
		ret = get_cached(reg_ctx, reg, addr, len, access);
	return ret == -FI_ENOENT ? register_counted(reg_ctx, addr, len, access, &reg->mr) : ret;
}

static int refuse_for_now(struct keel_reg_ctx *reg_ctx, enum keel_reg_use use, size_t len)
{
	struct keel_reg_account *held = &reg_ctx->held[use];
	uint64_t now = keel_reactor_now(reg_ctx->nic->reactor);

	if (!held->refused_len)
		held->refused_since = now;
	held->refused_len = keel_max(held->refused_len, len);
	return now - held->refused_since < LONGEST_WAIT ? -FI_EAGAIN : -FI_EBUSY;
}

static int explain_failure(struct keel_reg_ctx *reg_ctx, void *addr, size_t len, int error)
{
	if (error == -FI_ENODEV || (error == -FI_ENOMEM && !reg_ctx->shortage_logged))
		keel_explain_register(reg_ctx->nic, addr, len, error);
	reg_ctx->shortage_logged |= error == -FI_ENOMEM;
	return error;
}

int keel_reg_get(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, enum keel_reg_use use,
		 void *addr, size_t len, uint64_t purpose)
{
	struct keel_reg_account *held = &reg_ctx->held[use];
	int access = purpose == FI_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0;
	int ret;

	if (purpose == FI_READ)
		access = keel_read_sink_access(reg_ctx->nic);
	/* Half, so that the next piece can be registered while this one is on the wire. */
	len = keel_min(len, keel_min(reg_ctx->allowance / 2, reg_ctx->nic->caps.max_region));
	if (held->bytes + len > reg_ctx->allowance || held->regions == REGIONS_PER_USE)
		return refuse_for_now(reg_ctx, use, len);

	while ((ret = get_region(reg_ctx, reg, addr, len, access)) == -FI_ENOMEM) {
		if (use == KEEL_REG_ADVANCE || reg_ctx->held[KEEL_REG_POSTED].regions ||
		    held->regions)
			return refuse_for_now(reg_ctx, use, len);
		if (len <= SMALLEST_PIECE)
			break;
		len /= 2;
	}
	if (ret)
		return explain_failure(reg_ctx, addr, len, ret);
	reg->reg_ctx = reg_ctx;
	reg->addr = addr;
	reg->len = len;
	reg->use = use;
	if (len >= held->refused_len || !held->regions)
		held->refused_len = 0;
	held->bytes += len;
	held->regions++;
	return 0;
}

void keel_reg_unbind(struct keel_reg *reg)
{
	ibv_dealloc_mw(reg->window);
	reg->window = NULL;
	keel_list_detach(&reg->bound);
}

void keel_reg_put(struct keel_reg *reg)
{
	struct keel_reg_ctx *reg_ctx = reg->reg_ctx;

	if (!reg->mr)
		return;
	if (!keel_list_empty(&reg->bound))
		keel_reg_unbind(reg);
	else if (reg->window)
		keel_windows_put(&reg_ctx->windows, reg->window);
	if (!reg->entry)
		ibv_dereg_mr(reg->mr);
	else if (has_cache(reg_ctx))
		keel_cache_give_back(&reg_ctx->cache, reg->entry);
	reg->mr = NULL;
	reg_ctx->held[reg->use].bytes -= reg->len;
	reg_ctx->held[reg->use].regions--;
}
