/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/stripe.h"

#include "proto/segment.h"

/* One lane gets the whole transfer at once, as far as its send queue holds it. */
#define WHOLE_FRAG (4 * KEEL_MIB)
#define SHORTEST_FRAG (64 * KEEL_KIB)
#define LONGEST_FRAG KEEL_MIB
/* A lane is slow if it has done less than this part of the average. */
#define SLOW 0.75

enum {
	/* Enough for unequal rails to end together. */
	FRAGS_IN_TRANSFER = 32,
	/* Four of the shortest are more than a round trip at 400 Gb/s. */
	FRAGS_IN_FLIGHT = 4,
	/* After so many, the transfer looks for lanes that have come back. */
	FRAGS_BETWEEN_LOOKS = 16,
};

/* Bytes that nobody has taken. */
struct range {
	struct keel_list node;
	size_t start, end;
};

struct keel_stripe {
	struct keel_stripe_attr attr;
	struct keel_list ranges; /* in order */
	size_t untaken;
	struct keel_list parts;
	size_t takers;	    /* parts that have not retired */
	size_t frags_ended; /* on lanes */
	bool lanes_refused; /* so the primary channel is to find out why */
	bool xfer_waits;
	int cause;
};

/* A transfer's share of one lane. It may outlive its stripe, until its answer or its QP's end. */
struct part {
	struct keel_xfer_part base;
	struct keel_stripe *stripe; /* NULL once that has ended */
	struct keel_list node;
	size_t taken, given_back;
	bool retired; /* it takes no more */
	bool cut_off; /* its connection has ended */
	/* For a rendezvous. */
	struct keel_segment segment;
	bool asked; /* on this connection, so FIN is due */
	bool awaits_answer;
};

static_assert(sizeof(struct keel_stripe) <= KEEL_OP_SIZE && sizeof(struct part) <= KEEL_OP_SIZE,
	      "they come from the pool of operations");

static const struct keel_op_ops part_ops;

static struct part *part_of(struct keel_op *op)
{
	return keel_container_of(op, struct part, base.xfer.op);
}

static struct keel_link *lane_of(const struct part *part)
{
	return keel_op_link(&part->base.xfer.op);
}

static struct keel_engine *engine_of(const struct keel_stripe *stripe)
{
	return stripe->attr.xfer->op.remote->engine;
}

static struct range *first_range(const struct keel_stripe *stripe)
{
	return keel_container_of(stripe->ranges.next, struct range, node);
}

static void fail(struct keel_stripe *stripe, int cause)
{
	if (!stripe->cause)
		stripe->cause = cause;
}

