/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/dp_choice.h"

#include "nic/direct_test.h"
#include "nic/extended.h"
#include "util/log.h"

/* The worker's lock covers every use of these queues, so the driver need take none of its own. */
static void open_thread_domain(struct keel_nic *nic)
{
	struct ibv_td *td = ibv_alloc_td(nic->context, &(struct ibv_td_init_attr){ 0 });
	struct ibv_parent_domain_init_attr attr = { .pd = nic->pd, .td = td };
	struct ibv_pd *parent = td ? ibv_alloc_parent_domain(nic->context, &attr) : NULL;

	if (td && !parent)
		ibv_dealloc_td(td);
	nic->dp.td = parent ? td : NULL;
	nic->dp.pd = parent ? parent : nic->pd;
}

/* Returns NULL, or why the adapter cannot have it. */
static const char *open_direct_path(struct keel_nic *nic)
{
	const char *obstacle;

	if (!nic->settings->direct)
		return "FI_KEEL_DIRECT is no";
	obstacle = keel_mlx5_open(&nic->dp.mlx5, nic->context);
	if (obstacle)
		return obstacle;
	obstacle = nic->dp.td ? keel_direct_test_run(nic) : "it has no thread domain left";
	if (obstacle)
		keel_mlx5_close(&nic->dp.mlx5);
	return obstacle;
}

/* The extended verbs were measured with a thread domain. */
static enum keel_dp_kind choose_verbs(const struct keel_nic *nic)
{
	return nic->caps.prefers_extended && nic->dp.td && keel_extended_probe(nic->dp.pd)
		       ? KEEL_DP_EXTENDED
		       : KEEL_DP_VERBS;
}

enum keel_dp_kind keel_dp_choose(struct keel_nic *nic)
{
	if (nic->dp.pd)
		return nic->dp.kind;
	open_thread_domain(nic);
	nic->dp.obstacle = open_direct_path(nic);
	nic->dp.kind = nic->dp.obstacle ? choose_verbs(nic) : KEEL_DP_DIRECT;
	if (nic->dp.obstacle)
		keel_info(DOMAIN, "%s takes no direct path, as %s; it uses the %s verbs",
			  nic->caps.name, nic->dp.obstacle,
			  nic->dp.kind == KEEL_DP_EXTENDED ? "extended" : "plain");
	else
		keel_info(DOMAIN, "%s takes the direct path", nic->caps.name);
	return nic->dp.kind;
}
