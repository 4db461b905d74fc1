/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/remote.h"

#include "proto/atomic.h"
#include "proto/recv.h"
#include "proto/rkey.h"
#include "proto/rma.h"
#include "proto/rma_done.h"
#include "proto/rndv_recv.h"
#include "proto/rndv_send.h"
#include "proto/send.h"
#include "proto/stripe.h"
#include "proto/submit.h"
#include "proto/target.h"
#include "proto/unexpected.h"

static void send_setup(struct keel_remote *remote)
{
	const struct keel_remote_scratch scratch = keel_link_is_shm(&remote->link)
							   ? (struct keel_remote_scratch){ 0 }
							   : keel_rc_own_scratch(&remote->link.rc);
	struct keel_packet *packet = keel_link_send_control(
		&remote->link, (struct keel_header){ .type = KEEL_PKT_SETUP },
		sizeof(struct keel_setup),
		KEEL_TX_GREETING | KEEL_TX_THIS_CONNECTION | KEEL_TX_AUXILIARY | KEEL_TX_SIGNALED);

	if (!packet)
		return;
	*(struct keel_setup *)keel_packet_body(packet) = (struct keel_setup){
		.eager_size = htole32(remote->engine->rx_eager_size),
		.format = KEEL_OWN_NUMBER_FORMAT,
		.scratch_addr = htole64(scratch.addr),
		.scratch_rkey = htole32(scratch.rkey),
	};
	keel_link_queue_first(&remote->link, &packet->pending, KEEL_PENDING_CONTROL);
}

static bool handle_setup(struct keel_remote *remote, const struct keel_header *header, size_t len)
{
	const struct keel_setup *setup = keel_header_body(header);

	if (len < sizeof(*setup) || le32toh(setup->eager_size) < KEEL_INJECT_SIZE)
		return false;
	remote->eager_size = keel_min(remote->engine->eager_size, le32toh(setup->eager_size));
	remote->format = setup->format;
	if (!keel_link_is_shm(&remote->link))
		keel_rc_set_peer_scratch(&remote->link.rc, (struct keel_remote_scratch){
								   le64toh(setup->scratch_addr),
								   le32toh(setup->scratch_rkey) });
	return true;
}

static bool handle_access_rsp(struct keel_remote *remote, const struct keel_header *header,
			      size_t len)
{
	return keel_rma_handle_access_rsp(remote, header, len) ||
	       keel_fence_handle_access_rsp(remote, header, len);
}

static keel_packet_handler_fn *const handlers[] = {
	[KEEL_PKT_RTS] = keel_recv_handle_rts,
	[KEEL_PKT_SEG_REQ] = keel_rndv_handle_seg_req,
	[KEEL_PKT_SEG_RSP] = keel_rndv_handle_seg_rsp,
	[KEEL_PKT_FIN] = keel_rndv_handle_fin,
	[KEEL_PKT_WRITE_DONE] = keel_rma_done_handle,
	[KEEL_PKT_READ_DONE] = keel_rma_done_handle,
	[KEEL_PKT_ATOMIC_REQ] = keel_target_handle_atomic,
	[KEEL_PKT_ATOMIC_RSP] = keel_atomic_handle_response,
	[KEEL_PKT_RKEY_REQ] = keel_rkey_handle_request,
	[KEEL_PKT_RKEY_RSP] = keel_rkey_handle_response,
	[KEEL_PKT_RKEY_INV] = keel_rkey_handle_invalidation,
	[KEEL_PKT_SETUP] = handle_setup,
	[KEEL_PKT_SEG_DATA] = keel_rndv_handle_seg_data,
	[KEEL_PKT_ACCESS_REQ] = keel_target_handle_access,
	[KEEL_PKT_ACCESS_RSP] = handle_access_rsp,
};

static keel_packet_handler_fn *const lane_handlers[KEEL_ARRAY_SIZE(handlers)] = {
	[KEEL_PKT_SEG_REQ] = keel_rndv_handle_lane_seg_req,
	[KEEL_PKT_SEG_RSP] = keel_stripe_handle_seg_rsp,
	[KEEL_PKT_FIN] = keel_rndv_handle_lane_fin,
	[KEEL_PKT_RKEY_REQ] = keel_rkey_handle_request,
	[KEEL_PKT_RKEY_RSP] = keel_rkey_handle_response,
	[KEEL_PKT_RKEY_INV] = keel_rkey_handle_invalidation,
	[KEEL_PKT_SETUP] = handle_setup,
};

static KEEL_FALLBACK void dispatch(struct keel_link *link, const struct keel_header *header,
				   size_t size, keel_packet_handler_fn *const *table)
{
	size_t header_size = keel_header_size(header->flags);

	if (size < header_size || header->type >= KEEL_ARRAY_SIZE(handlers) ||
	    !table[header->type] ||
	    !table[header->type](keel_remote_of(link), header, size - header_size))
		keel_link_end(link, KEEL_CAUSE_PROTOCOL);
}

static void handle_lane_packet(struct keel_link *link, const struct keel_header *header,
			       size_t size)
{
	dispatch(link, header, size, lane_handlers);
}

