/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How many QPs a domain's RDM connections may hold. Above the cap, idle connections are parked,
 * those that were used least recently first. Callers hold the worker's lock.
 */
#ifndef KEEL_CORE_QP_BUDGET_H
#define KEEL_CORE_QP_BUDGET_H

#include "nic/nic.h"

/* One connection, from its attempt until its QP is gone. */
struct keel_qp_user {
	struct keel_list node;
	uint64_t parking_since; /* 0 unless its QP is expected back */
	/* Begins to park it, unless it is busy, or was used since the last call. */
	bool (*park)(struct keel_qp_user *user);
};

struct keel_qp_budget {
	struct keel_reactor *reactor;
	size_t cap;		  /* for the whole process */
	size_t count;		  /* of this domain's users */
	struct keel_list users;	  /* the next to be asked is first */
	struct keel_list parking; /* oldest first */
	size_t parking_count;
	uint64_t full_since; /* with no QP given back; 0 while there is room */
	size_t lowered_cap;  /* since a QP could not be made */
	uint64_t lowered_until;
};

/* For an adapter that is open. */
void keel_qp_budget_init(struct keel_qp_budget *budget, const struct keel_nic *nic);

void keel_qp_user_init(struct keel_qp_user *user, bool (*park)(struct keel_qp_user *user));
/* Repeating either does nothing. */
void keel_qp_budget_take(struct keel_qp_budget *budget, struct keel_qp_user *user);
void keel_qp_budget_put(struct keel_qp_budget *budget, struct keel_qp_user *user);
/* Its connection is not parked after all. */
void keel_qp_budget_keep(struct keel_qp_budget *budget, struct keel_qp_user *user);

/* Parks connections while there are too many. It looks at a bounded number. */
void keel_qp_budget_trim(struct keel_qp_budget *budget);
/* False while a new connection should wait for parking. Busy connections may exceed the cap. */
bool keel_qp_budget_has_room(struct keel_qp_budget *budget);
/* Whether there is room for a QP that a peer can do without. */
bool keel_qp_budget_is_ample(const struct keel_qp_budget *budget);
/* The adapter has run out of QPs, so others have more than their share. Lowers the cap a while. */
void keel_qp_budget_lower(struct keel_qp_budget *budget);

#endif
