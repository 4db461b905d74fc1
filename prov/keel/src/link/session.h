/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A link's life. A session is the span over which both sides number their packets. Connections come
 * and go within it, and each start replays what the peer has not received.
 */
#ifndef KEEL_LINK_SESSION_H
#define KEEL_LINK_SESSION_H

#include "link/link.h"

/* The caller also initialises `group->rc` and `group->repeats_writes`. */
void keel_link_group_init(struct keel_link_group *group, struct fi_keel_domain_totals *totals,
			  size_t max_fast_payload);
void keel_link_group_destroy(struct keel_link_group *group);

void keel_link_init(struct keel_link *link, struct keel_link_group *group,
		    const struct keel_link_ops *ops, const struct keel_link_cm_ops *cm_ops);

/* For one that has been aborted and reset. */
static inline void keel_link_destroy(struct keel_link *link)
{
	keel_task_cancel(&link->task);
}

/* For a link with no channel, whose group has its `shm`: opens one that takes the connection. */
void keel_link_open_shm(struct keel_link *link, struct keel_shm_conn *conn);
/* For a session that is to end: no further packet is taken. */
static inline void keel_link_stop_rx(struct keel_link *link)
{
	link->primary.ops->stop_rx(&link->primary);
}

/* What to say in the handshake, once the channel is open. */
struct keel_link_params keel_link_own_params(const struct keel_link *link);
/* The channel is connected. Returns an enum keel_cause if the peer's ack cannot be right. */
int keel_link_start(struct keel_link *link, const struct keel_link_params *peer);
/* Closes the channel. The upcalls `disconnected` follow. */
void keel_link_disconnect(struct keel_link *link);
/* The same at once, for a link that is to be freed. The connection manager is not called. */
void keel_link_abort(struct keel_link *link);

/*
 * Ends the session: fails its packets and fragments with `cause`, and starts numbering anew. No
 * work may be on the channel. With `keep_unsent`, messages that were never posted stay queued.
 * Operations stay queued in any case, until they leave by themselves.
 */
void keel_link_reset(struct keel_link *link, int cause, bool keep_unsent);

/* The entries of the pending queue, but for a greeting. */
size_t keel_link_backlog(const struct keel_link *link);
/* Between connections: whether a write or a read is unfinished. */
bool keel_link_has_rdma(const struct keel_link *link);
/* Whether anything needs the peer, so that a lost connection is worth making again. */
bool keel_link_has_work(const struct keel_link *link);
/* Whether the peer may lack a message, a write, or an answer that outlives a connection. */
bool keel_link_owes_peer(const struct keel_link *link);
/* Whether anything would wait for ever if the peer fell silent. */
bool keel_link_awaits_peer(const struct keel_link *link);

/* Queues CLOSE, unless it has been. `close_state` says when it has been sent. */
void keel_link_send_close(struct keel_link *link);

#endif
