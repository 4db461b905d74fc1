/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rndv_send.h"

#include "mem/access.h"
#include "proto/stall.h"
#include "transport/shm/cma.h"
#include "util/iov.h"

/* Each further segment costs a round trip, and registering a larger one would stall the caller. */
#define SEGMENT_SIZE (64 * KEEL_MIB)

/* What it posts next, while it is in the pending queue. */
enum step {
	STEP_RTS,
	STEP_SEG_RSP,
	STEP_SEG_DATA,
};

struct rndv_send {
	struct keel_op op;
	struct iovec iov[KEEL_IOV_LIMIT];
	void *desc[KEEL_IOV_LIMIT];
	size_t iov_count;
	size_t len;
	uint64_t tag, data;
	enum step step;
	bool no_advance;	 /* RTS goes without a segment */
	struct keel_reg segment; /* what the receiver may read at present */
	struct keel_shm_segment
		exposed; /* the same in shared memory, where nothing is registered */
	/* The receiver's last SEG_REQ. The task answers it, and may have to wait for memory. */
	uint64_t recv_id;
	size_t offset, requested;
	bool copy_requested;
	struct keel_task respond;
	uint64_t stalled_since;
	size_t copied;
	int cause; /* why the buffer could not be sent */
	/* For keel_rndv_send_packet(); otherwise NULL. */
	struct keel_packet *packet;
	void (*done)(struct keel_packet *packet, int cause);
	/* Each lane that the receiver reads through has a part: a send with only a segment. */
	struct rndv_send *whole; /* NULL unless it is one */
	struct keel_list parts;	 /* the list, or a part's node in it */
	size_t read_on_lanes;
	bool has_fin; /* so `cause` is its result, once its parts have ended */
};

