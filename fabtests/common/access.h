/* SPDX-License-Identifier: BSD-2-Clause */
/* Regions and windows with exact bounds and rights, and checks of what a peer can do to them. */
#ifndef FABTESTS_ACCESS_H
#define FABTESTS_ACCESS_H

#include <rdma/fi_ext_keel.h>

#include "atomic.h"
#include "pair.h"

#define BOTH_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define WORD sizeof(uint64_t)

/* One way to reach a peer's memory. */
struct access {
	const char *name;
	op_call *call;
	uint64_t rights;
	bool atomic;
};

#define ACCESSES 5
extern const struct access accesses[ACCESSES];

#define for_each_access(each, node)                                                          \
	for (const struct access *(each) = accesses; (each) < accesses + ACCESSES; (each)++) \
		if (!(each)->atomic || has_atomics(node))

uint64_t rights_needed(const struct node *node, const struct access *access);

/* These return the same buffer under a new key that has exactly these rights. */
struct buffer region_over(struct node *node, struct buffer buf, uint64_t rights);
struct buffer window_over(struct node *node, struct buffer buf, uint64_t rights);
/* The same as region_over(), and transfers of the buffer pass the region's descriptor. */
struct buffer described(struct node *node, struct buffer buf, uint64_t rights);
struct buffer viewed_through(struct buffer buf, struct fid_mr *mr);

/* Node a's access to the target's first word must succeed. Its effect is then undone. */
void require_allowed(struct pair pair, const struct access *access, struct buffer target);

/* Node a's access to the target's first word must fail. On MSG that may end the connection. */
void require_refused(struct pair pair, const struct access *access, struct buffer target);

/* The next completion is this operation's refusal. */
void await_refusal(struct node *node, const void *context);

/* Opens the pair again if a refusal can have ended its connection. */
struct pair pair_after_refusal(struct pair pair, const struct config *config);

struct fi_keel_domain_totals domain_totals(struct node *node);

#endif
