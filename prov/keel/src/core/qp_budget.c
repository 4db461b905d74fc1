/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/qp_budget.h"

#include <stdatomic.h>

#include "mem/reg.h"
#include "nic/launcher.h"

/* A peer that is computing answers within this time, and one that is stopped never. */
#define PARKING_TIME (250 * KEEL_MILLISECOND)
#define LOWERED_FOR (10 * KEEL_SECOND)

enum {
	LOOKS_PER_TRIM = 256,
	/* Even a process that was started alone may have its peers on the same adapter. */
	FEWEST_RANKS = 2,
};

/* The domains of a process share its cap. These count the users, and the domains that have any. */
static atomic_size_t process_count, process_domains;

void keel_qp_budget_init(struct keel_qp_budget *budget, const struct keel_nic *nic)
{
	/*
	 * The last quarter is for connections that wait to be parked, probes, and other programs.
	 */
	size_t share =
		(size_t)nic->caps.attr.max_qp / 4 * 3 / keel_max(keel_local_ranks(), FEWEST_RANKS);

	*budget = (struct keel_qp_budget){ .reactor = nic->reactor,
					   .cap = keel_min(share, keel_pin_qp_budget(nic)) };
	keel_list_init(&budget->users);
	keel_list_init(&budget->parking);
}

void keel_qp_user_init(struct keel_qp_user *user, bool (*park)(struct keel_qp_user *user))
{
	*user = (struct keel_qp_user){ .park = park };
	keel_list_init(&user->node);
}

void keel_qp_budget_take(struct keel_qp_budget *budget, struct keel_qp_user *user)
{
	if (!keel_list_empty(&user->node))
		return;
	keel_list_append(&budget->users, &user->node);
	atomic_fetch_add(&process_domains, !budget->count++);
	atomic_fetch_add(&process_count, 1);
}

static void stop_expecting(struct keel_qp_budget *budget, struct keel_qp_user *user)
{
	budget->parking_count -= user->parking_since != 0;
	user->parking_since = 0;
}

void keel_qp_budget_put(struct keel_qp_budget *budget, struct keel_qp_user *user)
{
	if (keel_list_empty(&user->node))
		return;
	keel_list_detach(&user->node);
	stop_expecting(budget, user);
	atomic_fetch_sub(&process_domains, !--budget->count);
	atomic_fetch_sub(&process_count, 1);
	budget->full_since = 0;
}

void keel_qp_budget_keep(struct keel_qp_budget *budget, struct keel_qp_user *user)
{
	if (user->parking_since)
		keel_list_move(&budget->users, &user->node);
	stop_expecting(budget, user);
}

/* What the other domains leave, and at least an equal share. */
static size_t present_cap(const struct keel_qp_budget *budget)
{
	size_t others = atomic_load(&process_count) - budget->count;
	size_t cap = keel_max(budget->cap - keel_min(others, budget->cap),
			      budget->cap / keel_max(atomic_load(&process_domains), 1));

	if (keel_reactor_now(budget->reactor) < budget->lowered_until)
		cap = keel_min(cap, budget->lowered_cap);
	return cap;
}

static struct keel_qp_user *first_of(const struct keel_list *list)
{
	return keel_container_of(list->next, struct keel_qp_user, node);
}

void keel_qp_budget_trim(struct keel_qp_budget *budget)
{
	size_t cap = present_cap(budget), looks = keel_min(budget->count, LOOKS_PER_TRIM);
	uint64_t now = keel_reactor_now(budget->reactor);

	while (budget->parking_count &&
	       now - first_of(&budget->parking)->parking_since >= PARKING_TIME)
		keel_qp_budget_keep(budget, first_of(&budget->parking));
	while (looks-- && budget->count - budget->parking_count > cap) {
		struct keel_qp_user *user = first_of(&budget->users);

		if (user->park(user)) {
			user->parking_since = now;
			budget->parking_count++;
		}
		keel_list_move(user->parking_since ? &budget->parking : &budget->users,
			       &user->node);
	}
}

bool keel_qp_budget_has_room(struct keel_qp_budget *budget)
{
	size_t cap = present_cap(budget);
	uint64_t now;

	if (budget->count > cap)
		keel_qp_budget_trim(budget);
	if (budget->count <= cap + cap / 8) {
		budget->full_since = 0;
		return true;
	}
	now = keel_reactor_now(budget->reactor);
	if (!budget->full_since)
		budget->full_since = now;
	return now - budget->full_since >= PARKING_TIME;
}

bool keel_qp_budget_is_ample(const struct keel_qp_budget *budget)
{
	return budget->count < present_cap(budget) / 2;
}

void keel_qp_budget_lower(struct keel_qp_budget *budget)
{
	budget->lowered_cap =
		keel_min(present_cap(budget), (budget->count - !!budget->count) * 3 / 4);
	budget->lowered_until = keel_reactor_now(budget->reactor) + LOWERED_FOR;
	keel_qp_budget_trim(budget);
}
