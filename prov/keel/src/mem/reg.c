/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/reg.h"

#include "mem/caches.h"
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
	/* Up to this, the adapter copies a device's bytes to the host rather than register them. */
	LONGEST_STAGED = 64 << 10,
	/* A channel's QP: its sends with the drain's, and the longest ring of receives. */
	QP_SENDS = 63,
	QP_RECEIVES = 16,
	/* The domain's first CQ, an SRQ, and doorbell pages. */
	OTHER_QUEUES_BYTES = 320 << 10,
};

struct keel_pin {
	struct keel_reg_ctx *reg_ctx;
	struct ibv_mr *mr;
	struct keel_cache_entry *entry; /* NULL if `mr` is not cached */
	char *addr;
	size_t len;
	enum keel_reg_use use;
	bool is_of_device;	 /* so it is in no account */
	unsigned int users;	 /* each a struct keel_reg */
	struct keel_pins *owner; /* NULL once it ends with its last user */
	struct keel_pin *next;	 /* of the owner's */
	struct keel_list idle;	 /* in `idle_pins` while it has no user */
};

/* The arguments of keel_reg_get(). */
struct request {
	enum keel_reg_use use;
	const struct keel_extent *extent;
	char *addr;
	size_t len;
	int access; /* that the adapter needs; a window stands in for IBV_ACCESS_REMOTE_READ */
};

void keel_reg_ctx_open(struct keel_reg_ctx *reg_ctx, struct keel_nic *nic,
		       const struct keel_hash *regions, const struct keel_settings *settings,
		       bool has_hmem)
{
	size_t limit = keel_memlock_limit();
	size_t cache_size = keel_min(settings->cache_size, limit / LIMIT_SHARES * CACHE_SHARES);

	*reg_ctx = (struct keel_reg_ctx){
		.nic = nic,
		.regions = regions,
		.has_hmem = has_hmem,
		.allowance = keel_max(limit / LIMIT_SHARES, SMALLEST_PIECE),
	};
	reg_ctx->spare_regions.limit = reg_ctx->allowance;
	keel_pool_init(&reg_ctx->pins, sizeof(struct keel_pin));
	keel_list_init(&reg_ctx->idle_pins);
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
	keel_copier_destroy(&reg_ctx->copier);
	keel_pool_destroy(&reg_ctx->pins);
	keel_windows_destroy(&reg_ctx->windows);
	if (has_cache(reg_ctx))
		keel_caches_close(&reg_ctx->cache);
}

void keel_reg_ctx_add_totals(struct keel_reg_ctx *reg_ctx, struct fi_keel_domain_totals *totals)
{
	totals->registrations += reg_ctx->registrations + reg_ctx->spare_regions.registrations;
	if (has_cache(reg_ctx))
		keel_cache_report(&reg_ctx->cache, totals);
}

static int register_counted(struct keel_reg_ctx *reg_ctx, void *addr, size_t len, int access,
			    struct ibv_mr **mr)
{
	struct keel_nic *nic = reg_ctx->nic;
	int ret = keel_register(nic, addr, len, access | keel_relaxed_access(nic), mr);

	reg_ctx->registrations += !ret;
	return ret;
}

static bool needs_exact_region(const struct keel_reg_ctx *reg_ctx, int access)
{
	return (access & IBV_ACCESS_MW_BIND) &&
	       keel_nic_has_quirk(reg_ctx->nic, KEEL_QUIRK_NO_WINDOW_BOUNDS);
}

/* Both rights pin for writing, so one region can have both, and serve sends and receives. */
static int access_to_cache(const struct keel_reg_ctx *reg_ctx, int access)
{
	if (!access)
		return 0;
	if (reg_ctx->nic->self_test.binds_windows &&
	    !needs_exact_region(reg_ctx, IBV_ACCESS_MW_BIND))
		access |= IBV_ACCESS_MW_BIND;
	return access | IBV_ACCESS_LOCAL_WRITE;
}

