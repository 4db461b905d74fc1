/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Interposes on libibverbs, to watch the provider's calls, to break its QPs, and to disguise the
 * device as another. The executable defines the library's symbols, so the loader prefers them.
 * On the direct path libibverbs sees no post, and the software ConnectX reports each instead.
 */
#ifndef FABTESTS_VERBS_H
#define FABTESTS_VERBS_H

#include <infiniband/verbs.h>

#include "../../lab/sim/connectx_probe.h"
#include "../common/buffer.h"
#include "disguise.h"

/* Since the process began. */
struct verbs_counts {
	size_t opens_refused;
	size_t qps_created;
	size_t qps_refused; /* by the disguise, or by the real device */
	size_t qps_broken;
	size_t qps_live;
	size_t qps_on_srq; /* but for a self-test's, which is connected to itself */
	size_t broken_qps_live;
	size_t mrs_live;
	size_t vendors_shown;	     /* in spite of the disguise */
	size_t polled_in_background; /* completions, by any thread but the first; not on the direct
					path */
};

/* Send work requests since verbs_watch(). */
struct verbs_posts {
	size_t calls;
	size_t requests;
	size_t past_verbs; /* requests on the direct path */
	size_t inlined;
	size_t signalled;
	size_t longest;
	size_t inline_overruns; /* above what their QP was granted */
	size_t direct_bytes;	/* moved by the adapter from or to the watched buffers */
};

/* NULL except on the software ConnectX. */
const struct keel_connectx_probe *verbs_probe(void);

struct verbs_counts verbs_counts(void);
struct verbs_posts verbs_posts(void);

/* Starts counting posts afresh. An RDMA request is direct if it joins the two buffers. */
void verbs_watch(struct buffer one, struct buffer other);
/* Starts counting afresh, and only what this node posts. */
void verbs_watch_node(struct node *node);

/* Asks the undisguised device itself whether it takes so much inline data. */
bool verbs_device_inlines(struct node *node, uint32_t len);

/*
 * Where keel cannot tell how much of a write has landed, this lets it repeat the write, which would
 * otherwise fail. The targets of these tests do not poll their memory.
 */
void verbs_repeat_writes_unless_resumed(void);

/* Forces the connected QPs of one node, or of two at once, into the error state. */
void verbs_break(struct node *node, struct node *also);

/* While `delayed`, the provider finds no event of rdma_cm's. None is lost. */
void verbs_delay_cm_events(bool delayed);

/* Breaks the nth QP to reach this state from now on, as soon as it does. 1 is the next. */
void verbs_break_on_reaching(enum ibv_qp_state state, unsigned int nth);

/* Breaks whichever QP posts the nth send request from now on, just before or after it does. */
void verbs_break_on_post(unsigned int nth, bool before);

/*
 * Signals the next send request, which has to be unsignalled, and hides its completion from the
 * provider. The second call waits for that completion: the adapter will no longer flush the
 * request.
 */
void verbs_track_silent_send(void);
void verbs_await_silent_send(void);

/* Waits until every broken QP has been destroyed, and checks that new ones were made. */
void verbs_require_replaced(struct verbs_counts before);

#endif
