/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/bulk.h"

#include "nic/cause.h"

/* One on the wire, and the next ready behind it. */
enum {
	PARTS_IN_FLIGHT = 2
};

static struct keel_tx *adopt(struct keel_bulk *bulk, struct keel_tx *tx)
{
	if (tx) {
		tx->traits |= KEEL_TX_PART | KEEL_TX_SIGNALED;
		tx->part.bulk = bulk;
		bulk->unfinished++;
	}
	return tx;
}

/* The most that the next part can move, as far as the remote side goes. */
static size_t remote_room(struct keel_bulk *bulk)
{
	size_t left = bulk->end - bulk->offset;

	while (left && !bulk->remote[bulk->remote_index].len)
		bulk->remote_index++;
	return keel_min(left, bulk->remote[bulk->remote_index].len);
}

static struct keel_tx *create_part(struct keel_bulk *bulk, uint32_t traits, size_t len)
{
	struct fi_rma_iov *remote = &bulk->remote[bulk->remote_index];
	struct keel_tx *part = adopt(
		bulk, keel_tx_create(bulk->link,
				     traits | (bulk->read ? KEEL_TX_READ : KEEL_TX_WRITE), len));

	if (!part)
		return NULL;
	part->part.offset = bulk->offset;
	part->part.remote_addr = remote->addr;
	part->part.remote_key = remote->key;
	part->part.rkey = (uint32_t)remote->key;
	bulk->offset += len;
	remote->addr += len;
	remote->len -= len;
	return part;
}

static struct keel_tx *create_copied_part(struct keel_bulk *bulk)
{
	struct keel_tx *part = create_part(bulk, 0, keel_min(remote_room(bulk), KEEL_INJECT_SIZE));

	if (part && !bulk->read) {
		keel_iov_gather(keel_tx_payload(part), bulk->local, bulk->local_count,
				part->part.offset, part->len);
		keel_engine_count_copy(bulk->link->engine, part->len);
	}
	return part;
}

static bool append_tx(struct keel_list *list, struct keel_tx *tx)
{
	if (tx)
		keel_list_append(list, &tx->node);
	return tx;
}

/* Even an empty transfer has one part, so that it reaches the peer. */
static bool create_copied_parts(struct keel_bulk *bulk, struct keel_list *parts)
{
	do {
		if (!append_tx(parts, create_copied_part(bulk)))
			return false;
	} while (bulk->offset < bulk->end);
	return true;
}

/* Bounce buffers are not open to remote writes, which is how some devices land a read. */
static bool may_copy(const struct keel_bulk *bulk)
{
	return !bulk->read || !bulk->end ||
	       !keel_nic_has_quirk(bulk->link->engine->poller->nic, KEEL_QUIRK_NO_LOCAL_READ_SINK);
}

int keel_bulk_start(struct keel_bulk *bulk, bool copy, struct keel_tx *trailer)
{
	struct keel_link *link = bulk->link;
	struct keel_list work;
	bool made;

	bulk->remote_index = 0;
	bulk->unfinished = 0;
	bulk->unpinnable = false;
	bulk->parked = NULL;
	bulk->cause = KEEL_CAUSE_NONE;
	keel_list_init(&work);
	if (copy && bulk->end - bulk->offset <= KEEL_INJECT_SIZE && may_copy(bulk))
		made = create_copied_parts(bulk, &work);
	else
		made = append_tx(&work, adopt(bulk, keel_tx_create(link, KEEL_TX_CURSOR, 0)));
	append_tx(&work, adopt(bulk, trailer));
	/* A cursor and a trailer are not on the wire. */
	bulk->unfinished_limit = PARTS_IN_FLIGHT + bulk->unfinished;
	while (!keel_list_empty(&work)) {
		struct keel_tx *tx = keel_container_of(keel_list_pop(&work), struct keel_tx, node);

		if (!made)
			keel_tx_destroy(tx);
		else if (bulk->ordered)
			keel_link_submit(link, tx);
		else
			keel_link_enqueue(link, tx);
	}
	return made ? 0 : -FI_ENOMEM;
}

static bool is_accessible(const struct keel_bulk *bulk)
{
	for (size_t offset = bulk->offset; offset < bulk->end;) {
		struct iovec piece = keel_iov_at(bulk->local, bulk->local_count, offset);
		size_t len = keel_min(piece.iov_len, bulk->end - offset);

		if (!keel_memory_is_accessible(piece.iov_base, len, bulk->read))
			return false;
		offset += len;
	}
	return true;
}

