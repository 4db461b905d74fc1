/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a link sees of a transport. A channel is one ordered connection to one peer, which carries
 * packets and RDMA fragments. It knows no tag and no session. Callers hold the worker's lock.
 */
#ifndef KEEL_TRANSPORT_TRANSPORT_H
#define KEEL_TRANSPORT_TRANSPORT_H

#include <assert.h>

#include "mem/buffers.h"
#include "mem/reg.h"

/*
 * Work requests that the channels of an iface share. A channel's share is a fraction of what is
 * free, so that peers that have stopped leave some. With the reserves, it bounds the CQ's size.
 */
#define KEEL_IFACE_DEPTH 1024
#define KEEL_IFACE_SHARES 8

/* What an endpoint's channels on one device share. */
struct keel_iface {
	uint32_t in_flight;
	struct keel_reg_ctx *reg_ctx; /* registers memory for these channels */
};

enum keel_wr_opcode {
	KEEL_WR_SEND,
	KEEL_WR_WRITE,
	KEEL_WR_READ,
};

enum keel_wr_storage {
	KEEL_WR_UNREGISTERED, /* the channel sends `data` inline, or stages it */
	KEEL_WR_STAGED,	      /* `bounce` has a copy of `data`, or receives a read for it */
	KEEL_WR_IN_BOUNCE,    /* `data` is in `bounce` */
	KEEL_WR_REGISTERED,   /* `reg` covers `data` */
};

enum keel_wr_flag {
	KEEL_WR_SIGNALED = 1 << 0, /* the caller needs its completion without further posts */
	KEEL_WR_ARRIVED = 1 << 1,  /* it has succeeded, as far as a completion would tell */
	KEEL_WR_DONE = 1 << 2,	   /* it has completed, and may have passed a read */
	/* For a send, on the present connection only. */
	KEEL_WR_BINDS = 1 << 3,	      /* the window of `segment` is bound first */
	KEEL_WR_INVALIDATES = 1 << 4, /* the peer's window `rkey`, as it arrives */
	KEEL_WR_SOLICITED = 1 << 5,   /* for a send: it wakes the peer's control thread */
};

/* A work request. The caller fills it in, and the channel owns it from the post to an upcall. */
struct keel_wr {
	struct keel_list node;
	struct keel_work work;
	struct keel_channel *channel;
	void *data;
	uint32_t len;
	uint8_t opcode;	 /* enum keel_wr_opcode */
	uint8_t storage; /* enum keel_wr_storage */
	uint8_t flags;	 /* enum keel_wr_flag */
	uint8_t slots;	 /* that its completion frees in the send queue; 0 if it has none */
	union {
		struct keel_buffer *bounce;
		struct keel_reg *reg;
	};
	union {
		uint64_t remote_addr; /* of a write or a read */
		struct keel_reg *segment;
	};
	uint32_t rkey;
	uint8_t header_len; /* of a send: where its payload begins */
};

enum keel_channel_state {
	KEEL_CHANNEL_CLOSED,
	KEEL_CHANNEL_CONNECTING, /* it may receive */
	KEEL_CHANNEL_READY,	 /* and send */
	KEEL_CHANNEL_DRAINING,	 /* it delivers what has arrived, and then closes */
};

enum keel_channel_cap {
	/* A completion of a send or a write does not prove that the data has arrived. */
	KEEL_CHANNEL_NEEDS_SW_ACK = 1 << 0,
	/* The side that accepted may not send until it has received. */
	KEEL_CHANNEL_ACTIVE_SENDS_FIRST = 1 << 1,
	/* A read cannot be staged, so its buffer must be registered. */
	KEEL_CHANNEL_READS_NEED_REG = 1 << 2,
	/* A read of no bytes completes only when the peer's CPU can see the writes before it. */
	KEEL_CHANNEL_READ_FLUSHES = 1 << 3,
	/* It takes no writes. Its reads need no registration, and complete out of order. */
	KEEL_CHANNEL_SHARED_MEMORY = 1 << 4,
	KEEL_CHANNEL_NO_READS = 1 << 5,
};

/* What a channel that has closed took from its peer. */
struct keel_channel_tally {
	int32_t packets; /* as they were on the wire, each of up to one MTU; negative if unknown */
	bool drained;	 /* every send that it took was passed up */
};

