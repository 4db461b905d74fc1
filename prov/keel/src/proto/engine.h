/* SPDX-License-Identifier: BSD-2-Clause */
/* The protocol's state for one endpoint. Everything in proto/ runs under the worker's lock. */
#ifndef KEEL_PROTO_ENGINE_H
#define KEEL_PROTO_ENGINE_H

#include "core/deferred.h"
#include "link/link.h"
#include "proto/recv_queue.h"

/* The operations and fragments of all peers. proto/op.h owns it. */
struct keel_op_table {
	struct keel_pool pool;
	struct keel_hash by_id;
	uint64_t last_id;
};

/* Copies and flushes of device memory that no adapter could make. proto/stall.h owns it. */
struct keel_stalls {
	struct keel_list tasks; /* oldest first */
	struct keel_timer retry;
	uint64_t refusing_since, last_refusal; /* of calls that would have had to copy */
};

#define KEEL_MAX_LANES 15

struct keel_remote;

/*
 * Gives the lanes to a peer that are up or connecting, and has others connected. It gives and
 * connects none if the peer is to have fewer than `fewest`. Returns how many it has given.
 */
typedef size_t keel_get_lanes_fn(struct keel_remote *remote, size_t fewest,
				 struct keel_remote *lanes[KEEL_MAX_LANES]);

struct keel_engine {
	struct keel_ep *ep;
	struct keel_recv_queue *queue; /* its own, or that of a shared receive context */
	/* With a shared queue it stays empty, which turns the fast path for posting off. */
	struct keel_recv_queue own_queue;
	struct keel_list sharer_node; /* in a shared queue's `sharers` */
	bool rma_follows_sends;	      /* FI_ORDER_RAS or FI_ORDER_WAS */
	bool awaits_rx_cq;	      /* it is a receive context that has yet to be enabled */
	struct keel_list early_data;  /* proto/rma_event.c: the CQ data until then */
	bool no_device;		      /* all of its adapters have failed */
	/*
	 * proto/unexpected.c writes these two, so that closing visits no other engine's messages.
	 */
	struct keel_list unexpected_sources, claimed;
	struct keel_op_table ops;
	size_t eager_size;    /* the longest payload that this endpoint would send eagerly */
	size_t rx_eager_size; /* the longest that it takes, and that its buffers hold */
	size_t inject_size;   /* as the application asked; beyond the eager size, a copy is held */
	size_t chunk_size;    /* bytes that one transfer has in flight on a primary channel */
	size_t max_frag;      /* the longest write or read on a lane */
	keel_get_lanes_fn *get_lanes; /* the endpoint sets it, if it has any */
	size_t queue_limit; /* unposted operations for one peer, before callers get FI_EAGAIN */
	/* Tasks that wait in line for locked memory. One task waits for resources for them all. */
	struct keel_list pin_waiters;
	struct keel_task run_pin_waiters;
	struct keel_list parked; /* tasks that wait for the application's next data call */
	struct keel_task unpark;
	struct keel_stalls stalls;
	struct keel_link_group links;
};

/*
 * Allocates no device resource. After it, even after a failure, keel_engine_destroy() is due. An
 * endpoint with `one_peer` keeps a few small receive buffers, as a server may have thousands.
 */
int keel_engine_init(struct keel_engine *engine, struct keel_ep *ep, const struct fi_info *info,
		     bool one_peer);
/* Takes the device's resources. After a failure, keel_engine_disable() lets it be tried again. */
int keel_engine_enable(struct keel_engine *engine, const struct keel_cm_id *bound);
void keel_engine_disable(struct keel_engine *engine);
/* Its remotes must have been destroyed. */
void keel_engine_destroy(struct keel_engine *engine);

/*
 * For a periodic timer, which then runs the poller's tasks: frees the memory and the send slots
 * that a burst has left unused. It takes bounded time.
 */
void keel_engine_trim(struct keel_engine *engine);

/* The queue must have no message that came through this engine. */
void keel_engine_leave_shared_queue(struct keel_engine *engine);
/* All of its adapters have failed. Fails the receives, unless another endpoint can fill them. */
void keel_engine_lose_devices(struct keel_engine *engine);

/* Runs the task when locked memory may be free, after those that began to wait earlier. */
static inline void keel_engine_wait_to_pin(struct keel_engine *engine, struct keel_task *task)
{
	keel_list_append(&engine->pin_waiters, &task->node);
	keel_link_wait_for_resources(&engine->links, &engine->run_pin_waiters);
}

static inline void keel_engine_park(struct keel_engine *engine, struct keel_task *task)
{
	keel_list_append(&engine->parked, &task->node);
	keel_deferred_schedule(engine->ep, &engine->unpark);
}

/* Also for an endpoint that closes, which will see no further data call. */
static inline void keel_engine_unpark(struct keel_engine *engine)
{
	keel_task_cancel(&engine->unpark);
	keel_poller_schedule_all(&engine->ep->worker->poller, &engine->parked);
}

static inline void keel_engine_count_copy(struct keel_engine *engine, size_t len)
{
	engine->links.totals->bytes_copied += len;
}

static inline void keel_engine_count_zero_copy(struct keel_engine *engine, size_t len)
{
	engine->links.totals->bytes_zero_copy += len;
}

#endif
