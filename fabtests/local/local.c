/* SPDX-License-Identifier: BSD-2-Clause */
#include "local.h"

/* The ends of: a slot, a record, an inject, a block, a read by one side alone, and a chunk. */
static const size_t sizes[] = {
	1,
	8,
	32,
	33,
	40,
	41,
	480,
	481,
	488,
	489,
	INJECT_LIMIT,
	EAGER_LIMIT - 1,
	EAGER_LIMIT,
	EAGER_LIMIT + 1,
	48 * KIB - 1,
	48 * KIB,
	CHUNK_LEN,
	LONGEST_LEN,
};

void exchange_each_size(struct pair pair)
{
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		in_case("%zu bytes", sizes[i]);
		exchange(pair.a, pair.b, sizes[i]);
		exchange(pair.b, pair.a, sizes[i]);
	}
}

void pass_each_size(struct worker *from, struct worker *to)
{
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const struct batch batch = { .count = 4, .len = sizes[i], .tag = TAG };

		in_case("%zu bytes", sizes[i]);
		worker_begin(from, send_all, batch);
		worker_begin(to, receive_all, batch);
		finish(from);
		finish(to);
		must(run(from, await_sends, .count = batch.count));
	}
}

void reopen_disabled(struct node *node)
{
	release(&node->ep->fid);
	must(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	own(&node->ep->fid);
	must(fi_ep_bind(node->ep, &node->av->fid, 0));
	must(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT));
	must(fi_ep_bind(node->ep, &node->rx_cq->fid, FI_RECV));
}

long count_local_peers(struct node *node, const struct batch *batch)
{
	struct fi_keel_peer_totals totals;

	must(fi_get_val(&node->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
	return (long)totals.local;
}

void require_adapter_unused(void)
{
	require_eq(sim("count requests"), 0);
}

size_t count_mappings(pid_t pid, void (*visit)(unsigned long inode, size_t end))
{
	unsigned long start, end, offset, inode;
	size_t count = 0;
	char line[512];
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", (int)pid);
	maps = fopen(line, "re");
	require(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "memfd:keel-ring") && !strstr(line, "memfd:keel-pool"))
			continue;
		/* NOLINTNEXTLINE(cert-err34-c): the kernel's numbers fit */
		require_eq(sscanf(line, "%lx-%lx %*s %lx %*s %lu", &start, &end, &offset, &inode),
			   4);
		if (visit)
			visit(inode, offset + end - start);
		count++;
	}
	fclose(maps);
	return count;
}
