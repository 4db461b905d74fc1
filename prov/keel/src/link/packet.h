/* SPDX-License-Identifier: BSD-2-Clause */
/* What a link posts and queues: packets, RDMA fragments, and operations that wait their turn. */
#ifndef KEEL_LINK_PACKET_H
#define KEEL_LINK_PACKET_H

#include "link/wire.h"
#include "transport/transport.h"

/* Bytes of a packet, header included, that need no storage but the struct. */
#define KEEL_PACKET_EMBEDDED 256

/* The classes of the pending queue. Each is a FIFO. */
enum keel_pending_class {
	KEEL_PENDING_CONTROL, /* keel's own packets, which pass the other classes */
	KEEL_PENDING_ORDERED, /* the application's operations, in the order of its calls */
	KEEL_PENDING_READS,   /* these take turns with the ordered class, which may pass them */
	KEEL_PENDING_COPIES,  /* the bytes of matched messages, which take turns too */
	KEEL_PENDING_CLASSES,
};

/* An entry of the pending queue. `node` is empty while it is not queued. */
struct keel_pending {
	struct keel_list node;
	/*
	 * Called at the head of its class, while the channel has room. It posts, or leaves the
	 * queue, and returns true; or it returns false to wait until the link is woken.
	 */
	bool (*progress)(struct keel_pending *pending, enum keel_pending_class class);
	bool is_submitted; /* while it is queued: it is counted in its link's `submitted_count` */
};

enum keel_tx_flag {
	KEEL_TX_SIGNALED = KEEL_WR_SIGNALED, /* somebody waits for its completion */
	KEEL_TX_NEEDS_ACK = 1 << 1, /* it completes with the peer's ack, not the adapter's */
	KEEL_TX_MESSAGE = 1 << 2,   /* the application's payload follows the header */
	KEEL_TX_CONTROL = 1 << 3,   /* its class in the pending queue */
	/* It means nothing on another connection, so a packet is canceled and not posted again. */
	KEEL_TX_THIS_CONNECTION = 1 << 4,
	/* A request that the peer's CPU has to answer, whether or not its application polls. */
	KEEL_TX_URGENT = KEEL_WR_SOLICITED,
	/* A write that completes when the peer's CPU can see it: after an ack, or a later read. */
	KEEL_TX_NEEDS_FLUSH = 1 << 6,
	KEEL_TX_UNEXECUTED = 1 << 7, /* it was posted behind work that the peer refused */
	KEEL_TX_POSTS_NOW = 1 << 8,  /* a packet that is made to be posted at once, or freed */
	/* The first packet of a connection. It is no reason to make another, or to wait for one. */
	KEEL_TX_GREETING = 1 << 9,
	/* It only prepares for other work. No fence waits for it, and it is no progress. */
	KEEL_TX_AUXILIARY = 1 << 10,
	KEEL_TX_OVERSIZED =
		1 << 11, /* a message that is too long to be posted, and is always held */
};

struct keel_tx;

/* Exactly one of these calls ends a keel_tx, and frees it. */
struct keel_tx_ops {
	/* `cause` is an enum keel_cause. */
	void (*complete)(struct keel_tx *tx, int cause);
	/*
	 * The connection ended and the peer lacks this work. Its operation goes to the front of the
	 * pending queue, to make it again. NULL for a packet that is posted again as it is. It is
	 * called at the next start, or for a fragment of THIS_CONNECTION when the channel closes.
	 */
	void (*rewind)(struct keel_tx *tx);
	/*
	 * May be NULL. Completes as much as it can of a run that has succeeded, and is linked by
	 * `wr.node.next`. Returns the first that it has left, which is `end` if none.
	 */
	struct keel_tx *(*complete_run)(struct keel_tx *first, const struct keel_tx *end);
};

/* The head of a packet or a fragment. The link keeps it until the peer is known to have it. */
struct keel_tx {
	struct keel_wr wr;
	/* A packet's sequence number, from 1. A fragment has the next packet's. 0 until posted. */
	uint64_t seq;
	const struct keel_tx_ops *ops;
	unsigned int flags; /* enum keel_tx_flag */
	int refusal;	    /* for a fragment: the cause with which it was refused, or 0 */
	uint32_t psn;	    /* of its first packet on the wire, from 0 on each connection */
	uint32_t landed;    /* bytes of a write that is rewound, which must not be written again */
};

struct keel_packet {
	struct keel_tx tx; /* `tx.wr.data` is `bytes`, a bounce buffer, or on the heap */
	void *context;	   /* these two are for `tx.ops` */
	uint64_t op_flags;
	union {
		struct keel_header header;
		uint8_t bytes[KEEL_PACKET_EMBEDDED];
	};
	struct keel_pending pending;
};

static inline struct keel_tx *keel_tx_of(struct keel_list *node)
{
	return keel_container_of(node, struct keel_tx, wr.node);
}

static inline struct keel_packet *keel_packet_of(struct keel_tx *tx)
{
	return keel_container_of(tx, struct keel_packet, tx);
}

static inline struct keel_header *keel_packet_header(const struct keel_packet *packet)
{
	return packet->tx.wr.data;
}

/* The bytes behind the header and any CQ data. */
static inline size_t keel_packet_payload_len(const struct keel_packet *packet)
{
	return packet->tx.wr.len - keel_header_size(keel_packet_header(packet)->flags);
}

#endif
