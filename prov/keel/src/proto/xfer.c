/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/xfer.h"

#include "core/deferred.h"
#include "mem/access.h"
#include "proto/rkey.h"
#include "proto/stall.h"

struct frag {
	struct keel_tx tx;
	struct keel_xfer *xfer;
	size_t offset;
	bool is_zero_copy;
	const void *device_desc; /* of a read into device memory; else NULL */
	struct keel_reg reg;
};

static_assert(sizeof(struct frag) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static struct keel_xfer_part *part_of(struct keel_xfer *xfer)
{
	return keel_container_of(xfer, struct keel_xfer_part, xfer);
}

static bool can_use_bounce(const struct keel_xfer *xfer)
{
	return !xfer->is_rndv && !xfer->is_part && !(xfer->op.flags & KEEL_ON_DEVICE) &&
	       (!xfer->read || !xfer->end ||
		!(keel_op_link(&xfer->op)->primary.caps & KEEL_CHANNEL_READS_NEED_REG));
}

void keel_xfer_init(struct keel_xfer *xfer, size_t offset, size_t end)
{
	xfer->offset = offset;
	xfer->end = end;
	xfer->is_part = false;
	xfer->use_bounce = end <= KEEL_INJECT_SIZE && can_use_bounce(xfer);
	xfer->all_posted = false;
	xfer->posted = 0;
	xfer->cause = KEEL_CAUSE_NONE;
}

void keel_xfer_dequeue_and_finish(struct keel_xfer *xfer)
{
	keel_link_dequeue(keel_op_link(&xfer->op), &xfer->op.pending);
	if (!xfer->posted)
		xfer->done(xfer);
}

static void complete_posted(struct keel_xfer *xfer, int cause)
{
	bool queued = !keel_list_empty(&xfer->op.pending.node);

	xfer->posted--;
	/* A rendezvous goes on after a failure to register, and must not pass over this one. */
	if (!xfer->cause || (cause && xfer->is_rndv))
		xfer->cause = cause;
	/* A rendezvous leaves the queue while it is busy, so that other reads can pass it. */
	if (!queued && keel_xfer_has_more(xfer))
		keel_link_queue(keel_op_link(&xfer->op), &xfer->op.pending, KEEL_PENDING_READS);
	else if (!queued || xfer->cause)
		keel_xfer_dequeue_and_finish(xfer);
}

static void rewind_posted(struct keel_xfer *xfer)
{
	xfer->posted--;
	keel_link_queue_first(keel_op_link(&xfer->op), &xfer->op.pending, KEEL_PENDING_ORDERED);
}

static void free_frag(struct frag *frag)
{
	keel_wr_release(&frag->tx.wr);
	keel_pool_put(&frag->xfer->op.remote->engine->ops.pool, frag);
}

static void count_bytes(const struct frag *frag, size_t len)
{
	if (frag->is_zero_copy)
		keel_engine_count_zero_copy(frag->xfer->op.remote->engine, len);
	else
		keel_engine_count_copy(frag->xfer->op.remote->engine, len);
}

static struct keel_xfer *whole_of(struct keel_xfer *xfer)
{
	return xfer->is_part ? keel_container_of(part_of(xfer)->pins, struct keel_xfer, pins)
			     : xfer;
}

static KEEL_NOINLINE int flush_frag(const struct frag *frag)
{
	struct keel_xfer *whole = whole_of(frag->xfer);
	int ret = whole->has_stalled
			  ? -FI_EAGAIN
			  : keel_hmem_flush(whole->op.remote->engine->ep->worker, frag->reg.reg_ctx,
					    frag->device_desc, frag->tx.wr.data);

	whole->has_stalled = ret == -FI_EAGAIN;
	return whole->has_stalled ? KEEL_CAUSE_NONE : ret;
}

/* Returns the cause with which a fragment that the adapter has completed ends. */
static int flush_if_on_device(const struct frag *frag, int cause)
{
	return likely(!frag->device_desc) || cause ? cause : flush_frag(frag);
}

int keel_xfer_flush(struct keel_xfer *xfer, struct keel_task *task, uint64_t *since)
{
	struct keel_engine *engine = xfer->op.remote->engine;
	const struct keel_described vector = { xfer->local, xfer->desc, xfer->local_count };
	int ret =
		keel_stall(engine, task, since, keel_hmem_flush_vector(engine->ep->worker, vector));

	xfer->has_stalled = ret == -FI_EAGAIN;
	return ret;
}

static KEEL_NOINLINE void end_frag_of_part(struct frag *frag, size_t moved, int cause)
{
	struct keel_xfer_part *part = part_of(frag->xfer);
	size_t start = frag->offset + moved, end = frag->offset + frag->tx.wr.len;

	count_bytes(frag, moved);
	free_frag(frag);
	part->xfer.posted--;
	part->frag_ended(part, start, end, cause);
}

static void complete_frag_of_part(struct keel_tx *tx, int cause)
{
	struct frag *frag = keel_container_of(tx, struct frag, tx);

	if (part_of(frag->xfer)->pins)
		cause = flush_if_on_device(frag, cause);
	end_frag_of_part(frag, cause ? 0 : tx->wr.len, cause);
}

static void rewind_frag_of_part(struct keel_tx *tx)
{
	end_frag_of_part(keel_container_of(tx, struct frag, tx), tx->landed, KEEL_CAUSE_NONE);
}

static const struct keel_tx_ops part_frag_ops = { .complete = complete_frag_of_part,
						  .rewind = rewind_frag_of_part };

size_t keel_xfer_in_flight(const struct keel_link *link, const struct keel_xfer *xfer)
{
	struct keel_tx *tx;
	size_t bytes = 0;

	keel_list_for_each(tx, &link->primary.posted, wr.node) {
		if (tx->ops == &part_frag_ops &&
		    (!xfer || keel_container_of(tx, struct frag, tx)->xfer == xfer))
			bytes += tx->wr.len;
	}
	return bytes;
}

static void complete_frag(struct keel_tx *tx, int cause)
{
	struct frag *frag = keel_container_of(tx, struct frag, tx);
	struct keel_xfer *xfer = frag->xfer;

	cause = flush_if_on_device(frag, cause);
	if (!cause)
		count_bytes(frag, tx->wr.len);
	if (!cause && xfer->read && tx->wr.storage == KEEL_WR_STAGED)
		keel_deferred_copy(xfer->op.remote->engine->ep, tx->wr.data,
				   keel_buffer_data(tx->wr.bounce), tx->wr.len);
	free_frag(frag);
	complete_posted(xfer, cause);
}

/* The link rewinds the newest first, so the transfer ends up at its oldest unfinished byte. */
static void rewind_frag(struct keel_tx *tx)
{
	struct frag *frag = keel_container_of(tx, struct frag, tx);
	struct keel_xfer *xfer = frag->xfer;

	count_bytes(frag, tx->landed);
	xfer->offset = frag->offset + tx->landed;
	xfer->all_posted = false;
	free_frag(frag);
	rewind_posted(xfer);
}

static void complete_packet(struct keel_tx *tx, int cause)
{
	struct keel_xfer *xfer = keel_packet_of(tx)->context;

	keel_packet_free(keel_packet_of(tx));
	complete_posted(xfer, cause);
}

static void rewind_packet(struct keel_tx *tx)
{
	rewind_posted(keel_packet_of(tx)->context);
	keel_packet_free(keel_packet_of(tx));
}

const struct keel_tx_ops keel_xfer_packet_ops = { .complete = complete_packet,
						  .rewind = rewind_packet };

bool keel_xfer_post_packet(struct keel_xfer *xfer, struct keel_packet *packet)
{
	packet->context = xfer;
	if (!keel_link_post_or_free(keel_op_link(&xfer->op), packet))
		return false;
	xfer->posted++;
	return true;
}

/* For an error of keel_reg_get(). Returns as register_frag() does. */
static int do_without_reg(struct keel_xfer *xfer, const struct frag *frag, size_t len, int error)
{
	struct keel_link *link = keel_op_link(&xfer->op);
	bool can_copy = xfer->is_rndv || xfer->is_part || can_use_bounce(xfer);

	if (error == -FI_EAGAIN || (error == -FI_EBUSY && !can_copy)) {
		keel_link_wait_for_resources(link->group, &link->task);
		return -FI_EAGAIN;
	}
	if (error == -FI_ENODEV) {
		/* The next connection may be on another adapter. */
		keel_link_fail(link, KEEL_CAUSE_DEVICE);
		return -FI_EAGAIN;
	}
	if (!can_copy && error == -FI_EFAULT)
		keel_explain_register(keel_link_reg_ctx(link)->nic, frag->tx.wr.data, len, error);
	if (!can_use_bounce(xfer))
		return error == -FI_EFAULT ? KEEL_CAUSE_BAD_BUFFER : KEEL_CAUSE_PIN_LIMIT;
	xfer->use_bounce = keel_iov_is_accessible(xfer->local, xfer->local_count, xfer->offset,
						  xfer->end - xfer->offset, xfer->read);
	return xfer->use_bounce ? 0 : KEEL_CAUSE_BAD_BUFFER;
}

static KEEL_NOINLINE void note_device(const struct keel_xfer *xfer, struct frag *frag,
				      struct keel_extent *extent)
{
	if (xfer->read && keel_desc_is_odd(extent->desc))
		frag->device_desc = extent->desc;
	/* It has no bounce buffer to prefer, even for its elements on the host. */
	if (xfer->op.flags & KEEL_ON_DEVICE)
		extent->total = 0;
}

/* May shorten the fragment. Returns 0, -FI_EAGAIN, or the cause that fails the transfer. */
KEEL_INLINE int register_frag(struct keel_xfer *xfer, struct frag *frag, size_t *len)
{
	struct keel_link *link = keel_op_link(&xfer->op);
	size_t chunk = xfer->op.remote->engine->chunk_size;
	struct keel_extent extent =
		keel_extent_at(xfer->local, xfer->desc, xfer->local_count, xfer->offset);
	/* The two fragments in flight share one chunk, unless that is the whole transfer. */
	size_t longest = xfer->is_part || xfer->end <= chunk ? *len : chunk / 2;
	int ret;

	if (keel_link_is_shm(link)) {
		frag->is_zero_copy = true;
		*len = keel_min(*len, longest);
		return 0;
	}
	if (unlikely(keel_link_reg_ctx(link)->has_hmem))
		note_device(xfer, frag, &extent);
	ret = keel_reg_get(keel_link_reg_ctx(link), &frag->reg, KEEL_REG_POSTED,
			   xfer->is_part ? part_of(xfer)->pins : &xfer->pins, &extent,
			   frag->tx.wr.data, keel_min(*len, longest),
			   xfer->read ? FI_READ : FI_WRITE);
	if (ret)
		return do_without_reg(xfer, frag, *len, ret);
	frag->is_zero_copy = true;
	frag->tx.wr.storage = KEEL_WR_REGISTERED;
	frag->tx.wr.reg = &frag->reg;
	*len = frag->reg.len;
	return 0;
}

/* A read goes back as soon as its QP is gone. A write has to be flushed on the QP that took it. */
static void mark_as_part(struct frag *frag)
{
	frag->tx.ops = &part_frag_ops;
	frag->tx.flags = frag->xfer->read ? KEEL_TX_THIS_CONNECTION : KEEL_TX_NEEDS_FLUSH;
}

/* While the connection was lost, the target may have given the key to another region. */
static KEEL_NOINLINE int translate(struct keel_xfer *xfer, struct keel_wr *wr, size_t len,
				   size_t segment)
{
	struct keel_xfer *whole = whole_of(xfer);
	const struct fi_rma_iov range = { wr->remote_addr, len, xfer->remote[segment].key };
	struct keel_rdma_target target = { 0 };
	int ret = keel_rkey_translate(xfer->op.remote, &range, xfer->read, &target);

	if (ret)
		return ret;
	if (whole->serial[segment] && whole->serial[segment] != target.serial)
		return KEEL_CAUSE_REMOTE_ACCESS;
	whole->serial[segment] = target.serial;
	wr->remote_addr = target.addr;
	wr->rkey = target.rkey;
	return 0;
}

/* Describes the next fragment. Returns as register_frag() does. */
KEEL_INLINE int make_frag(struct keel_xfer *xfer, struct frag *frag)
{
	static const struct keel_tx_ops frag_ops = { .complete = complete_frag,
						     .rewind = rewind_frag };
	struct iovec local = keel_iov_at(xfer->local, xfer->local_count, xfer->offset);
	const struct fi_rma_iov *remote = xfer->remote;
	struct keel_wr *wr = &frag->tx.wr;
	size_t skip = xfer->offset, len;
	int ret = 0;

	while (skip && skip >= remote->len)
		skip -= remote++->len;
	len = keel_min(keel_min(local.iov_len, remote->len - skip), xfer->end - xfer->offset);
	frag->xfer = xfer;
	frag->offset = xfer->offset;
	frag->is_zero_copy = false;
	frag->device_desc = NULL;
	frag->tx.ops = &frag_ops;
	frag->tx.flags = xfer->is_rndv ? KEEL_TX_THIS_CONNECTION : 0;
	wr->data = local.iov_base;
	wr->opcode = xfer->read ? KEEL_WR_READ : KEEL_WR_WRITE;
	wr->storage = KEEL_WR_UNREGISTERED;
	wr->remote_addr = remote->addr + skip;
	wr->rkey = (uint32_t)remote->key;
	if (unlikely(xfer->op.remote->params.translates_keys) && len && !xfer->is_rndv)
		ret = translate(xfer, wr, len, remote - xfer->remote);
	if (!ret && !xfer->use_bounce)
		ret = register_frag(xfer, frag, &len);
	wr->len = xfer->use_bounce ? keel_min(len, KEEL_INJECT_SIZE) : len;
	if (xfer->needs_flush && xfer->offset + wr->len == xfer->end)
		frag->tx.flags |= KEEL_TX_NEEDS_FLUSH;
	if (unlikely(xfer->is_part))
		mark_as_part(frag);
	return ret;
}

/* Returns 0, -FI_EAGAIN, or the cause for which it cannot be posted. */
KEEL_INLINE int post_frag(struct keel_xfer *xfer,
			  bool (*post)(struct keel_link *, struct keel_tx *))
{
	struct frag *frag = keel_pool_get(&xfer->op.remote->engine->ops.pool);
	int ret = frag ? make_frag(xfer, frag) : KEEL_CAUSE_NO_MEMORY;

	if (!ret && post(keel_op_link(&xfer->op), &frag->tx)) {
		xfer->op.started = true;
		xfer->posted++;
		xfer->offset += frag->tx.wr.len;
		xfer->all_posted = xfer->offset == xfer->end;
		return 0;
	}
	if (frag)
		free_frag(frag);
	return ret ? ret : -FI_EAGAIN;
}

bool keel_xfer_post(struct keel_xfer *xfer)
{
	int ret = post_frag(xfer, keel_link_post_rdma);

	if (ret > 0)
		xfer->cause = ret;
	return ret >= 0;
}

/* A failure is met again in the pending queue. */
bool keel_xfer_try_now(struct keel_xfer *xfer)
{
	const struct keel_link *link = keel_op_link(&xfer->op);

	/* A keepalive that is due has to go before a read, for rxe's sake. */
	return xfer->end <= xfer->op.remote->engine->chunk_size && keel_link_can_post_now(link) &&
	       !(link->flow.due & KEEL_DUE_KEEPALIVE) && !post_frag(xfer, keel_link_try_rdma) &&
	       xfer->all_posted;
}