/* Returns -FI_ENOENT if the cache cannot hold the range. */
static int pin_cached(struct keel_pin *pin, int access)
{
	struct keel_reg_ctx *reg_ctx = pin->reg_ctx;
	/* Its whole pages could be more than one region holds. */
	bool exact =
		needs_exact_region(reg_ctx, access) || pin->len > reg_ctx->nic->caps.max_region / 2;
	struct keel_cache_entry *entry = NULL;
	int ret = 0;

	if (has_cache(reg_ctx))
		entry = keel_cache_take(&reg_ctx->cache, pin->addr, pin->len,
					access_to_cache(reg_ctx, access), exact);
	if (!entry)
		return -FI_ENOENT;
	if (!entry->mr)
		ret = register_counted(reg_ctx, (void *)entry->bytes.start,
				       entry->bytes.end - entry->bytes.start, entry->access,
				       &entry->mr);
	if (ret) {
		keel_cache_give_back(&reg_ctx->cache, entry);
		return ret;
	}
	pin->entry = entry;
	pin->mr = entry->mr;
	return 0;
}

/* Returns -FI_ENOENT if the segment has to be registered for this use alone. */
static int pin_for_window(struct keel_pin *pin, struct keel_reg *reg)
{
	struct keel_reg_ctx *reg_ctx = pin->reg_ctx;
	struct ibv_mw *window =
		has_cache(reg_ctx) ? keel_windows_get(&reg_ctx->windows, reg_ctx->nic) : NULL;
	int ret;

	if (!window)
		return -FI_ENOENT;
	ret = pin_cached(pin, IBV_ACCESS_MW_BIND);
	if (ret)
		keel_windows_put(&reg_ctx->windows, window);
	else
		reg->window = window;
	/* Linux pins for writing what windows can be bound to, so read-only memory is refused. */
	return ret == -FI_EFAULT ? -FI_ENOENT : ret;
}

/* Narrows a pin to the bytes that were asked for. */
static void narrow(struct keel_pin *pin, const struct request *request)
{
	pin->len = keel_min(request->len, pin->addr + pin->len - request->addr);
	pin->addr = request->addr;
}

/* A remote right has to end with the transfer, so a region that has one is not cached. */
static int fill_pin(struct keel_pin *pin, struct keel_reg *reg, const struct request *request)
{
	int ret = -FI_ENOENT;

	if (request->access & IBV_ACCESS_REMOTE_READ) {
		if (needs_exact_region(pin->reg_ctx, IBV_ACCESS_MW_BIND))
			narrow(pin, request);
		ret = pin_for_window(pin, reg);
		if (ret == -FI_ENOENT)
			narrow(pin, request);
	} else if (!(request->access & IBV_ACCESS_REMOTE_WRITE)) {
		ret = pin_cached(pin, request->access);
	}
	if (ret != -FI_ENOENT)
		return ret;
	return register_counted(pin->reg_ctx, pin->addr, pin->len, request->access, &pin->mr);
}

static void give_back(struct keel_reg_ctx *reg_ctx, struct keel_reg_account *held, size_t len,
		      struct keel_cache_entry *entry)
{
	held->bytes -= len;
	held->regions--;
	if (entry && has_cache(reg_ctx))
		keel_cache_give_back(&reg_ctx->cache, entry);
}

static void free_pin(struct keel_pin *pin)
{
	struct keel_reg_ctx *reg_ctx = pin->reg_ctx;

	if (!pin->entry)
		ibv_dereg_mr(pin->mr);
	if (!pin->is_of_device)
		give_back(reg_ctx, &reg_ctx->held[pin->use], pin->len, pin->entry);
	keel_pool_put(&reg_ctx->pins, pin);
}

static void disown(struct keel_pin *pin)
{
	struct keel_pin **link = &pin->owner->first;

	while (*link != pin)
		link = &(*link)->next;
	*link = pin->next;
	pin->owner = NULL;
	keel_list_detach(&pin->idle);
	if (!pin->users)
		free_pin(pin);
}

void keel_pins_release_each(struct keel_pins *pins)
{
	for (struct keel_pin *pin = pins->first, *next; pin; pin = next) {
		next = pin->next;
		disown(pin);
	}
}