static void handle_packet(struct keel_link *link, const struct keel_header *header, size_t size)
{
	size_t len;

	if (likely(header->type == KEEL_PKT_EAGER &&
		   !__builtin_sub_overflow(size, keel_header_size(header->flags), &len)))
		keel_recv_handle_eager(keel_remote_of(link), header, keel_header_body(header), len);
	else
		dispatch(link, header, size, handlers);
}

/* Only bytes that mean nothing to keel are used where the peer can change them. */
static KEEL_NOINLINE void dispatch_parts(struct keel_link *link, const struct keel_header *header,
					 const void *body, size_t len)
{
	uint64_t copy[(KEEL_MAX_HEADER_SIZE + KEEL_INJECT_SIZE) / sizeof(uint64_t)];
	size_t header_size = keel_header_size(header->flags);

	if (header->type == KEEL_PKT_SEG_DATA) {
		if (!keel_rndv_take_seg_data(keel_remote_of(link), header, body, len))
			keel_link_end(link, KEEL_CAUSE_PROTOCOL);
	} else if (len > KEEL_INJECT_SIZE) {
		keel_link_end(link, KEEL_CAUSE_PROTOCOL);
	} else {
		memcpy(copy, header, header_size);
		memcpy((char *)copy + header_size, body, len);
		dispatch(link, (const void *)copy, header_size + len, handlers);
	}
}

static void handle_parts(struct keel_link *link, const struct keel_header *header, const void *body,
			 size_t len)
{
	if (likely(header->type == KEEL_PKT_EAGER))
		keel_recv_handle_eager(keel_remote_of(link), header, body, len);
	else
		dispatch_parts(link, header, body, len);
}

static void handle_disconnected(struct keel_link *link)
{
	struct keel_remote *remote = keel_remote_of(link);
	struct keel_op *op, *next;

	remote->connections_ended++;
	remote->drained_seq = 0;
	keel_rkey_forget(remote);
	keel_list_for_each_safe(op, next, &remote->ops.list, node) {
		if (op->ops->disconnected)
			op->ops->disconnected(op);
	}
}

void keel_remote_init(struct keel_remote *remote, struct keel_engine *engine,
		      const struct keel_link_cm_ops *cm_ops, struct keel_source *source)
{
	static const struct keel_link_ops link_ops = { handle_packet, handle_parts,
						       handle_disconnected, keel_send_hold };

	*remote = (struct keel_remote){
		.engine = engine,
		.source = source,
		.format = KEEL_OWN_NUMBER_FORMAT,
	};
	keel_link_init(&remote->link, &engine->links, &link_ops, cm_ops);
	keel_list_init(&remote->ops.list);
	remote->eager_size = keel_min(remote->engine->eager_size, KEEL_INJECT_SIZE);
}

void keel_remote_init_lane(struct keel_remote *remote, struct keel_remote *parent,
			   const struct keel_link_cm_ops *cm_ops)
{
	static const struct keel_link_ops link_ops = { handle_lane_packet, NULL,
						       handle_disconnected, NULL };

	keel_remote_init(remote, parent->engine, cm_ops, parent->source);
	remote->link.ops = &link_ops;
	remote->parent = parent;
}

/* An unexpected RTS and a pause point to the remote. */
bool keel_remote_save(const struct keel_remote *remote, struct keel_remote_state *state)
{
	state->eager_size = remote->eager_size;
	return keel_link_save(&remote->link, &state->link) && keel_list_empty(&remote->ops.list) &&
	       !remote->source->unexpected_rts && !remote->source->pause;
}

void keel_remote_restore(struct keel_remote *remote, const struct keel_remote_state *state)
{
	keel_link_restore(&remote->link, &state->link);
	remote->eager_size = state->eager_size;
}

struct keel_conn_params keel_remote_own_params(const struct keel_remote *remote)
{
	const struct keel_ep *ep = remote->engine->ep;

	return (struct keel_conn_params){
		.link = keel_link_own_params(&remote->link),
		.counts_rma = ep->caps & FI_RMA_EVENT,
		.has_hmem = ep->domain->has_hmem,
		.translates_keys = keel_keys_need_translation(&ep->domain->keys) ||
				   keel_link_reg_ctx(&remote->link) != &ep->worker->reg_ctx,
	};
}

int keel_remote_start(struct keel_remote *remote, const struct keel_conn_params *params)
{
	int cause;

	remote->params = *params;
	cause = keel_link_start(&remote->link, &params->link);
	if (!cause)
		send_setup(remote);
	return cause;
}

void keel_remote_reset(struct keel_remote *remote, int cause, bool keep_unsent)
{
	struct keel_op *op, *next;

	remote->sessions_ended++;
	remote->end_cause = cause;
	remote->eager_size = keel_min(remote->engine->eager_size, KEEL_INJECT_SIZE);
	keel_unexpected_end_session(remote, cause);
	keel_link_reset(&remote->link, cause, keep_unsent);
	keel_list_for_each_safe(op, next, &remote->ops.list, node) {
		if (op->started || !keep_unsent)
			op->ops->cancel(op, cause);
	}
}

void keel_remote_destroy(struct keel_remote *remote)
{
	keel_link_abort(&remote->link);
	keel_remote_reset(remote, KEEL_CAUSE_CANCELED, false);
	keel_link_destroy(&remote->link);
}
