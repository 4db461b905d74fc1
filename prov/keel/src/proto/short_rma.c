/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/short_rma.h"

#include <stdlib.h>

#include "core/deferred.h"
#include "proto/rkey.h"

/* Among the flags of an operation, where libfabric leaves the top bits to the provider. */
#define TRANSLATED (1ULL << 60)

static struct keel_short_rma *rma_of(struct keel_tx *tx)
{
	return keel_container_of(tx, struct keel_short_rma, tx);
}

static struct keel_remote *remote_of(const struct keel_short_rma *rma)
{
	return keel_remote_of(keel_link_of(rma->tx.wr.channel));
}

/* It holds no bounce buffer any more. Returns its endpoint. Its own fields can still be read. */
KEEL_INLINE struct keel_ep *release(struct keel_short_rma *rma, size_t moved)
{
	struct keel_remote *remote = remote_of(rma);
	struct keel_engine *engine = remote->engine;

	remote->ops.completed++;
	keel_engine_count_copy(engine, moved);
	keel_pool_put(&engine->links.packets, rma);
	return engine->ep;
}

static void finish(struct keel_short_rma *rma, int cause)
{
	struct keel_ep *ep = release(rma, cause ? 0 : rma->tx.wr.len);

	if (rma->op_flags & FI_READ)
		keel_deferred_finish_tx(ep, rma->context, rma->op_flags, cause);
	else
		keel_ep_report_tx(ep, rma->context, rma->op_flags, cause);
}

static void hand_over(struct keel_short_rma *rma, bool in_doubt)
{
	const struct keel_wr *wr = &rma->tx.wr;
	const struct iovec local = { wr->data, wr->len };
	const struct fi_rma_iov target = { rma->op_flags & TRANSLATED ? rma->addr : wr->remote_addr,
					   wr->len, rma->key };
	const struct fi_msg_rma msg = { &local, .iov_count = 1, .rma_iov = &target,
					.rma_iov_count = 1, .context = rma->context };
	struct keel_remote *remote = remote_of(rma);

	if (keel_rma_take_over(remote, &msg, rma->op_flags, rma->tx.landed,
			       rma->op_flags & TRANSLATED ? rma->serial : 0, in_doubt))
		keel_pool_put(&remote->link.group->packets, rma);
	else
		finish(rma, KEEL_CAUSE_NO_MEMORY);
}

static KEEL_NOINLINE void complete_any(struct keel_short_rma *rma, int cause)
{
	struct keel_wr *wr = &rma->tx.wr;

	if (!cause && wr->opcode == KEEL_WR_READ)
		keel_deferred_copy(remote_of(rma)->engine->ep, wr->data,
				   keel_buffer_data(wr->bounce), wr->len);
	keel_wr_release(wr);
	if (unlikely(cause == KEEL_CAUSE_WRITE_IN_DOUBT))
		hand_over(rma, true);
	else
		finish(rma, cause);
}

static KEEL_NOINLINE void complete_read(struct keel_short_rma *rma)
{
	struct keel_ep *ep = remote_of(rma)->engine->ep;
	struct keel_wr *wr = &rma->tx.wr;

	if (unlikely(!keel_deferred_may_copy_now(ep))) {
		complete_any(rma, KEEL_CAUSE_NONE);
		return;
	}
	keel_copy(wr->data, keel_buffer_data(wr->bounce), wr->len);
	keel_buffers_put(wr->bounce->owner, wr->bounce);
	keel_ep_finish_tx(release(rma, wr->len), rma->context, (rma->op_flags & ~FI_SEND) | FI_READ,
			  KEEL_CAUSE_NONE);
}

/* The flags are masked so that the compiler knows which counter they name. */
static void complete(struct keel_tx *tx, int cause)
{
	struct keel_short_rma *rma = rma_of(tx);

	/* A read that succeeds is staged, so this is a write. */
	if (!cause && tx->wr.storage == KEEL_WR_UNREGISTERED)
		keel_ep_finish_tx(release(rma, tx->wr.len), rma->context,
				  rma->op_flags & ~(FI_SEND | FI_READ), KEEL_CAUSE_NONE);
	else if (!cause && tx->wr.opcode == KEEL_WR_READ)
		complete_read(rma);
	else
		complete_any(rma, cause);
}

static void complete_unreported(struct keel_tx *tx, int cause)
{
	if (likely(!cause))
		release(rma_of(tx), tx->wr.len);
	else
		complete_any(rma_of(tx), cause);
}

static void rewind_short(struct keel_tx *tx)
{
	hand_over(rma_of(tx), false);
}

const struct keel_tx_ops keel_short_rma_ops = { .complete = complete, .rewind = rewind_short };
const struct keel_tx_ops keel_unreported_write_ops = { .complete = complete_unreported,
						       .rewind = rewind_short };

static void complete_on_heap(struct keel_tx *tx, int cause)
{
	void *copy = tx->wr.data;

	complete_any(rma_of(tx), cause);
	free(copy);
}

static void rewind_on_heap(struct keel_tx *tx)
{
	void *copy = tx->wr.data;

	rewind_short(tx);
	free(copy);
}

/* A bounce buffer would not do, as it is given up with the connection. False without memory. */
static bool keep_payload(struct keel_short_rma *rma, const void *buf, size_t len)
{
	static const struct keel_tx_ops heap_ops = { .complete = complete_on_heap,
						     .rewind = rewind_on_heap };

	if (len > sizeof(rma->bytes)) {
		rma->tx.wr.data = malloc(len);
		rma->tx.ops = &heap_ops;
	}
	if (rma->tx.wr.data)
		keel_copy(rma->tx.wr.data, buf, len);
	return rma->tx.wr.data;
}

bool keel_short_rma_try(struct keel_remote *remote, void *buf, size_t len, uint64_t addr,
			uint64_t key, void *context, uint64_t flags)
{
	struct keel_link *link = &remote->link;
	struct keel_rdma_target target = { addr, (uint32_t)key, 0, keel_key_is_on_device(key) };
	struct keel_short_rma *rma;

	if ((flags & (FI_MORE | FI_FENCE | FI_REMOTE_CQ_DATA)) ||
	    !keel_short_rma_fits(remote->engine, remote, buf, len, KEEL_INJECT_SIZE) ||
	    remote->params.counts_rma || link->flow.holds_writes)
		return false;
	if (remote->params.translates_keys
		    ? !keel_rkey_try_translate(remote, &(struct fi_rma_iov){ addr, len, key },
					       flags & FI_READ, &target)
		    : !keel_key_is_valid(key))
		return false;
	if (unlikely(target.is_on_device) && (flags & FI_WRITE) && (flags & KEEL_DELIVERED))
		return false;

	rma = keel_short_rma_create(remote->engine, link, buf, len, target.addr, key, context,
				    flags | (remote->params.translates_keys ? TRANSLATED : 0));
	rma->tx.wr.rkey = target.rkey;
	rma->addr = addr;
	rma->serial = target.serial;
	if ((flags & FI_WRITE) && (flags & KEEL_DELIVERED))
		rma->tx.flags = KEEL_TX_NEEDS_FLUSH;
	if (unlikely(((flags & FI_INJECT) && !keep_payload(rma, buf, len)) ||
		     !keel_link_try_rdma(link, &rma->tx))) {
		if ((flags & FI_INJECT) && len > sizeof(rma->bytes))
			free(rma->tx.wr.data);
		keel_pool_put(&link->group->packets, rma);
		return false;
	}
	keel_short_rma_count(remote);
	return true;
}
