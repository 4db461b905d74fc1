/* SPDX-License-Identifier: BSD-2-Clause */
/* A host full of ranks that all talk. */
#include "local.h"

#define RANKS 128

static struct {
	unsigned long inode;
	size_t size;
} files[2 * RANKS * RANKS];

static void be_rank(struct remote *test)
{
	static struct name names[RANKS];
	struct node *node = node_open(&(struct config){ .type = FI_EP_RDM });
	const struct name own = name_of(&node->ep->fid);
	const struct batch one = { .count = 1, .len = INJECT_LIMIT, .inject = true };
	const struct batch asleep = { .count = 1, .len = INJECT_LIMIT };

	require_eq(write(test->channel, &own, sizeof(own)), sizeof(own));
	require_eq(read(test->channel, names, sizeof(names)), sizeof(names));
	for (size_t i = 0; i < RANKS; i++) {
		if (same_name(names[i], own))
			continue;
		node_learn(node, names[i]);
		send_all(node, &one);
	}
	for (size_t i = 1; i < RANKS; i++)
		receive_all(node, &asleep);
	require_eq(count_local_peers(node, NULL), RANKS - 1);
	remote_notify(test);
	remote_await(test);
}

static void note_file(unsigned long inode, size_t end)
{
	size_t at = inode % ARRAY_SIZE(files);

	while (files[at].inode && files[at].inode != inode)
		at = (at + 1) % ARRAY_SIZE(files);
	files[at].inode = inode;
	files[at].size = MAX(files[at].size, end);
}

TEST(crowd, each_of_128_ranks_has_at_most_2_mib_and_no_qp)
{
	static struct remote ranks[RANKS];
	static struct name names[RANKS];
	size_t total = 0;

	allow_long_waits(5 * PATIENCE_MS);
	for (size_t i = 0; i < RANKS; i++) {
		ranks[i] = remote_fork(be_rank);
		require_eq(read(ranks[i].channel, &names[i], sizeof(names[i])), sizeof(names[i]));
	}
	for (size_t i = 0; i < RANKS; i++)
		require_eq(write(ranks[i].channel, names, sizeof(names)), sizeof(names));
	for (size_t i = 0; i < RANKS; i++)
		remote_await(&ranks[i]);
	for (size_t i = 0; i < RANKS; i++)
		count_mappings(ranks[i].pid, note_file);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		total += files[i].size;
	printf("# %zu KiB of shared memory for each rank\n", total / RANKS / KIB);
	require(total > RANKS * MIB && total <= RANKS * (2 * MIB));
	require_adapter_unused();
	for (size_t i = 0; i < RANKS; i++)
		remote_notify(&ranks[i]);
	for (size_t i = 0; i < RANKS; i++)
		remote_join(&ranks[i]);
}