static void add_range(struct keel_stripe *stripe, size_t start, size_t end)
{
	struct range *range = keel_pool_get(&engine_of(stripe)->ops.pool), *later;

	if (!range) {
		fail(stripe, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	*range = (struct range){ .start = start, .end = end };
	keel_list_for_each(later, &stripe->ranges, node) {
		if (later->start > start)
			break;
	}
	keel_list_append(&later->node, &range->node);
	stripe->untaken += end - start;
}

/* Takes the first range's bytes up to `end`. */
static void take(struct keel_stripe *stripe, size_t end)
{
	struct range *range = first_range(stripe);

	stripe->untaken -= end - range->start;
	range->start = end;
	if (range->start < range->end)
		return;
	keel_list_remove(&range->node);
	keel_pool_put(&engine_of(stripe)->ops.pool, range);
}

static bool has_more(const struct keel_stripe *stripe)
{
	return stripe->untaken && !stripe->cause;
}

static size_t frag_size(const struct keel_stripe *stripe)
{
	size_t share = (stripe->attr.end - stripe->attr.start) / FRAGS_IN_TRANSFER;
	size_t size = keel_min(keel_round_up(share, SHORTEST_FRAG), LONGEST_FRAG);

	return keel_min(stripe->takers > 1 ? size : WHOLE_FRAG, engine_of(stripe)->max_frag);
}

static bool may_take(const struct part *part)
{
	return !part->retired && has_more(part->stripe) && !part->stripe->lanes_refused;
}

/* A lane that has yet to carry anything may be waiting for a peer that has stopped. */
static bool is_at_work(const struct part *part)
{
	return may_take(part) && (part->taken || keel_xfer_in_flight(lane_of(part), NULL));
}

static enum keel_stripe_step next_step(const struct keel_stripe *stripe)
{
	const struct part *part;

	keel_list_for_each(part, &stripe->parts, node) {
		if (has_more(stripe) ? is_at_work(part) : part->base.xfer.posted)
			return KEEL_STRIPE_WAIT;
	}
	return has_more(stripe) ? KEEL_STRIPE_MOVE : KEEL_STRIPE_DONE;
}

static void queue_part(struct part *part)
{
	struct keel_pending *pending = &part->base.xfer.op.pending;

	if (may_take(part) && !part->awaits_answer && keel_list_empty(&pending->node))
		keel_link_queue(lane_of(part), pending, KEEL_PENDING_READS);
}

/* After any change. It only schedules, because a link may be in the middle of its lists. */
static void go_on(struct keel_stripe *stripe)
{
	struct part *part;

	keel_list_for_each(part, &stripe->parts, node)
		queue_part(part);
	if (!stripe->xfer_waits || next_step(stripe) == KEEL_STRIPE_WAIT)
		return;
	stripe->xfer_waits = false;
	stripe->attr.wake(stripe->attr.xfer);
}

static void retire(struct part *part)
{
	if (!part->retired)
		part->stripe->takers--;
	part->retired = true;
	keel_link_dequeue(lane_of(part), &part->base.xfer.op.pending);
}

static void send_fin(const struct part *part)
{
	const uint64_t bytes_read = part->taken - part->given_back;

	keel_segment_send_fin(&part->segment, part->base.xfer.op.remote, 0, &bytes_read,
			      KEEL_TX_THIS_CONNECTION);
}

/* Ends a part that has lost its stripe or its connection, once nothing refers to it. */
static void end_if_idle(struct part *part)
{
	if ((part->stripe && !part->cut_off) || part->base.xfer.posted || part->awaits_answer)
		return;
	if (part->asked)
		send_fin(part);
	keel_list_detach(&part->node);
	keel_op_destroy(&part->base.xfer.op);
}

/* After a change in a part, which this may free. */
static void update(struct part *part)
{
	struct keel_stripe *stripe = part->stripe;

	end_if_idle(part);
	if (stripe)
		go_on(stripe);
}

static void request_segment(struct part *part)
{
	struct keel_op *op = &part->base.xfer.op;

	op->started = true;
	part->asked = true;
	part->awaits_answer = true;
	keel_segment_request(&part->segment, op, first_range(part->stripe)->start, 1, false);
}

bool keel_stripe_handle_seg_rsp(struct keel_remote *remote, const struct keel_header *header,
				size_t len)
{
	struct keel_op *op = keel_op_find(remote, &part_ops, header->arg);
	struct part *part = op ? part_of(op) : NULL;
	struct keel_rndv body;

	if (!part || !part->awaits_answer || len != sizeof(body))
		return false;
	body = keel_rndv_swap(keel_header_body(header));
	part->awaits_answer = false;
	if (body.len && !(header->flags & KEEL_HEADER_FAILED))
		keel_segment_open(&part->segment, &part->base.xfer, body.position, &body,
				  header->flags & KEEL_HEADER_WINDOW);
	else
		retire(part);
	update(part);
	return true;
}

/*
 * Near the end, a slow lane must not take what the others would finish sooner. So a lane has no
 * more of the remaining bytes in flight than its share of those that have completed. A fragment too
 * many costs most on a slow lane, so that one decides late, and rounds its share down.
 */
static bool is_within_share(const struct part *part, size_t len)
{
	const struct keel_stripe *stripe = part->stripe;
	double own_flight = 0, own_done = 0, all_flight = 0, all_done = 0, lanes = 0, share;
	const struct part *other;

	keel_list_for_each(other, &stripe->parts, node) {
		size_t flight = keel_xfer_in_flight(lane_of(other), &other->base.xfer);
		size_t done = other->taken - flight + frag_size(stripe);

		if (other->retired || (other != part && !other->taken))
			continue;
		if (other == part) {
			own_flight = (double)flight;
			own_done = (double)done;
		}
		all_flight += (double)flight;
		all_done += (double)done;
		lanes++;
	}
	if (all_flight <= own_flight)
		return true;
	share = own_done / all_done * (all_flight + (double)stripe->untaken);
	if (own_done >= SLOW * all_done / lanes)
		return own_flight + (double)len / 2 <= share;
	return own_flight + (double)len <= (own_flight > (double)len ? share / 2 : share);
}

/* In a short transfer, the first lane to have its key must leave some for the others. */
static bool has_room(const struct part *part)
{
	const struct keel_stripe *stripe = part->stripe;
	size_t own_limit = (stripe->attr.end - stripe->attr.start) / (2 * stripe->takers);

	return stripe->takers == 1 ||
	       (keel_xfer_in_flight(lane_of(part), NULL) < FRAGS_IN_FLIGHT * frag_size(stripe) &&
		keel_xfer_in_flight(lane_of(part), &part->base.xfer) < own_limit);
}

static bool leave_queue(struct part *part)
{
	keel_link_dequeue(lane_of(part), &part->base.xfer.op.pending);
	return true;
}

static bool post_frag(struct part *part)
{
	struct keel_stripe *stripe = part->stripe;
	struct keel_xfer *xfer = &part->base.xfer;
	size_t start = first_range(stripe)->start;

	xfer->offset = start;
	xfer->end = keel_min(first_range(stripe)->end, start + frag_size(stripe));
	if (xfer->is_rndv)
		xfer->end = keel_min(xfer->end, part->segment.end);
	if (!is_within_share(part, xfer->end - start))
		return !keel_xfer_in_flight(lane_of(part), xfer) && leave_queue(part);
	if (!keel_xfer_post(xfer))
		return false;
	if (xfer->cause) {
		retire(part);
		go_on(stripe);
	} else {
		part->taken += xfer->offset - start;
		take(stripe, xfer->offset);
	}
	return true;
}

/* A part that leaves the queue is put back when any fragment of its transfer ends. */
static bool progress_part(struct keel_pending *pending, enum keel_pending_class class)
{
	struct part *part = part_of(keel_op_of(pending));
	const struct keel_xfer *xfer = &part->base.xfer;

	if (!may_take(part))
		return leave_queue(part);
	if (!xfer->is_rndv || keel_segment_covers(&part->segment, first_range(part->stripe)->start))
		return has_room(part) && post_frag(part);
	if (!xfer->posted)
		request_segment(part);
	return leave_queue(part);
}

static bool has_part_on(const struct keel_stripe *stripe, const struct keel_remote *lane)
{
	const struct part *part;

	keel_list_for_each(part, &stripe->parts, node) {
		if (part->base.xfer.op.remote == lane)
			return true;
	}
	return false;
}

static void handle_frag_end(struct keel_xfer_part *base, size_t start, size_t end, int cause);

static void add_part(struct keel_stripe *stripe, struct keel_remote *lane)
{
	struct keel_op *op = keel_op_create(lane, &part_ops, NULL, 0);
	struct keel_xfer *whole = stripe->attr.xfer;
	struct part *part;

	if (!op)
		return;
	part = part_of(op);
	*part = (struct part){
		.base = { .xfer = { *op, .local = whole->local, .desc = whole->desc,
				    .local_count = whole->local_count, .read = whole->read,
				    .is_rndv = whole->is_rndv, .is_part = true },
			  .pins = &whole->pins,
			  .frag_ended = handle_frag_end },
		.stripe = stripe,
		.segment.send_id = stripe->attr.send_id,
	};
	memcpy(part->base.xfer.remote, whole->remote, sizeof(whole->remote));
	keel_op_set_urgent(op);
	keel_list_append(&stripe->parts, &part->node);
	stripe->takers++;
	/* At once, since the lane may be busy with earlier transfers. */
	if (whole->is_rndv && keel_link_is_up(&lane->link))
		request_segment(part);
	queue_part(part);
}

static void look_for_lanes(struct keel_stripe *stripe)
{
	struct keel_remote *lanes[KEEL_MAX_LANES];
	size_t count;

	if (!has_more(stripe) || stripe->lanes_refused)
		return;
	count = engine_of(stripe)->get_lanes(stripe->attr.xfer->op.remote, 1, lanes);
	for (size_t i = 0; i < count; i++) {
		if (!has_part_on(stripe, lanes[i]))
			add_part(stripe, lanes[i]);
	}
}

/* A read can be tried again elsewhere. A write that fails may have landed. */
static void handle_frag_end(struct keel_xfer_part *base, size_t start, size_t end, int cause)
{
	struct part *part = keel_container_of(base, struct part, base);
	struct keel_stripe *stripe = part->stripe;

	part->given_back += end - start;
	if (stripe && cause && !base->xfer.read) {
		fail(stripe, cause);
	} else if (stripe && start < end) {
		stripe->lanes_refused |= cause != KEEL_CAUSE_NONE;
		add_range(stripe, start, end);
	} else if (stripe) {
		keel_link_note_progress(keel_op_link(&stripe->attr.xfer->op));
		if (++stripe->frags_ended % FRAGS_BETWEEN_LOOKS == 0)
			look_for_lanes(stripe);
	}
	update(part);
}

/* Its writes stay with the link, until the next connection says which of them have landed. */
static void cut_off(struct keel_op *op)
{
	struct part *part = part_of(op);

	retire(part);
	part->cut_off = true;
	part->asked = false;
	part->awaits_answer = false;
	update(part);
}

static void cancel_part(struct keel_op *op, int cause)
{
	cut_off(op);
}

static const struct keel_op_ops part_ops = { progress_part, cancel_part, cut_off };

struct keel_stripe *keel_stripe_start(const struct keel_stripe_attr *attr)
{
	struct keel_remote *remote = attr->xfer->op.remote, *lanes[KEEL_MAX_LANES];
	struct keel_engine *engine = remote->engine;
	/* One lane only lets a transfer be posted whole, as a chunk is on the primary channel. */
	size_t fewest = attr->end - attr->start > engine->chunk_size ? 1 : 2;
	struct keel_stripe *stripe;

	if (!engine->get_lanes || !engine->get_lanes(remote, fewest, lanes))
		return NULL;
	stripe = keel_pool_get(&engine->ops.pool);
	if (!stripe)
		return NULL;
	*stripe = (struct keel_stripe){ .attr = *attr };
	keel_list_init(&stripe->ranges);
	keel_list_init(&stripe->parts);
	add_range(stripe, attr->start, attr->end);
	if (!stripe->cause)
		return stripe;
	keel_stripe_end(stripe);
	return NULL;
}

static size_t primary_share(const struct keel_stripe *stripe)
{
	if (stripe->attr.barrier)
		return SHORTEST_FRAG;
	if (!stripe->takers || stripe->lanes_refused)
		return stripe->untaken;
	/* A lane may start beside it, and a small message is to wait for one chunk in all. */
	return keel_min(2 * frag_size(stripe), engine_of(stripe)->chunk_size / 2);
}

enum keel_stripe_step keel_stripe_next(struct keel_stripe *stripe, int cause, size_t *start,
				       size_t *end)
{
	enum keel_stripe_step step;

	fail(stripe, cause);
	if (!stripe->attr.barrier)
		look_for_lanes(stripe);
	step = next_step(stripe);
	stripe->xfer_waits = step == KEEL_STRIPE_WAIT;
	if (step != KEEL_STRIPE_MOVE)
		return step;
	*start = first_range(stripe)->start;
	*end = keel_min(first_range(stripe)->end, *start + primary_share(stripe));
	take(stripe, *end);
	stripe->attr.barrier = false;
	return step;
}

bool keel_stripe_is_idle(const struct keel_stripe *stripe)
{
	const struct part *part;

	keel_list_for_each(part, &stripe->parts, node) {
		if (part->base.xfer.posted)
			return false;
	}
	return true;
}

int keel_stripe_end(struct keel_stripe *stripe)
{
	struct part *part, *next;
	int cause = stripe->cause;

	keel_list_for_each_safe(part, next, &stripe->parts, node) {
		retire(part);
		part->stripe = NULL;
		part->base.pins = NULL;
		keel_list_detach(&part->node);
		/* The buffer is about to be the application's again. */
		if (part->base.xfer.posted)
			keel_link_end(lane_of(part), KEEL_CAUSE_CANCELED);
		end_if_idle(part);
	}
	while (!keel_list_empty(&stripe->ranges))
		take(stripe, first_range(stripe)->end);
	keel_pool_put(&engine_of(stripe)->ops.pool, stripe);
	return cause;
}