static_assert(sizeof(struct rndv_send) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static const struct keel_op_ops send_ops;

static struct rndv_send *send_of(struct keel_op *op)
{
	return keel_container_of(op, struct rndv_send, op);
}

static bool is_on_device(const struct rndv_send *send)
{
	return unlikely(send->op.flags & KEEL_ON_DEVICE);
}

/* Ends the peer's access, and any answer that is under way. */
static void put_segment(struct keel_op *op)
{
	struct rndv_send *send = send_of(op);
	struct keel_link *link = keel_op_link(op);

	keel_task_cancel(&send->respond);
	if (send->step != STEP_RTS)
		keel_link_dequeue(link, &op->pending);
	keel_reg_note_invalidated(&send->segment, link->primary.invalidated_rkey);
	keel_reg_put(&send->segment);
	keel_list_detach(&send->exposed.node);
	keel_link_wake_waiters(link->group);
}

/* Returns as keel_reg_get(). A read-only buffer will do. A failed adapter leaves no segment. */
static int get_segment(struct rndv_send *send, enum keel_reg_use use)
{
	struct keel_reg_ctx *reg_ctx = keel_link_reg_ctx(keel_op_link(&send->op));
	struct iovec piece = keel_iov_at(send->iov, send->iov_count, send->offset);
	const struct keel_extent extent =
		keel_extent_at(send->iov, send->desc, send->iov_count, send->offset);

	if (!piece.iov_len || reg_ctx->nic->failed || keel_link_is_shm(keel_op_link(&send->op)))
		return 0;
	if (send->whole &&
	    keel_reg_share(reg_ctx, &send->segment, &send->whole->segment, piece.iov_base)) {
		send->segment.len = keel_min(send->segment.len, piece.iov_len);
		return 0;
	}
	return keel_reg_get(reg_ctx, &send->segment, use, NULL, &extent, piece.iov_base,
			    keel_min(piece.iov_len, SEGMENT_SIZE), FI_REMOTE_READ);
}

static KEEL_NOINLINE void expose(struct rndv_send *send, struct keel_rndv *body)
{
	struct iovec piece = keel_iov_at(send->iov, send->iov_count, send->offset);

	keel_reg_put(&send->segment);
	if (send->packet || send->cause || is_on_device(send))
		return;
	send->exposed.addr = piece.iov_base;
	send->exposed.len = keel_min(piece.iov_len, SEGMENT_SIZE);
	keel_shm_expose(&keel_op_link(&send->op)->shm, &send->exposed);
	body->addr = (uintptr_t)send->exposed.addr;
	body->len = send->exposed.len;
}

/* Fills in RTS or SEG_RSP, with the segment if there is one. */
KEEL_INLINE void describe_segment(struct rndv_send *send, struct keel_packet *packet,
				  struct keel_rndv body)
{
	if (keel_reg_is_held(&send->segment)) {
		body.addr = (uintptr_t)send->segment.addr;
		body.len = send->segment.len;
		body.rkey = keel_reg_rkey(&send->segment);
	}
	if (keel_reg_is_held(&send->segment) && send->segment.window) {
		keel_packet_header(packet)->flags |= KEEL_HEADER_WINDOW;
		packet->tx.wr.flags |= KEEL_WR_BINDS;
		packet->tx.wr.segment = &send->segment;
	}
	*(struct keel_rndv *)keel_packet_body(packet) = keel_rndv_swap(&body);
}

/* Posts either, and leaves the pending queue. */
static bool post_with_segment(struct rndv_send *send, struct keel_packet *packet, uint64_t id,
			      uint64_t position)
{
	struct keel_rndv body = { .id = id, .position = position };
	struct keel_link *link = keel_op_link(&send->op);

	if (!packet)
		return keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	if (keel_link_is_shm(link))
		expose(send, &body);
	describe_segment(send, packet, body);
	if (!keel_link_post_or_free(link, packet))
		return false;
	send->op.started = true;
	keel_link_dequeue(link, &send->op.pending);
	return true;
}

static void destroy_part(struct rndv_send *part)
{
	put_segment(&part->op);
	keel_list_remove(&part->parts);
	keel_op_destroy(&part->op);
}

/* The bytes that the receiver has read are no work requests of this side's. */
static void count_read(struct keel_link *link, size_t bytes)
{
	if (keel_link_is_up(link))
		*link->primary.port_bytes += bytes;
}

static void finish_send(struct keel_op *op, int cause)
{
	struct keel_engine *engine = op->remote->engine;
	struct rndv_send *send = send_of(op), *part, *next;

	put_segment(op);
	keel_list_for_each_safe(part, next, &send->parts, parts)
		destroy_part(part);
	if (send->has_fin)
		cause = send->cause;
	if (!cause)
		count_read(keel_op_link(op),
			   send->len - keel_min(send->copied + send->read_on_lanes, send->len));
	if (cause && !op->remote->is_self)
		keel_ep_note_loss(engine->ep, cause);
	if (send->packet) {
		send->done(send->packet, cause);
		keel_op_destroy(op);
		return;
	}
	keel_engine_count_zero_copy(engine,
				    cause ? 0 : send->len - keel_min(send->copied, send->len));
	keel_op_complete(op, cause);
}

/* The packet may outlive its operation, so it finds that by the id. */
static void rewind_rts(struct keel_tx *tx)
{
	struct keel_link *link = keel_link_of(tx->wr.channel);
	const struct keel_rndv *body = keel_packet_body(keel_packet_of(tx));
	struct keel_op *op = keel_op_find(keel_remote_of(link), &send_ops, body->id);

	if (op && send_of(op)->step == STEP_RTS)
		keel_link_queue_first(link, &op->pending, KEEL_PENDING_ORDERED);
	keel_packet_free(keel_packet_of(tx));
}

KEEL_INLINE struct keel_packet *create_rts(struct rndv_send *send)
{
	static const struct keel_tx_ops rts_ops = { .complete = keel_packet_complete_unreported,
						    .rewind = rewind_rts };
	const struct keel_header header = { KEEL_PKT_RTS, .arg = htole64(send->tag) };
	struct keel_packet *packet =
		keel_op_create_packet(send->op.remote, &rts_ops, KEEL_TX_URGENT, header,
				      send->op.flags, send->data, sizeof(struct keel_rndv));

	if (packet && (send->op.flags & FI_MATCH_COMPLETE))
		keel_packet_header(packet)->flags |= KEEL_HEADER_AWAITS_MATCH;
	return packet;
}

static bool post_rts(struct rndv_send *send)
{
	struct keel_op *op = &send->op;
	struct keel_link *link = keel_op_link(op);

	if (link->flow.pause == KEEL_PAUSE_ALL)
		return false;
	/* Without a segment, the receiver asks for one when it has matched the message. */
	if (!send->no_advance && (!keel_reg_is_held(&send->segment) ||
				  send->segment.reg_ctx != keel_link_reg_ctx(link))) {
		keel_reg_put(&send->segment);
		get_segment(send, KEEL_REG_ADVANCE);
	}
	return post_with_segment(send, create_rts(send), op->by_id.key, send->len);
}

/* Submits a new send whose segment has a window, without queueing it. False if it has to wait. */
static bool try_rts_now(struct rndv_send *send)
{
	struct keel_op *op = &send->op;
	struct keel_link *link = keel_op_link(op);
	struct keel_packet *packet;

	if (!keel_reg_is_held(&send->segment) || !send->segment.window || (op->flags & FI_MORE) ||
	    !keel_link_can_post_now(link))
		return false;
	packet = create_rts(send);
	if (!packet)
		return false;
	describe_segment(send, packet,
			 (struct keel_rndv){ .id = op->by_id.key, .position = send->len });
	op->started = true;
	if (!keel_link_try_binding_packet(link, packet)) {
		op->started = false;
		keel_packet_free(packet);
		return false;
	}
	op->remote->ops.submitted++;
	return true;
}

static struct keel_packet *create_answer(struct rndv_send *send, uint8_t type, size_t body_len)
{
	const struct keel_header header = { type, send->cause ? KEEL_HEADER_FAILED : 0,
					    .arg = htole64(send->recv_id) };

	return keel_packet_create(keel_op_link(&send->op), &keel_packet_unreported,
				  KEEL_TX_THIS_CONNECTION | KEEL_TX_POSTS_NOW, header,
				  sizeof(header) + body_len);
}

/* Straight into shared memory. False if that has no room. */
static bool write_seg_data(struct rndv_send *send, size_t len)
{
	struct keel_link *link = keel_op_link(&send->op);
	const struct keel_shm_room room =
		keel_shm_reserve(&link->shm, sizeof(struct keel_header), len);
	struct keel_header *header;

	if (!room.record)
		return false;
	keel_iov_gather(room.payload, send->iov, send->iov_count, send->offset, len);
	header = (void *)room.record->bytes;
	*header = (struct keel_header){ KEEL_PKT_SEG_DATA, .arg = htole64(send->recv_id) };
	keel_link_commit(link, room, sizeof(*header), len);
	return true;
}

/* If the bytes cannot be had, the receiver is told so next. A stall takes it out of the queue. */
static bool gather(struct rndv_send *send, void *to, size_t len)
{
	struct keel_engine *engine = send->op.remote->engine;
	const struct keel_described vector = { send->iov, send->desc, send->iov_count };
	int ret;

	if (!is_on_device(send)) {
		keel_iov_gather(to, send->iov, send->iov_count, send->offset, len);
		return true;
	}
	ret = keel_stall(engine, &send->respond, &send->stalled_since,
			 keel_hmem_gather(engine->ep->worker, to, vector, send->offset, len));
	if (!ret)
		return true;
	send->step = STEP_SEG_RSP;
	if (ret == -FI_EAGAIN)
		keel_link_dequeue(keel_op_link(&send->op), &send->op.pending);
	else
		send->cause = ret;
	return false;
}

static bool post_seg_data_packet(struct rndv_send *send, size_t len)
{
	struct keel_link *link = keel_op_link(&send->op);
	struct keel_packet *packet = create_answer(send, KEEL_PKT_SEG_DATA, len);

	if (!packet)
		return keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	if (gather(send, keel_packet_body(packet), len))
		return keel_link_post_or_free(link, packet);
	keel_packet_free(packet);
	return false;
}

static bool post_seg_data(struct rndv_send *send)
{
	struct keel_link *link = keel_op_link(&send->op);
	size_t len =
		keel_min(send->requested, keel_max(send->op.remote->eager_size, KEEL_INJECT_SIZE));

	if (keel_link_is_shm(link))
		len = keel_min(len, KEEL_SHM_BLOCK_SIZE);
	if (!(keel_link_is_shm(link) && !is_on_device(send) && write_seg_data(send, len)) &&
	    !post_seg_data_packet(send, len))
		return send->step != STEP_SEG_DATA;
	keel_engine_count_copy(send->op.remote->engine, len);
	send->copied += len;
	send->offset += len;
	send->requested -= len;
	if (!send->requested)
		keel_link_dequeue(link, &send->op.pending);
	return true;
}

static bool progress_send(struct keel_pending *pending, enum keel_pending_class class)
{
	struct rndv_send *send = send_of(keel_op_of(pending));

	if (!keel_link_can_post(keel_op_link(&send->op)))
		return false;
	if (send->step == STEP_RTS)
		return post_rts(send);
	if (send->step == STEP_SEG_DATA)
		return post_seg_data(send);
	return post_with_segment(send,
				 create_answer(send, KEEL_PKT_SEG_RSP, sizeof(struct keel_rndv)), 0,
				 send->offset);
}

static const struct keel_op_ops send_ops = { progress_send, finish_send, put_segment };

/* At its FIN, or the end of its connection. */
static void end_part(struct keel_op *op)
{
	struct rndv_send *whole = send_of(op)->whole;

	destroy_part(send_of(op));
	if (whole->has_fin && keel_list_empty(&whole->parts))
		finish_send(&whole->op, whole->cause);
}

static void cancel_part(struct keel_op *op, int cause)
{
	end_part(op);
}

static const struct keel_op_ops part_ops = { progress_send, cancel_part, end_part };

/* It neither waits for memory nor copies: the primary channel does that. */
static void respond_on_lane(struct keel_task *task)
{
	struct rndv_send *part = keel_container_of(task, struct rndv_send, respond);

	part->cause =
		get_segment(part, KEEL_REG_REQUESTED) ? KEEL_CAUSE_PIN_LIMIT : KEEL_CAUSE_NONE;
	keel_link_queue(keel_op_link(&part->op), &part->op.pending, KEEL_PENDING_CONTROL);
}

static void respond(struct keel_task *task)
{
	struct rndv_send *send = keel_container_of(task, struct rndv_send, respond);
	struct keel_link *link = keel_op_link(&send->op);
	bool copy = send->copy_requested || send->packet || send->stalled_since ||
		    (is_on_device(send) && keel_link_is_shm(link));
	int ret = copy ? 0 : get_segment(send, KEEL_REG_REQUESTED);

	/* Not in the pending queue, where it would block the packets that free the memory. */
	if (ret == -FI_EAGAIN) {
		keel_engine_wait_to_pin(send->op.remote->engine, task);
		return;
	}
	copy |= ret != 0;
	if (copy && !send->packet && !is_on_device(send) &&
	    !keel_iov_is_accessible(send->iov, send->iov_count, send->offset, send->requested,
				    false))
		send->cause = KEEL_CAUSE_BAD_BUFFER;
	send->step = copy && !send->cause ? STEP_SEG_DATA : STEP_SEG_RSP;
	keel_link_queue(link, &send->op.pending,
			send->step == STEP_SEG_DATA ? KEEL_PENDING_COPIES : KEEL_PENDING_CONTROL);
}

KEEL_INLINE struct rndv_send *
create_send(struct keel_remote *remote, const struct fi_msg_tagged *msg, size_t len, uint64_t flags)
{
	struct keel_op *op = keel_op_create(remote, &send_ops, msg->context, flags);
	struct rndv_send *send;

	if (!op)
		return NULL;
	send = send_of(op);
	keel_iov_copy(send->iov, msg->msg_iov, msg->iov_count);
	keel_desc_copy(&remote->engine->ep->worker->regions.by_desc, send->desc, msg->desc,
		       msg->iov_count);
	send->iov_count = msg->iov_count;
	send->len = len;
	send->tag = msg->tag;
	send->data = msg->data;
	send->step = STEP_RTS;
	send->no_advance = false;
	send->segment.mr = NULL;
	keel_list_init(&send->exposed.node);
	send->offset = 0;
	send->stalled_since = 0;
	send->copied = 0;
	send->cause = KEEL_CAUSE_NONE;
	send->packet = NULL;
	send->whole = NULL;
	keel_list_init(&send->parts);
	send->read_on_lanes = 0;
	send->has_fin = false;
	keel_task_init(&send->respond, respond);
	keel_op_assign_id(op);
	return send;
}

int keel_rndv_send_start(struct keel_remote *remote, const struct fi_msg_tagged *msg, size_t len,
			 uint64_t flags)
{
	struct rndv_send *send = create_send(remote, msg, len, flags);

	if (!send)
		return -FI_ENOMEM;
	/* Now, so that a bad buffer fails the call. A peer that is away gets no memory. */
	if (remote->link.primary.state != KEEL_CHANNEL_CLOSED || !remote->connections_ended)
		send->no_advance = get_segment(send, KEEL_REG_ADVANCE) == -FI_EFAULT;
	if (unlikely(send->no_advance) && !is_on_device(send) &&
	    !keel_iov_is_accessible(send->iov, send->iov_count, 0, keel_min(len, SEGMENT_SIZE),
				    false)) {
		keel_op_destroy(&send->op);
		return -FI_EFAULT;
	}
	if (!try_rts_now(send))
		keel_op_submit(&send->op);
	return 0;
}

bool keel_rndv_send_packet(struct keel_remote *remote, struct keel_packet *packet,
			   void (*done)(struct keel_packet *packet, int cause))
{
	const struct keel_header *header = keel_packet_header(packet);
	const struct iovec payload = { keel_header_body(header), keel_packet_payload_len(packet) };
	const struct fi_msg_tagged msg = { &payload, .iov_count = 1, .tag = le64toh(header->arg),
					   .data = keel_header_data(header) };
	struct rndv_send *send = create_send(remote, &msg, payload.iov_len, packet->op_flags);

	if (!send)
		return false;
	send->no_advance = true;
	send->packet = packet;
	send->done = done;
	keel_link_dequeue(&remote->link, &packet->pending);
	keel_link_queue_first(&remote->link, &send->op.pending, KEEL_PENDING_ORDERED);
	return true;
}

static bool take_request(struct rndv_send *send, const struct keel_header *header)
{
	const struct keel_rndv body = keel_rndv_swap(keel_header_body(header));
	struct keel_remote *remote = send->op.remote;

	if (body.position >= send->len || !body.len || body.len > send->len - body.position)
		return false;
	if (body.position > send->offset)
		keel_link_note_progress(&remote->link);
	send->step = STEP_SEG_RSP;
	put_segment(&send->op);
	send->recv_id = body.id;
	send->offset = body.position;
	send->requested = body.len;
	send->stalled_since = 0;
	send->copy_requested = header->flags & KEEL_HEADER_COPY;
	keel_task_schedule(&send->respond, &remote->engine->ep->worker->poller);
	return true;
}

bool keel_rndv_handle_seg_req(struct keel_remote *remote, const struct keel_header *header,
			      size_t len)
{
	struct keel_op *op = keel_op_find(remote, &send_ops, header->arg);

	return op && !send_of(op)->has_fin && len == sizeof(struct keel_rndv) &&
	       take_request(send_of(op), header);
}

static int cause_of_fin(const struct rndv_send *send, const struct keel_header *header)
{
	if (!(header->flags & KEEL_HEADER_FAILED))
		return KEEL_CAUSE_NONE;
	if (header->flags & KEEL_HEADER_CLOSING)
		return KEEL_CAUSE_PEER_CLOSED;
	return send->cause ? send->cause : KEEL_CAUSE_PEER_BUFFER;
}

bool keel_rndv_handle_fin(struct keel_remote *remote, const struct keel_header *header, size_t len)
{
	struct keel_op *op = keel_op_find(remote, &send_ops, header->arg);
	struct rndv_send *send = op ? send_of(op) : NULL;

	if (!send || send->has_fin || len)
		return false;
	keel_link_note_progress(&remote->link);
	send->cause = cause_of_fin(send, header);
	send->has_fin = true;
	if (keel_list_empty(&send->parts))
		finish_send(op, send->cause);
	else
		put_segment(op);
	return true;
}

static struct rndv_send *find_part(struct rndv_send *whole, const struct keel_remote *lane)
{
	struct rndv_send *part;

	keel_list_for_each(part, &whole->parts, parts) {
		if (part->op.remote == lane)
			return part;
	}
	return NULL;
}

static struct rndv_send *create_part(struct rndv_send *whole, struct keel_remote *lane)
{
	struct keel_op *op = keel_op_create(lane, &part_ops, NULL, 0);
	struct rndv_send *part;

	if (!op)
		return NULL;
	part = send_of(op);
	*part = (struct rndv_send){ *op, .iov_count = whole->iov_count, .len = whole->len,
				    .whole = whole };
	memcpy(part->iov, whole->iov, sizeof(part->iov));
	memcpy(part->desc, whole->desc, sizeof(part->desc));
	keel_list_init(&part->exposed.node);
	keel_task_init(&part->respond, respond_on_lane);
	keel_list_append(&whole->parts, &part->parts);
	return part;
}

/* A lane keeps no order with the primary channel, so the send may be over. */
bool keel_rndv_handle_lane_seg_req(struct keel_remote *lane, const struct keel_header *header,
				   size_t len)
{
	struct keel_op *op = keel_op_find(lane->parent, &send_ops, header->arg);
	struct rndv_send *part = op ? find_part(send_of(op), lane) : NULL;
	const struct keel_rndv *body = keel_header_body(header);
	struct keel_packet *refusal;

	if (len != sizeof(*body))
		return false;
	if (op && !part && !send_of(op)->has_fin && !send_of(op)->packet)
		part = create_part(send_of(op), lane);
	if (part)
		return take_request(part, header);
	refusal = keel_op_send_answer(
		lane, (struct keel_header){ KEEL_PKT_SEG_RSP, KEEL_HEADER_FAILED, .arg = body->id },
		sizeof(*body), KEEL_TX_THIS_CONNECTION);
	if (refusal)
		*(struct keel_rndv *)keel_packet_body(refusal) =
			(struct keel_rndv){ .position = body->position };
	return true;
}

bool keel_rndv_handle_lane_fin(struct keel_remote *lane, const struct keel_header *header,
			       size_t len)
{
	struct keel_op *op = keel_op_find(lane->parent, &send_ops, header->arg);
	struct rndv_send *part = op ? find_part(send_of(op), lane) : NULL;
	uint64_t bytes;

	if (len != sizeof(bytes))
		return false;
	if (!part)
		return true;
	bytes = keel_min(le64toh(*(const uint64_t *)keel_header_body(header)), part->len);
	count_read(&lane->link, bytes);
	part->whole->read_on_lanes += bytes;
	end_part(&part->op);
	return true;
}
