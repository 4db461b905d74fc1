/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The head of every operation that takes more than one eager packet: a rendezvous on either side,
 * a write, a read, an atomic, or a fence. It waits in the link's pending queue until it can post.
 */
#ifndef KEEL_PROTO_OP_H
#define KEEL_PROTO_OP_H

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

/* The head of an uninitialised object of KEEL_OP_SIZE bytes. NULL without memory. */
struct keel_op *keel_op_create(struct keel_remote *remote, const struct keel_op_ops *ops,
			       void *context, uint64_t flags);
void keel_op_destroy(struct keel_op *op);
/* Queues a transmit operation behind the application's earlier ones. It may complete at once. */
void keel_op_submit(struct keel_op *op);
/* Gives the application its completion, once. `cause` is an enum keel_cause. */
void keel_op_report(struct keel_op *op, int cause);
/* Reports an operation that was submitted, and destroys it. */
void keel_op_complete(struct keel_op *op, int cause);

/* Gives it an id by which the peer's packets can name it, and returns that. */
uint64_t keel_op_assign_id(struct keel_op *op);
/* Takes an id in wire order. NULL unless it names a started operation of that kind and peer. */
struct keel_op *keel_op_find(struct keel_remote *remote, const struct keel_op_ops *ops,
			     uint64_t id);

/* A packet whose header, and CQ data if `op_flags` has any, are filled in. NULL without memory. */
struct keel_packet *keel_op_create_packet(struct keel_remote *remote, const struct keel_tx_ops *ops,
					  unsigned int tx_flags, struct keel_header header,
					  uint64_t op_flags, uint64_t data, size_t body_len);

/* As keel_link_send_control(), for a request of the peer's. Too many of those end the session. */
struct keel_packet *keel_op_send_answer(struct keel_remote *remote, struct keel_header header,
					size_t body_len, unsigned int tx_flags);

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

#endif
