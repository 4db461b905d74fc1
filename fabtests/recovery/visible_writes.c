/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_DELIVERY_COMPLETE on an adapter with `late_writes`, whose acknowledgement shows nothing. */
#include "recovery.h"

#define BATCH 64

static struct pair open_late_pair(enum fi_ep_type type)
{
	require(sim("count devices-with late_writes 1"));
	return settle(open_warm_pair(.type = type, .caps = FI_RMA));
}

/* The target does not poll. */
static void *await_alone(struct node *node)
{
	struct completion done;

	spin_until(poll_completion(node->tx_cq, &done));
	require_eq(-done.err, 0);
	return done.context;
}

TEST_EACH_TYPE(visible_writes, the_target_sees_one_when_it_completes)
{
	static const size_t lens[] = { 1, EAGER_LEN, RENDEZVOUS_LEN, 2 * CHUNK_LEN + 1 };
	static const uint64_t flags[] = { 0, FI_INJECT, FI_REMOTE_CQ_DATA };
	struct pair pair = open_late_pair(type);

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(flags); j++) {
			struct buffer out = new_buffer(pair.a, .len = lens[i], .seed = i + j + 1);
			struct buffer target = new_region(pair.b, .len = lens[i]);

			if (flags[j] == FI_INJECT && lens[i] > pair.a->info->tx_attr->inject_size)
				continue;
			/* On bare MSG, CQ data takes a receive. */
			if (flags[j] == FI_REMOTE_CQ_DATA && type == FI_EP_MSG)
				continue;
			in_case("%zu bytes, with flags %#llx", lens[i],
				(unsigned long long)flags[j]);
			start_write(pair.a, .buf = out, .remote = target,
				    .flags = flags[j] | FI_DELIVERY_COMPLETE);
			require(await_alone(pair.a) == out.data);
			require(holds(target, out.seed));
		}
	}
}

TEST_RDM_AND_FRAMED(visible_writes, a_batch_takes_few_reads_and_plain_ones_take_none)
{
	struct pair pair = open_late_pair(type);
	struct buffer out = new_buffer(pair.a, .len = BATCH * EAGER_LEN);
	struct buffer target = new_region(pair.b, .len = out.len);
	long reads = sim("count reads");

	start_write(pair.a, .buf = out, .remote = target);
	await_alone(pair.a);
	require_eq(sim("count reads"), reads);

	for (size_t i = 0; i < BATCH; i++)
		start_write(pair.a, .buf = fill(slot(out, i, EAGER_LEN), i + 1),
			    .remote = slot(target, i, EAGER_LEN), .flags = FI_DELIVERY_COMPLETE);
	for (size_t n = 0; n < BATCH; n++) {
		size_t i = ((uint8_t *)await_alone(pair.a) - out.data) / EAGER_LEN;

		require(holds(slot(target, i, EAGER_LEN), i + 1));
	}
	require(sim("count reads") - reads <= BATCH / 8);
}
