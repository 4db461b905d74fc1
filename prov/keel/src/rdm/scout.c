/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/scout.h"

#include <stdlib.h>

#include "nic/cause.h"
#include "rdm/connect.h"
#include "util/clock.h"

/* A round is also how long its knocks may take. With jitter they last up to half less. */
#define FIRST_ROUND (2 * KEEL_SECOND)
#define LONGEST_ROUND (5 * KEEL_SECOND)

enum {
	KNOCKS_PER_ROUND = 4
};

struct knock {
	struct keel_list node;
	struct keel_peer *peer;
	struct keel_path path;
	struct keel_cm_id *cm_id;
	/* It is never used, but a request that named no real QP could end another's connection. */
	struct keel_qp qp;
	struct keel_hw_cq *hw_cq;
};

static void close_knock(struct knock *knock)
{
	keel_cm_id_close(knock->cm_id);
	keel_qp_discard(&knock->qp);
	if (knock->hw_cq)
		keel_poller_release(knock->hw_cq, 1);
	keel_list_remove(&knock->node);
	free(knock);
}

static void close_knocks(struct keel_scout *scout)
{
	while (!keel_list_empty(&scout->knocks))
		close_knock(keel_container_of(keel_list_pop(&scout->knocks), struct knock, node));
}

static void handle_answer(void *owner, struct keel_cm_id *cm_id, int cause)
{
	struct knock *knock = owner;
	struct keel_peer *peer = knock->peer;
	const struct keel_path path = knock->path;

	if (cause != KEEL_CAUSE_REJECTED || !cm_id->data.len ||
	    *cm_id->data.bytes != KEEL_REJECT_HERE) {
		close_knock(knock);
		return;
	}
	close_knocks(&peer->scout);
	keel_connect_take_path(peer, &path);
	keel_poller_run_tasks(peer->rdm->engine.poller);
}

/* No endpoint of keel's accepts a knock. */
static void handle_acceptance(void *owner, struct keel_cm_id *cm_id)
{
	close_knock(owner);
}

static void ignore_failure(struct keel_qp *qp, int cause)
{
}

static int create_qp(struct knock *knock)
{
	static const struct keel_qp_ops qp_ops = { .broken = ignore_failure };
	const struct keel_rail *rail = &knock->path.door->rail;
	struct keel_qp_attr attr = {
		.type = IBV_QPT_RC, .recv_depth = 1, .max_sge = 1, .port = rail->port
	};
	int ret = keel_nic_open(keel_rail_nic(rail));

	if (!ret)
		ret = keel_poller_reserve(knock->peer->rdm->engine.poller, keel_rail_nic(rail), 1,
					  &knock->hw_cq);
	attr.cq = knock->hw_cq;
	return ret ? ret : keel_qp_create(&knock->qp, &attr, &qp_ops);
}

static void knock_at(struct keel_peer *peer, const struct keel_path *path)
{
	static const struct keel_cm_id_ops conn_ops = { NULL, handle_acceptance, handle_answer };
	const struct keel_private_data data = keel_knock_encode(
		&(struct keel_knock){ keel_addr_name(&peer->rdm->addr), peer->name });
	const union keel_addr dest = keel_path_dest(path);
	struct knock *knock = calloc(1, sizeof(*knock));

	if (!knock)
		return;
	knock->peer = peer;
	knock->path = *path;
	keel_list_append(&peer->scout.knocks, &knock->node);
	if (keel_path_open(path, &knock->cm_id) || create_qp(knock) ||
	    keel_cm_id_connect(knock->cm_id, &knock->qp, &dest, data.bytes, data.len))
		close_knock(knock);
	else
		keel_cm_id_own(knock->cm_id, &conn_ops, knock);
}

static size_t choose_paths(const struct keel_peer *peer, struct keel_path *paths)
{
	size_t listed = keel_path_list(peer, paths), count = 0;

	for (size_t i = 0; i < listed; i++) {
		if (peer->state == KEEL_PEER_UP ? keel_path_is_first(peer, &paths[i])
						: !keel_path_equal(&paths[i], &peer->path))
			paths[count++] = paths[i];
	}
	return count;
}

static void run_round(struct keel_timer *timer)
{
	struct keel_peer *peer = keel_container_of(timer, struct keel_peer, scout.timer);
	struct keel_path paths[KEEL_MAX_PATHS];
	struct keel_scout *scout = &peer->scout;
	/* An endpoint that is not listening yet is no reason to open another adapter. */
	size_t count =
		peer->outage.refused_since && !peer->its_session ? 0 : choose_paths(peer, paths);
	uint64_t span = keel_min(FIRST_ROUND + scout->rounds++ * KEEL_SECOND, LONGEST_ROUND);

	close_knocks(scout);
	/* The likeliest is in every round, and the rest take turns. */
	if (count)
		knock_at(peer, paths);
	for (size_t i = 1; i < keel_min(count, KNOCKS_PER_ROUND); i++)
		knock_at(peer, &paths[1 + scout->next_path++ % (count - 1)]);
	keel_timer_start(timer, &peer->rdm->ep.domain->reactor, keel_rdm_jitter(peer->rdm, span));
}

void keel_scout_init(struct keel_scout *scout)
{
	keel_timer_init(&scout->timer, run_round);
	keel_list_init(&scout->knocks);
}

void keel_scout_start(struct keel_peer *peer, uint64_t delay)
{
	struct keel_domain *domain = peer->rdm->ep.domain;

	if (domain->settings.failover && !keel_timer_running(&peer->scout.timer))
		keel_timer_start(&peer->scout.timer, &domain->reactor,
				 keel_rdm_jitter(peer->rdm, delay));
}

void keel_scout_stop(struct keel_scout *scout)
{
	keel_timer_stop(&scout->timer);
	close_knocks(scout);
	scout->rounds = 0;
	scout->next_path = 0;
}