/* An idle pin's transfer may be queued behind the one that needs the memory. */
static bool release_idle_pin(struct keel_reg_ctx *reg_ctx)
{
	if (keel_list_empty(&reg_ctx->idle_pins))
		return false;
	disown(keel_container_of(keel_list_pop(&reg_ctx->idle_pins), struct keel_pin, idle));
	return true;
}

/* A transfer goes forward, so its other pins on the adapter are released on the way. */
static struct keel_pin *find_pin(struct keel_pins *pins, const struct keel_reg_ctx *reg_ctx,
				 const char *addr)
{
	for (struct keel_pin *pin = pins->first, *next; pin; pin = next) {
		next = pin->next;
		if (pin->reg_ctx != reg_ctx)
			continue;
		if ((uintptr_t)addr - (uintptr_t)pin->addr < pin->len)
			return pin;
		disown(pin);
	}
	return NULL;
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

/* Half, so that the next piece can be registered while this one is on the wire. */
static size_t longest_piece(const struct keel_reg_ctx *reg_ctx)
{
	return keel_min(reg_ctx->allowance / 2, reg_ctx->nic->caps.max_region);
}

/* The piece of the extent that holds the first byte. Pieces are the same for each transfer. */
static void choose_piece(struct keel_pin *pin, const struct request *request, size_t size)
{
	const struct keel_extent *extent = request->extent;
	size_t start = (size_t)(request->addr - (char *)extent->addr) / size * size;

	pin->addr = (char *)extent->addr + start;
	pin->len = keel_min(size, extent->len - start);
}

static bool is_affordable(const struct keel_reg_ctx *reg_ctx, enum keel_reg_use use, size_t len)
{
	const struct keel_reg_account *held = &reg_ctx->held[use];

	return held->bytes + len <= reg_ctx->allowance && held->regions < REGIONS_PER_USE;
}

/* Returns as keel_reg_get(). */
static int acquire(struct keel_pin *pin, struct keel_reg *reg, const struct request *request)
{
	struct keel_reg_ctx *reg_ctx = pin->reg_ctx;
	int ret;

	choose_piece(pin, request, longest_piece(reg_ctx));
	while (!is_affordable(reg_ctx, pin->use, pin->len)) {
		if (pin->use != KEEL_REG_POSTED || !release_idle_pin(reg_ctx))
			return refuse_for_now(reg_ctx, pin->use, pin->len);
	}
	while ((ret = fill_pin(pin, reg, request))) {
		bool is_wider = pin->addr != request->addr || pin->len > request->len;

		if (ret == -FI_ENOMEM && release_idle_pin(reg_ctx))
			continue;
		if (ret != -FI_ENODEV && is_wider) {
			narrow(pin, request);
			continue;
		}
		if (ret != -FI_ENOMEM)
			break;
		if (pin->use == KEEL_REG_ADVANCE || reg_ctx->held[KEEL_REG_POSTED].regions ||
		    reg_ctx->held[pin->use].regions)
			return refuse_for_now(reg_ctx, pin->use, pin->len);
		if (pin->len <= SMALLEST_PIECE)
			break;
		pin->len /= 2;
	}
	return ret ? explain_failure(reg_ctx, pin->addr, pin->len, ret) : 0;
}

static int create_pin(struct keel_reg *reg, struct keel_pins *owner, const struct request *request)
{
	struct keel_reg_account *held = &reg->reg_ctx->held[request->use];
	struct keel_pin *pin = keel_pool_get(&reg->reg_ctx->pins);
	int ret;

	if (!pin)
		return -FI_ENOMEM;
	*pin = (struct keel_pin){ .reg_ctx = reg->reg_ctx, .use = request->use, .owner = owner };
	ret = acquire(pin, reg, request);
	if (ret) {
		keel_pool_put(&reg->reg_ctx->pins, pin);
		return ret;
	}
	if (pin->len >= held->refused_len || !held->regions)
		held->refused_len = 0;
	held->bytes += pin->len;
	held->regions++;
	keel_list_init(&pin->idle);
	if (owner) {
		pin->next = owner->first;
		owner->first = pin;
	}
	reg->pin = pin;
	return 0;
}

static void use_region(struct keel_reg *reg, struct keel_region *region, struct ibv_mr *mr,
		       const struct request *request)
{
	reg->mr = mr;
	reg->len = request->len;
	reg->region = region;
	reg->is_segment = request->access & IBV_ACCESS_REMOTE_READ;
	keel_list_append(&region->users, &reg->in_region);
}

static bool use_descriptor(struct keel_reg *reg, const struct request *request)
{
	struct keel_reg_ctx *reg_ctx = reg->reg_ctx;
	bool is_segment = request->access & IBV_ACCESS_REMOTE_READ;
	int access = is_segment ? IBV_ACCESS_MW_BIND : request->access;
	struct keel_region *region = keel_region_find(reg_ctx->regions, request->extent->desc,
						      request->addr, request->len);
	struct ibv_mr *mr;

	if (!region || (is_segment && !reg_ctx->nic->self_test.binds_windows) ||
	    (needs_exact_region(reg_ctx, access) && region->len != request->len))
		return false;
	mr = keel_region_mr_on(region, reg_ctx->nic, access, &reg_ctx->spare_regions);
	if (mr && is_segment)
		reg->window = keel_windows_get(&reg_ctx->windows, reg_ctx->nic);
	if (!mr || (is_segment && !reg->window))
		return false;
	use_region(reg, region, mr, request);
	return true;
}

static int pin_device(struct keel_reg *reg, const struct keel_region *region,
		      const struct request *request)
{
	struct keel_reg_ctx *reg_ctx = reg->reg_ctx;
	struct keel_pin *pin = keel_pool_get(&reg_ctx->pins);
	int access = request->access, ret;

	if (!pin)
		return -FI_ENOMEM;
	*pin = (struct keel_pin){ reg_ctx, .addr = request->addr, .len = request->len,
				  .is_of_device = true, .users = 1 };
	ret = keel_register_any(reg_ctx->nic, &region->memory, pin->addr, pin->len, &access,
				&pin->mr);
	if (ret) {
		keel_pool_put(&reg_ctx->pins, pin);
		return ret;
	}
	reg_ctx->registrations++;
	reg->pin = pin;
	reg->mr = pin->mr;
	reg->len = pin->len;
	return 0;
}

/*
 * For device memory whose descriptor has not served, as with a segment that can have no window. The
 * region's own rkey would open all of it to the receiver, and for good.
 */
static int get_device(struct keel_reg *reg, const struct request *request)
{
	struct keel_reg_ctx *reg_ctx = reg->reg_ctx;
	struct keel_region *region = keel_region_find(reg_ctx->regions, request->extent->desc,
						      request->addr, request->len);

	if (!region)
		return -FI_EFAULT;
	if (request->use == KEEL_REG_ADVANCE)
		return -FI_EAGAIN;
	if (request->use == KEEL_REG_REQUESTED && request->extent->total <= LONGEST_STAGED)
		return -FI_EBUSY;
	return pin_device(reg, region, request);
}

/* A read whose buffer needs a remote right cannot be staged. */
static bool prefers_copy(const struct keel_reg_ctx *reg_ctx, const struct request *request)
{
	size_t total = request->extent->total;

	return !has_cache(reg_ctx) && total && total <= reg_ctx->nic->settings->copy_size &&
	       !(request->access & IBV_ACCESS_REMOTE_WRITE);
}

static KEEL_NOINLINE int get_any(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg,
				 enum keel_reg_use use, struct keel_pins *pins,
				 const struct keel_extent *extent, void *addr, size_t len,
				 uint64_t purpose)
{
	struct request request = { use, extent, addr, len,
				   purpose == FI_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0 };
	int ret;

	if (purpose == FI_READ)
		request.access = keel_read_sink_access(reg_ctx->nic);
	*reg = (struct keel_reg){ .reg_ctx = reg_ctx, .addr = addr };
	keel_list_init(&reg->bound);
	if (extent->desc && use_descriptor(reg, &request))
		return 0;
	if (unlikely(reg_ctx->has_hmem) && keel_desc_is_odd(extent->desc))
		return get_device(reg, &request);
	if (reg_ctx->cache_state == FI_KEEL_CACHE_UNAVAILABLE)
		keel_caches_explain_absence();
	if (prefers_copy(reg_ctx, &request))
		return -FI_EBUSY;
	reg->pin = pins ? find_pin(pins, reg_ctx, addr) : NULL;
	ret = reg->pin ? 0 : create_pin(reg, pins, &request);
	if (ret)
		return ret;
	reg->pin->users++;
	keel_list_detach(&reg->pin->idle);
	reg->mr = reg->pin->mr;
	reg->len = keel_min(len, reg->pin->addr + reg->pin->len - request.addr);
	return 0;
}

/* The rights that a cached region needs for the purpose, or -1 if none would do. */
static int rights_in_cache(const struct keel_reg_ctx *reg_ctx, uint64_t purpose)
{
	if (purpose == FI_REMOTE_READ)
		return reg_ctx->windows.count && !needs_exact_region(reg_ctx, IBV_ACCESS_MW_BIND)
			       ? IBV_ACCESS_MW_BIND
			       : -1;
	return purpose == FI_READ ? keel_read_sink_access(reg_ctx->nic) : 0;
}

/* A buffer that is used again, and all at once, needs no pin. */
static bool use_recent_entry(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg,
			     enum keel_reg_use use, const struct keel_extent *extent,
			     uint64_t purpose)
{
	struct keel_reg_account *held = &reg_ctx->held[use];

	if (extent->len > longest_piece(reg_ctx) || held->refused_len ||
	    !is_affordable(reg_ctx, use, extent->len) || !has_cache(reg_ctx))
		return false;
	reg->entry = keel_cache_take_recent(&reg_ctx->cache, extent->addr, extent->len,
					    rights_in_cache(reg_ctx, purpose));
	if (!reg->entry)
		return false;
	held->bytes += extent->len;
	held->regions++;
	reg->reg_ctx = reg_ctx;
	reg->mr = reg->entry->mr;
	reg->account = held;
	reg->window = purpose == FI_REMOTE_READ ? keel_windows_pop(&reg_ctx->windows) : NULL;
	reg->addr = extent->addr;
	reg->len = extent->len;
	keel_list_init(&reg->bound);
	return true;
}

int keel_reg_get(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, enum keel_reg_use use,
		 struct keel_pins *pins, const struct keel_extent *extent, void *addr, size_t len,
		 uint64_t purpose)
{
	reg->mr = NULL;
	/* Windows are a resource of the adapter, and any number of messages may be unmatched. */
	if (use == KEEL_REG_ADVANCE && reg_ctx->windows.taken >= REGIONS_PER_USE)
		return -FI_EAGAIN;
	if (len == extent->len && !extent->desc && !(pins && pins->first) &&
	    use_recent_entry(reg_ctx, reg, use, extent, purpose))
		return 0;
	return get_any(reg_ctx, reg, use, pins, extent, addr, len, purpose);
}

bool keel_reg_share(struct keel_reg_ctx *reg_ctx, struct keel_reg *reg, const struct keel_reg *from,
		    void *addr)
{
	size_t skip;

	if (!keel_reg_is_held(from) || from->reg_ctx != reg_ctx || from->entry || !from->pin ||
	    from->pin->entry)
		return false;
	skip = (uintptr_t)addr - (uintptr_t)from->addr;
	if (skip >= from->len)
		return false;
	*reg = (struct keel_reg){ reg_ctx, from->mr, .pin = from->pin, .addr = addr,
				  .len = from->len - skip };
	keel_list_init(&reg->bound);
	reg->pin->users++;
	return true;
}

static void put_pin(struct keel_pin *pin)
{
	if (--pin->users)
		return;
	if (pin->owner)
		keel_list_append(&pin->reg_ctx->idle_pins, &pin->idle);
	else
		free_pin(pin);
}

void keel_reg_unbind(struct keel_reg *reg)
{
	keel_windows_close(&reg->reg_ctx->windows, reg->window);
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
	reg->mr = NULL;
	if (reg->entry)
		give_back(reg_ctx, reg->account, reg->len, reg->entry);
	else if (reg->pin)
		put_pin(reg->pin);
	else
		keel_region_remove_user(reg->region, &reg->in_region);
}