struct keel_channel_ops {
	/* Makes it READY. With `read_goes_alone`, nothing that may pass the next read follows. */
	void (*start)(struct keel_channel *channel, bool read_goes_alone);
	/* Points `wr->data` at a bounce buffer, to be filled in. False if none is free. */
	bool (*get_bounce)(struct keel_channel *channel, struct keel_wr *wr);
	/* Whether more bounce buffers can be made, so that completed work may keep one. */
	bool (*has_spare_bounce)(const struct keel_channel *channel);
	/*
	 * For a channel that has room. False if it lacks a bounce buffer, or a bind has to wait for
	 * the work in flight. `flush` must follow.
	 */
	bool (*post)(struct keel_channel *channel, struct keel_wr *wr);
	void (*flush)(struct keel_channel *channel); /* it may make the upcall `sent` */
	/* Passes no further packet up. */
	void (*stop_rx)(struct keel_channel *channel);
	/* Makes it DRAINING, from any state. The upcall `closed` follows, on the control thread. */
	void (*close)(struct keel_channel *channel);
	/* The same at once, with the upcall. It may poll, so it is not for handlers. */
	void (*destroy)(struct keel_channel *channel);
};

struct keel_channel_upcalls {
	void (*recv)(struct keel_channel *channel, const void *data, size_t len);
	/* The run from `first` to `last`, linked by `node.next`, has completed. */
	void (*sent)(struct keel_channel *channel, struct keel_wr *first, struct keel_wr *last);
	/* It may be idle, and other channels need its slots: the owner is to post a signal. */
	void (*needs_signal)(struct keel_channel *channel);
	/* The owner is to close it. `refused` is NULL, or a write or read that would fail again. */
	void (*failed)(struct keel_channel *channel, int cause, struct keel_wr *refused);
	/* The callee takes every work request from `unfinished`, oldest first. */
	void (*closed)(struct keel_channel *channel, struct keel_list *unfinished,
		       struct keel_channel_tally tally);

	/* The rest is for shared memory. The peer can still change this packet's payload. */
	void (*recv_parts)(struct keel_channel *channel, const void *header, size_t header_len,
			   const void *payload, size_t payload_len);
	/* The channel goes on, even if the read has failed with `cause`. */
	void (*read_ended)(struct keel_channel *channel, struct keel_wr *wr, int cause);
	/* As `failed`, and no further connection would help. */
	void (*ended)(struct keel_channel *channel, int cause);
};

struct keel_channel {
	const struct keel_channel_upcalls *upcalls;
	struct keel_iface *iface; /* the endpoint's home iface while it is closed */
	struct keel_list posted;  /* oldest first */
	uint32_t in_flight;
	uint32_t depth; /* the limit of `in_flight`; 0 unless it is READY */
	/* The same for RC's fast path; 0 while the channel is not in its iface's `used`. */
	uint32_t fast_depth;
	uint32_t unsignaled; /* work requests since the last signalled one */
	/* Not 0 if any of those is awaited. When no completion is left to come, the owner posts
	 * one. */
	uint8_t owed_signal;
	enum keel_channel_state state;
	unsigned int caps; /* enum keel_channel_cap */
	uint32_t max_inline;
	uint32_t rx_depth;	   /* packets that the peer may send unasked; 0 for any number */
	uint32_t mtu;		   /* once it is READY; 0 if the wire has no such packets */
	uint32_t invalidated_rkey; /* by the packet that is being passed up, or 0 */
	uint64_t *port_bytes;	   /* while it is open: the total of its rail */
	const struct keel_channel_ops *ops;
};

static inline bool keel_channel_is_shm(const struct keel_channel *channel)
{
	return channel->caps & KEEL_CHANNEL_SHARED_MEMORY;
}

static inline bool keel_channel_awaits_completion(const struct keel_channel *channel)
{
	return channel->in_flight > channel->unsignaled;
}

/* A channel that awaits no completion may post from its reserve, whatever the others hold. */
static inline bool keel_channel_has_room(const struct keel_channel *channel)
{
	return channel->in_flight < channel->depth &&
	       (channel->iface->in_flight + KEEL_IFACE_SHARES * channel->in_flight <
			KEEL_IFACE_DEPTH ||
		!keel_channel_awaits_completion(channel));
}

static inline struct keel_wr *keel_wr_of(struct keel_list *node)
{
	return keel_container_of(node, struct keel_wr, node);
}

/* Gives up its bounce buffer or its registration. */
static inline void keel_wr_release(struct keel_wr *wr)
{
	if (wr->storage == KEEL_WR_REGISTERED)
		keel_reg_put(wr->reg);
	else if (wr->storage != KEEL_WR_UNREGISTERED)
		keel_buffers_put(wr->bounce->owner, wr->bounce);
	wr->storage = KEEL_WR_UNREGISTERED;
}

#endif
