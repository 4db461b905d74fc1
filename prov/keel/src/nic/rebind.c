/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/rebind.h"

#include "nic/cause.h"
#include "nic/gids.h"

/* It is read anew inside the gate, so that it is no older than any id. */
struct snapshot {
	struct ibv_context *context;
	struct keel_gids gids;
	bool valid;
};

static bool has_lost_place(struct keel_conn *conn, struct snapshot *snapshot)
{
	if (!conn->id->verbs)
		return false;
	if (snapshot->context != conn->id->verbs) {
		keel_gids_free(&snapshot->gids);
		snapshot->context = conn->id->verbs;
		snapshot->valid = !keel_gids_read(&snapshot->gids, snapshot->context);
	}
	return snapshot->valid &&
	       (conn->gid_places & ~keel_gids_places(&snapshot->gids, conn->port, &conn->local));
}

void keel_rebind_all(struct keel_reactor *reactor)
{
	struct snapshot snapshot = { 0 };
	struct keel_conn *conn, *next;
	struct keel_list affected;

	keel_list_init(&affected);
	keel_list_for_each_safe(conn, next, &reactor->conns, node) {
		if (!conn->id || has_lost_place(conn, &snapshot))
			keel_list_move(&affected, &conn->node);
	}
	keel_gids_free(&snapshot.gids);
	/* An owner that is told of one may close any other. */
	while (!keel_list_empty(&affected)) {
		conn = keel_container_of(keel_list_pop(&affected), struct keel_conn, node);
		keel_list_append(&reactor->conns, &conn->node);
		keel_conn_let_go(conn, KEEL_CAUSE_ADDRESS);
	}
}
