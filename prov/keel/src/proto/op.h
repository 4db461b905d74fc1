/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The head of every operation that takes more than one eager packet: a rendezvous on either side,
 * a write, a read, an atomic, or a fence. It waits in the link's pending queue until it can post.
 */
#ifndef KEEL_PROTO_OP_H
#define KEEL_PROTO_OP_H

#include "core/deferred.h"
#include "core/hmem.h"
#include "link/fast.h"
#include "proto/remote.h"
#include "proto/wire.h"

/* One pool serves every kind of operation, and the fragments. */
#define KEEL_OP_SIZE 576

struct keel_op;

/* proto/remote.c calls these with the body's length. False if the packet breaks the protocol. */
typedef bool keel_packet_handler_fn(struct keel_remote *remote, const struct keel_header *header,
				    size_t len);

struct keel_op_ops {
	/* As in struct keel_pending. */
	bool (*progress)(struct keel_pending *pending, enum keel_pending_class class);
	/* Ends it, because its session has ended. The link has nothing of it any more. */
	void (*cancel)(struct keel_op *op, int cause);
	/* Gives up what held only on the connection that has ended. May be NULL. */
	void (*disconnected)(struct keel_op *op);
};

struct keel_op {
	struct keel_pending pending;
	struct keel_list node; /* in its remote's list */
	const struct keel_op_ops *ops;
	struct keel_remote *remote;
	struct keel_hash_node by_id; /* its key is 0 unless the peer refers to the operation */
	void *context;
	uint64_t flags; /* as core/ep.h has them */
	bool started;	/* the peer may have seen some of it */
	bool reported;	/* the application has its completion */
	bool urgent;
};

/* Queues a transmit operation behind the application's earlier ones. It may complete at once. */
void keel_op_submit(struct keel_op *op);

/* For a `progress` callback: posts a packet that completes with the peer's ack, and names `op`. */
bool keel_op_request_ack(struct keel_op *op, const struct keel_tx_ops *ops);

/* As keel_link_send_control(), for a request of the peer's. Too many of those end the session. */
struct keel_packet *keel_op_send_answer(struct keel_remote *remote, struct keel_header header,
					size_t body_len, unsigned int tx_flags);
/* The same for a packet from keel_link_create_control(). False if that has ended the session. */
bool keel_op_queue_answer(struct keel_remote *remote, struct keel_packet *packet);

static inline struct keel_op *keel_op_of(struct keel_pending *pending)
{
	return keel_container_of(pending, struct keel_op, pending);
}

static inline struct keel_link *keel_op_link(const struct keel_op *op)
{
	return &op->remote->link;
}

/* For one that needs this side's CPU outside the pending queue. It stays so until it ends. */
static inline void keel_op_set_urgent(struct keel_op *op)
{
	keel_auto_progress_begin_urgent(keel_link_auto_progress(keel_op_link(op)), &op->urgent);
}

static inline void *keel_packet_body(const struct keel_packet *packet)
{
	return keel_header_body(keel_packet_header(packet));
}

/* The header flags that say what an operation's flags say. */
static inline uint8_t keel_header_flags(uint64_t op_flags)
{
	return (op_flags & FI_TAGGED ? KEEL_HEADER_TAGGED : 0) |
	       (op_flags & FI_REMOTE_CQ_DATA ? KEEL_HEADER_DATA : 0);
}

/* The head of an uninitialised object of KEEL_OP_SIZE bytes. NULL without memory. */
static inline struct keel_op *keel_op_create(struct keel_remote *remote,
					     const struct keel_op_ops *ops, void *context,
					     uint64_t flags)
{
	struct keel_op *op = keel_pool_get(&remote->engine->ops.pool);

	if (!op)
		return NULL;
	keel_list_init(&op->pending.node);
	op->pending.progress = ops->progress;
	op->ops = ops;
	op->remote = remote;
	op->by_id.key = 0;
	op->context = context;
	op->flags = flags;
	op->started = false;
	op->reported = false;
	op->urgent = false;
	keel_list_append(&remote->ops.list, &op->node);
	remote->ops.atomics += !!(flags & FI_ATOMIC);
	remote->ops.receives += !!(flags & FI_RECV);
	return op;
}

static inline void keel_op_destroy(struct keel_op *op)
{
	struct keel_remote *remote = op->remote;

	keel_link_dequeue(&remote->link, &op->pending);
	if (op->by_id.key)
		keel_hash_remove(&remote->engine->ops.by_id, &op->by_id);
	keel_auto_progress_end_urgent(keel_link_auto_progress(&remote->link), &op->urgent);
	keel_list_remove(&op->node);
	remote->ops.atomics -= !!(op->flags & FI_ATOMIC);
	remote->ops.receives -= !!(op->flags & FI_RECV);
	keel_pool_put(&remote->engine->ops.pool, op);
}

/* Gives the application its completion, once. `cause` is an enum keel_cause. */
static inline void keel_op_report(struct keel_op *op, int cause)
{
	struct keel_ep *ep = op->remote->engine->ep;

	if (op->reported)
		return;
	op->reported = true;
	if (unlikely(op->flags & (ep->deferred_reads ? FI_TRIGGER | FI_READ : FI_TRIGGER)))
		keel_deferred_report(ep, &(struct keel_report){ .entry.op_context = op->context,
								.op_flags = op->flags,
								.cause = cause });
	else
		keel_ep_finish_tx(ep, op->context, op->flags, cause);
}

/* Reports an operation that was submitted, and destroys it. */
static inline void keel_op_complete(struct keel_op *op, int cause)
{
	struct keel_remote *remote = op->remote;

	remote->ops.completed++;
	keel_op_report(op, cause);
	keel_op_destroy(op);
	/* A fence may be waiting for it. */
	if (remote->link.pending_count)
		keel_link_wake(&remote->link);
}

/* Gives it an id by which the peer's packets can name it, and returns that. */
static inline uint64_t keel_op_assign_id(struct keel_op *op)
{
	struct keel_op_table *table = &op->remote->engine->ops;

	keel_hash_insert(&table->by_id, &op->by_id, ++table->last_id);
	return table->last_id;
}

/* Takes an id in wire order. NULL unless it names a started operation of that kind and peer. */
static inline struct keel_op *keel_op_find(struct keel_remote *remote,
					   const struct keel_op_ops *ops, uint64_t id)
{
	struct keel_hash_node *node = keel_hash_find(&remote->engine->ops.by_id, le64toh(id));
	struct keel_op *op = node ? keel_container_of(node, struct keel_op, by_id) : NULL;

	return op && op->remote == remote && op->ops == ops && op->started ? op : NULL;
}

/* A packet whose header, and CQ data if `op_flags` has any, are filled in. NULL without memory. */
KEEL_INLINE struct keel_packet *keel_op_create_packet(struct keel_remote *remote,
						      const struct keel_tx_ops *ops,
						      unsigned int tx_flags,
						      struct keel_header header, uint64_t op_flags,
						      uint64_t data, size_t body_len)
{
	struct keel_packet *packet;

	header.flags = keel_header_flags(op_flags);
	packet = keel_packet_create(&remote->link, ops, tx_flags, header,
				    keel_header_size(header.flags) + body_len);
	if (packet && (header.flags & KEEL_HEADER_DATA))
		*(uint64_t *)(keel_packet_header(packet) + 1) = htole64(data);
	return packet;
}

#endif
