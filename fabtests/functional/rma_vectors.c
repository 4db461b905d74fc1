/* SPDX-License-Identifier: BSD-2-Clause */
/* RMA whose two sides are cut into segments at different places. */
#include <rdma/fi_rma.h>

#include "../common/access.h"
#include "../common/fixture.h"

static void check_split(struct pair pair, size_t len, size_t locals, size_t remotes, uint64_t flags)
{
	struct buffer out = new_buffer(pair.a, .len = len, .pieces = locals, .seed = len + remotes);
	struct buffer back = new_buffer(pair.a, .len = len, .pieces = locals);
	struct buffer target = new_region(pair.b, .len = len, .pieces = remotes);
	struct iovec iov[MAX_PIECES];

	in_case("%zu bytes, %zu pieces to %zu, flags %#llx", len, locals, remotes,
		(unsigned long long)flags);
	if ((flags & FI_REMOTE_CQ_DATA) && (pair.b->info->mode & FI_RX_CQ_DATA))
		start_recv(pair.b, .buf = new_buffer(pair.b, .len = 1));
	start_write(pair.a, .buf = out, .remote = target, .data = len, .flags = flags);
	if (flags & FI_INJECT)
		fill(out, 0);
	start_read(pair.a, .buf = back, .remote = target);
	if (flags & FI_REMOTE_CQ_DATA) {
		require_eq(next_completion(pair.b->rx_cq).data, len);
		require(holds(target, out.seed));
	}
	await_successes(pair.a->tx_cq, 2);
	require(holds(target, out.seed) && holds(back, out.seed));
	for (size_t i = buffer_iov(target, iov); i--;)
		require_eq(((uint8_t *)iov[i].iov_base)[iov[i].iov_len], 0);
}

static void check_splits(struct pair pair)
{
	const struct fi_tx_attr *tx = pair.a->info->tx_attr;
	uint64_t data = has_cq_data(pair.a) ? FI_REMOTE_CQ_DATA : 0;

	require(tx->rma_iov_limit > 1);
	for (size_t remotes = 2; remotes <= tx->rma_iov_limit; remotes++) {
		size_t locals = 1 + remotes % tx->iov_limit;

		/* With more pieces than bytes, some are empty. */
		check_split(pair, 2, tx->iov_limit, remotes, 0);
		check_split(pair, 101, locals, remotes, FI_INJECT | FI_MORE);
		check_split(pair, tx->inject_size, locals, remotes, FI_INJECT | data);
		check_split(pair, RENDEZVOUS_LEN + 1, locals, remotes, FI_DELIVERY_COMPLETE | data);
	}
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->rx_cq);
}

TEST_MSG_AND_RDM(rma_vectors, uneven_splits_complete_once_at_any_queue_depth)
{
	check_splits(open_pair(.type = type, .caps = FI_RMA));
	check_splits(open_pair(.type = type, .caps = FI_RMA, .queue_size = 1));
}

static void check_bad_middle(struct pair pair, bool reads, size_t len)
{
	struct buffer local = new_buffer(pair.a, .len = 3 * len, .seed = 1);
	struct buffer good = new_region(pair.b, .len = local.len);
	struct buffer closed = new_region(pair.b, .len = len, .seed = 2);
	const struct iovec iov = { local.data, local.len };
	const struct fi_rma_iov remote[] = { { good.addr, len, good.key },
					     { closed.addr, len, closed.key },
					     { good.addr + 2 * len, len, good.key } };
	const struct fi_msg_rma msg = { &iov, &local.desc, 1, pair.a->peer, remote, 3, &local, 0 };
	uint64_t data = has_cq_data(pair.a) ? FI_REMOTE_CQ_DATA : 0;

	in_case("%s of segments of %zu bytes", reads ? "read" : "write", len);
	release(&closed.mr->fid);
	must(reads ? fi_readmsg(pair.a->ep, &msg, 0)
		   : fi_writemsg(pair.a->ep, &msg, FI_DELIVERY_COMPLETE | data));
	await_refusal(pair.a, &local);
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->rx_cq);
	require(holds(closed, closed.seed) && holds(slot(good, 1, len), 0));
}

TEST_MSG_AND_RDM(rma_vectors, a_bad_key_in_a_middle_segment_fails_the_operation_once)
{
	const struct config config = { .type = type, .caps = FI_RMA };
	struct pair pair = pair_open(&config);

	for (int i = 0; i < 4; i++) {
		check_bad_middle(pair, i % 2, i / 2 ? RENDEZVOUS_LEN : TINY_LEN);
		pair = pair_after_refusal(pair, &config);
	}
	write_and_read(pair.a, pair.b, TINY_LEN);
}
