/* SPDX-License-Identifier: BSD-2-Clause */
/* Large transfers over both rails, one at a time. The near side posts their fragments. */
#include <stdio.h>

#include "scenarios.h"

#define LEN (4 * MIB)

enum {
	ROUNDS = 3
};

static void receive_message(struct node *node, struct buffer own, struct buffer theirs)
{
	if (is_near) {
		start_recv(node, .buf = own);
		await_success(node->rx_cq, own.data);
	} else {
		start_send(node, .buf = own);
		await_sent(node, own);
	}
}

static void read_region(struct node *node, struct buffer own, struct buffer theirs)
{
	if (!is_near)
		return;
	start_read(node, .buf = own, .remote = theirs);
	await_sent(node, own);
}

static void write_region(struct node *node, struct buffer own, struct buffer theirs)
{
	if (!is_near)
		return;
	start_write(node, .buf = own, .remote = theirs, .flags = FI_DELIVERY_COMPLETE);
	await_sent(node, own);
}

void large_transfers_are_timed(void)
{
	static const struct {
		const char *name;
		void (*move)(struct node *node, struct buffer own, struct buffer theirs);
	} ways[] = { { "message", receive_message },
		     { "read", read_region },
		     { "write", write_region } };
	struct node *node = meet(FI_EP_RDM, FI_RMA);
	struct buffer own = new_region(node, .len = LEN), theirs;

	trade_notes("region", &own, &theirs, sizeof(own));
	for (unsigned int i = 0; i < ARRAY_SIZE(ways); i++) {
		bool is_source = is_near == (ways[i].move == write_region);
		int64_t best = INT64_MAX;
		char step[32];

		own = fill(own, is_source ? i + 1 : 0);
		snprintf(step, sizeof(step), "%s-begins", ways[i].name);
		keep_step(step);
		for (int round = 0; round < ROUNDS; round++) {
			int64_t start = now_ms(), taken;

			ways[i].move(node, own, theirs);
			taken = now_ms() - start;
			best = taken < best ? taken : best;
		}
		keep_step(ways[i].name);
		require(holds(own, i + 1));
		if (is_near)
			printf("%s %lld kB/s\n", ways[i].name, (long long)LEN / best);
	}
}

void large_messages_outlive_each_rail(void)
{
	static const char *const steps[] = { "silence-second", "mend-1", "silence-first",
					     "mend-2" };
	struct node *node = meet(FI_EP_RDM, FI_RMA);
	struct buffer own = new_region(node, .len = LEN), theirs;

	trade_notes("region", &own, &theirs, sizeof(own));
	for (unsigned int i = 0; i <= ARRAY_SIZE(steps); i++) {
		/* The near side writes, and the far side sends that back. */
		for (unsigned int seed = 4 * i + 1; seed <= 4 * i + 4; seed++) {
			if (is_near)
				write_region(node, fill(own, seed), theirs);
			trade_messages(node, TINY_LEN);
			require(holds(own, seed));
			receive_message(node, is_near ? fill(own, 0) : own, theirs);
			require(holds(own, seed));
			trade_messages(node, TINY_LEN);
		}
		if (i < ARRAY_SIZE(steps))
			ask_script(steps[i]);
	}
}