static int pin_local(const struct keel_bulk *bulk, struct keel_reg *pin, void *addr, size_t len)
{
	struct keel_reg_ctx *reg_ctx = bulk->link->lane->reg_ctx;

	return keel_reg_get(reg_ctx, pin, KEEL_REG_POSTED, addr, len,
			    bulk->read ? keel_read_sink_access(reg_ctx->nic) : 0);
}

/* Returns 0 with `*part` set, unless there is no memory for it; or the error of keel_reg_get(). */
static int create_pinned_part(struct keel_bulk *bulk, struct iovec local, struct keel_tx **part)
{
	struct keel_reg pin;
	int ret = pin_local(bulk, &pin, local.iov_base, local.iov_len);

	if (ret)
		return ret;
	*part = create_part(bulk, KEEL_TX_PINNED, pin.len);
	if (!*part) {
		keel_reg_put(&pin);
		return 0;
	}
	(*part)->pin = pin;
	keel_engine_count_zero_copy(bulk->link->engine, pin.len);
	return 0;
}

/* The parts in flight share one chunk, unless that is the whole transfer. */
static size_t longest_part(const struct keel_bulk *bulk)
{
	size_t chunk = bulk->link->engine->chunk_size;

	return bulk->end <= chunk ? chunk : chunk / PARTS_IN_FLIGHT;
}

enum keel_bulk_step keel_bulk_step(struct keel_bulk *bulk, struct keel_tx **part)
{
	struct iovec local = keel_iov_at(bulk->local, bulk->local_count, bulk->offset);
	int ret;

	local.iov_len = keel_min(keel_min(local.iov_len, remote_room(bulk)), longest_part(bulk));
	if (!local.iov_len)
		return KEEL_BULK_END;
	if (bulk->unfinished >= bulk->unfinished_limit)
		return KEEL_BULK_BUSY;
	ret = bulk->unpinnable ? 0 : create_pinned_part(bulk, local, part);
	if (ret == -FI_EAGAIN)
		return KEEL_BULK_STARVED;
	if (ret && may_copy(bulk) && (ret == -FI_ENOMEM || is_accessible(bulk)))
		bulk->unpinnable = true;
	if (bulk->unpinnable)
		*part = create_copied_part(bulk);
	if (*part)
		return KEEL_BULK_PART;
	bulk->cause = ret ? keel_reg_cause(ret) : KEEL_CAUSE_NO_MEMORY;
	return KEEL_BULK_END;
}

/* Leaves `len` bytes in the part, and returns the rest, which is not pinned. */
static struct keel_tx *split(struct keel_tx *part, size_t len)
{
	struct keel_bulk *bulk = part->part.bulk;
	struct keel_tx *rest =
		adopt(bulk, keel_tx_create(bulk->link, part->traits, part->len - len));

	if (!rest) {
		bulk->cause = KEEL_CAUSE_NO_MEMORY;
		return NULL;
	}
	rest->serial = part->serial;
	rest->part = part->part;
	rest->part.offset += len;
	rest->part.remote_addr += len;
	rest->pin = (struct keel_reg){ .addr = (char *)part->pin.addr + len };
	part->len = len;
	return rest;
}

bool keel_bulk_pin_again(struct keel_tx *part, struct keel_tx **rest)
{
	struct keel_bulk *bulk = part->part.bulk;
	int ret = bulk->unpinnable ? -FI_ENOMEM
				   : pin_local(bulk, &part->pin, part->pin.addr, part->len);
	size_t len = ret ? keel_min(part->len, KEEL_INJECT_SIZE) : part->pin.len;

	if (ret == -FI_EAGAIN)
		return false;
	if (ret && (ret != -FI_ENOMEM || !may_copy(bulk))) {
		bulk->cause = keel_reg_cause(ret);
		return true;
	}
	bulk->unpinnable = ret;
	if (len < part->len)
		*rest = split(part, len);
	return !ret || bulk->cause || keel_tx_stage(part);
}

void keel_bulk_cut_short(const struct keel_tx *tx)
{
	struct keel_bulk *bulk = tx->part.bulk;

	if (tx->traits & KEEL_TX_CURSOR)
		bulk->parked = NULL;
	else
		bulk->offset = keel_min(bulk->offset, tx->part.offset);
	bulk->end = bulk->offset;
}

void keel_bulk_part_finished(struct keel_bulk *bulk, int cause)
{
	struct keel_tx *cursor = bulk->parked;

	if (!bulk->cause)
		bulk->cause = cause;
	if (cursor) {
		bulk->parked = NULL;
		keel_list_remove(&cursor->node);
		keel_link_enqueue(bulk->link, cursor);
	}
	if (!--bulk->unfinished)
		bulk->finished(bulk);
}
