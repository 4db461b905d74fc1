/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/closing.h"

#include "core/deferred.h"
#include "core/linger.h"
#include "proto/recv.h"
#include "util/clock.h"

/* For CLOSE, without which the peer takes this endpoint for failed, and for a receive's data. */
#define COURTESY (5 * KEEL_SECOND)
#define REQUEST_INTERVAL (100 * KEEL_MILLISECOND)

void keel_closing_begin(struct keel_engine *engine)
{
	keel_deferred_forget(engine->ep);
	keel_ep_mark_closing(engine->ep);
	if (!engine->ep->enabled)
		return;
	keel_engine_unpark(engine);
	keel_recv_drop_all(engine);
	keel_engine_leave_shared_queue(engine);
}

static bool has_copied_write(const struct keel_remote *remote)
{
	const struct keel_op *op;

	keel_list_for_each(op, &remote->ops.list, node) {
		if ((op->flags & FI_WRITE) && (op->flags & (FI_INJECT | FI_ATOMIC)))
			return true;
	}
	return false;
}

bool keel_closing_owes_copies(const struct keel_remote *remote)
{
	return remote->held.bytes || keel_link_owes_peer(&remote->link) || has_copied_write(remote);
}

/* Behind CLOSE there are only answers to requests that crossed it, which the peer fails itself. */
bool keel_closing_owes_peer(const struct keel_remote *remote)
{
	return remote->link.close_state == KEEL_LINK_OPEN &&
	       (remote->ops.completed != remote->ops.submitted || keel_closing_owes_copies(remote));
}

bool keel_closing_send_close(struct keel_remote *remote)
{
	/* The peer ends its side at CLOSE, and can then no longer say what it has. */
	if (!remote->link.pending_count && keel_list_empty(&remote->ops.list) &&
	    !keel_closing_owes_peer(remote))
		keel_link_send_close(&remote->link);
	return remote->link.close_state == KEEL_LINK_CLOSE_SENT;
}

/*
 * Only a peer that runs answers a request for an ack, so each answer adds one interval to the wait.
 */
static void count_time_awake(struct keel_remote *remote)
{
	struct keel_closing *closing = &remote->closing;
	struct keel_link *link = &remote->link;

	if (!keel_link_is_up(link) || keel_link_acked(link) < closing->request_seq ||
	    closing->last_step - closing->requested_at < REQUEST_INTERVAL)
		return;
	if (closing->request_seq)
		closing->waited +=
			keel_min(closing->last_step - closing->requested_at, 2 * REQUEST_INTERVAL);
	closing->request_seq = link->tx_seq + 1;
	closing->requested_at = closing->last_step;
	keel_link_request_ack(link);
}

bool keel_closing_gives_up(struct keel_remote *remote, uint64_t patience)
{
	/* A request ends with its connection. */
	uint64_t progress = keel_closing_progress(remote) + remote->connections_ended;
	struct keel_closing *closing = &remote->closing;
	uint64_t step = keel_linger_step(&closing->last_step);

	if (closing->gave_up)
		return true;
	if (progress != closing->progress) {
		closing->progress = progress;
		closing->request_seq = 0;
		closing->waited = 0;
	}
	if (keel_closing_owes_peer(remote)) {
		count_time_awake(remote);
		/* The request is signalled, and so shows that the sends before it have left. */
		if (remote->link.primary.unsignaled && !remote->link.pending_count)
			keel_link_request_ack(&remote->link);
	} else {
		closing->waited += step;
		patience = keel_min(patience, COURTESY);
	}
	closing->gave_up = closing->waited >= patience;
	return closing->gave_up;
}
