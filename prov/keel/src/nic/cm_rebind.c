/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/cm_rebind.h"

#include "nic/cause.h"
#include "nic/gids.h"

/* A GID table, read under the lock so that it is no older than any id. */
struct snapshot {
	struct ibv_context *context;
	struct keel_gids gids;
	bool valid;
};

static bool has_lost_gid_index(const struct keel_cm_id *cm_id, struct snapshot *snapshot)
{
	if (!cm_id->id->verbs)
		return false;
	if (snapshot->context != cm_id->id->verbs) {
		keel_gids_free(&snapshot->gids);
		snapshot->context = cm_id->id->verbs;
		snapshot->valid = !keel_gids_read(&snapshot->gids, snapshot->context);
	}
	return snapshot->valid && (cm_id->gid_indexes &
				   ~keel_gids_indexes(&snapshot->gids, cm_id->port, &cm_id->local));
}

/* An unbound id holds a GID too, but has no device to ask until its address is resolved. */
static bool may_hold_lost_gid(const struct keel_cm_id *cm_id, struct snapshot *snapshot)
{
	return (cm_id->unbound && !cm_id->id->verbs) || has_lost_gid_index(cm_id, snapshot);
}

void keel_cm_rebind_all(struct keel_reactor *reactor)
{
	struct snapshot snapshot = { 0 };
	struct keel_cm_id *cm_id, *next;
	struct keel_list affected;
	bool any_lost = false;

	keel_list_for_each(cm_id, &reactor->cm_ids, node)
		any_lost |= cm_id->id && has_lost_gid_index(cm_id, &snapshot);
	keel_list_init(&affected);
	keel_list_for_each_safe(cm_id, next, &reactor->cm_ids, node) {
		if (!cm_id->id || (any_lost && may_hold_lost_gid(cm_id, &snapshot)))
			keel_list_move(&affected, &cm_id->node);
	}
	keel_gids_free(&snapshot.gids);
	/* The callback for one id may close any other id. */
	while (!keel_list_empty(&affected)) {
		cm_id = keel_container_of(keel_list_pop(&affected), struct keel_cm_id, node);
		keel_list_append(&reactor->cm_ids, &cm_id->node);
		keel_cm_id_release_id(cm_id, KEEL_CAUSE_ADDRESS);
	}
}
