/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A write or a read of one short buffer, which is posted in its call. It is a single work request
 * and no struct keel_op, unless a connection is lost under it: then proto/rma.h takes it over.
 */
#ifndef KEEL_PROTO_SHORT_RMA_H
#define KEEL_PROTO_SHORT_RMA_H

#include "core/key.h"
#include "proto/rma.h"
#include "util/iov.h"

struct keel_short_rma {
	struct keel_tx tx; /* `tx.wr.data` is the application's buffer; or with FI_INJECT, a copy */
	void *context;
	uint64_t op_flags;
	uint64_t key;
	uint64_t addr; /* the caller's; this and `serial` are set only if the key was translated */
	uint32_t serial;
	char bytes[KEEL_PACKET_EMBEDDED]; /* that copy, unless it is on the heap */
};

static_assert(sizeof(struct keel_short_rma) <= sizeof(struct keel_packet),
	      "it comes from the pool of packets");

extern const struct keel_tx_ops keel_short_rma_ops;
/* In their place, for a write whose success goes to no CQ and no counter. */
extern const struct keel_tx_ops keel_unreported_write_ops;

/* Any such transfer. False, with nothing done, if it needs keel_rma_start(). */
bool keel_short_rma_try(struct keel_remote *remote, void *buf, size_t len, uint64_t addr,
			uint64_t key, void *context, uint64_t flags);

KEEL_INLINE bool keel_short_rma_fits(const struct keel_engine *engine,
				     const struct keel_remote *remote, const void *buf, size_t len,
				     size_t longest)
{
	/* `len - 1` wraps, so a length of 0 fails too. */
	if (unlikely(len - 1 >= longest || !keel_is_surely_buffer(buf, len)))
		return false;
	return keel_link_can_send_fast(&engine->links, &remote->link, 0);
}

/* The key's rkey must hold on this connection, and no packet may have to follow the transfer. */
KEEL_INLINE bool keel_short_rma_can_post(const struct keel_engine *engine,
					 const struct keel_remote *remote, const void *buf,
					 size_t len, size_t longest, uint64_t key)
{
	return keel_short_rma_fits(engine, remote, buf, len, longest) && keel_key_is_valid(key) &&
	       !(remote->params.counts_rma | remote->params.translates_keys |
		 remote->link.flow.holds_writes);
}

/* The rest is for a caller that has seen that. */
KEEL_INLINE struct keel_short_rma *keel_short_rma_create(struct keel_engine *engine,
							 struct keel_link *link, void *buf,
							 size_t len, uint64_t addr, uint64_t key,
							 void *context, uint64_t flags)
{
	struct keel_short_rma *rma = keel_pool_pop(&engine->links.packets);
	struct keel_wr *wr = &rma->tx.wr;

	wr->data = flags & FI_INJECT ? rma->bytes : buf;
	wr->len = len;
	wr->opcode = flags & FI_READ ? KEEL_WR_READ : KEEL_WR_WRITE;
	wr->storage = KEEL_WR_UNREGISTERED;
	wr->remote_addr = addr;
	wr->rkey = (uint32_t)key;
	rma->tx.ops = &keel_short_rma_ops;
	rma->tx.flags = 0;
	keel_link_init_rdma(link, &rma->tx);
	rma->context = context;
	rma->op_flags = flags;
	rma->key = key;
	return rma;
}

/* For an awaited write. Behind some that are not, its completion is the caller's way to flush. */
static inline enum keel_signal keel_short_rma_signal(const struct keel_link *link, uint64_t flags)
{
	return (flags & FI_COMPLETION) && link->primary.owed_signal == KEEL_SIGNAL_EVENTUALLY
		       ? KEEL_SIGNAL_ALONE
		       : KEEL_SIGNAL_SHARED;
}

static inline void keel_short_rma_count(struct keel_remote *remote)
{
	remote->ops.submitted++;
	remote->ops.rma_started++;
}

/* These two post as keel_rc_post_now() does, and make no call but the driver's. */
KEEL_INLINE int keel_short_rma_write(enum keel_dp_kind kind, struct keel_remote *remote,
				     struct keel_short_rma *rma, const void *buf, size_t len,
				     enum keel_signal signal)
{
	keel_short_rma_count(remote);
	return keel_link_post_fast_rdma(
		kind, &remote->link, &rma->tx,
		&(struct keel_rc_post){ .opcode = KEEL_WR_WRITE,
					.signal = signal,
					.data = buf,
					.len = len,
					.remote_addr = rma->tx.wr.remote_addr,
					.rkey = rma->tx.wr.rkey });
}

/* A bounce buffer is free. */
KEEL_INLINE int keel_short_rma_read(enum keel_dp_kind kind, struct keel_engine *engine,
				    struct keel_remote *remote, void *buf, size_t len,
				    uint64_t addr, uint64_t key, void *context, uint64_t flags)
{
	struct keel_short_rma *rma =
		keel_short_rma_create(engine, &remote->link, buf, len, addr, key, context, flags);

	rma->tx.wr.bounce = keel_rc_pop_bounce(&remote->link.rc);
	rma->tx.wr.storage = KEEL_WR_STAGED;
	keel_short_rma_count(remote);
	return keel_link_post_fast_rdma(kind, &remote->link, &rma->tx,
					&(struct keel_rc_post){ .opcode = KEEL_WR_READ,
								.signal = KEEL_SIGNAL_ALONE,
								.storage = KEEL_WR_STAGED,
								.len = len,
								.remote_addr = addr,
								.rkey = (uint32_t)key });
}

#endif
