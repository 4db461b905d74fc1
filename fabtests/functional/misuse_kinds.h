/* SPDX-License-Identifier: BSD-2-Clause */
/* Every kind of endpoint, opened step by step, so that a test can do wrong between the steps. */
#ifndef FABTESTS_MISUSE_KINDS_H
#define FABTESTS_MISUSE_KINDS_H

#include "../common/fixture.h"

struct kind {
	const char *name;
	enum fi_ep_type type;
	uint64_t caps;
	bool shared; /* its receives go to a shared context */
};

/* Node a is the one under test. */
struct subject {
	const struct kind *kind;
	struct config config;
	struct node *a, *b;
	struct fid_ep *context; /* the shared one, or NULL */
};

/* Runs the check on each kind that the device has. The endpoint is open, and bound to nothing. */
void on_each_kind(void (*check)(struct subject *subject));

void subject_bind(struct subject *subject);
/* Enables the endpoint, and gives it a peer. */
void subject_join(struct subject *subject);
/* No completion is waiting, and a message goes each way. */
void require_working(struct subject *subject);

#endif
