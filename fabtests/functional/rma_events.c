/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_RMA_EVENT: a target counts each of its peers' operations once, and nothing of keel's own. */
#include "../common/access.h"
#include "../common/fixture.h"

struct counted {
	struct buffer buf;
	struct fid_cntr *writes, *reads;
};

static struct counted count_on(struct node *node, struct buffer buf)
{
	struct counted counted = { buf, counter_open(node), counter_open(node) };

	must(fi_mr_bind(buf.mr, &counted.writes->fid, FI_REMOTE_WRITE));
	must(fi_mr_bind(buf.mr, &counted.reads->fid, FI_REMOTE_READ));
	return counted;
}

static void require_counts(struct counted counted, uint64_t writes, uint64_t reads)
{
	require_eq(fi_cntr_read(counted.writes), writes);
	require_eq(fi_cntr_read(counted.reads), reads);
}

static struct pair open_counting_pair(void)
{
	return open_pair(.type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM) | FI_RMA_EVENT);
}

TEST(rdm_rma_events, each_operation_counts_once_on_its_endpoint_and_its_region)
{
	static const size_t lens[] = { WORD, EAGER_LEN, 2 * CHUNK_LEN + 1 };
	struct pair pair = open_counting_pair();
	struct counted ep = { .writes = pair.b->remote_writes, .reads = pair.b->remote_reads };
	struct counted region = count_on(pair.b, new_region(pair.b, .len = lens[2]));
	struct counted window = count_on(pair.b, window_over(pair.b, region.buf, BOTH_RIGHTS));
	struct counted split = count_on(pair.b, new_region(pair.b, .len = 3 * WORD, .pieces = 3));
	struct buffer local = new_buffer(pair.a, .len = lens[2], .seed = 1), wrong = region.buf;

	in_case("before the handshake, and again after it");
	for (uint64_t round = 1; round <= 2; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
			start_write(pair.a, .buf = slice(local, 0, lens[i]), .remote = region.buf);
			start_read(pair.a, .buf = new_buffer(pair.a, .len = lens[i]),
				   .remote = region.buf);
		}
		wait_until(fi_cntr_read(region.writes) >= 3 * round);
		require(holds(region.buf, local.seed));
		await_successes(pair.a->tx_cq, 6);
		await_arrival(pair.a, pair.b);
		require_counts(region, 3 * round, 3 * round);
	}

	in_case("a window, and vectors");
	for_each_access(access, pair.a) {
		require_allowed(pair, access, window.buf);
		op_post(access->call, pair.a,
			&(struct op){ .buf = slice(local, 0, 3 * WORD), .remote = split.buf });
		await_sent(pair.a, local);
	}

	in_case("refusals, and keel's own reads");
	wrong.addr += 4 * CHUNK_LEN;
	for_each_access(access, pair.a)
		require_refused(pair, access, wrong);
	start_recv(pair.a, .buf = local);
	start_send(pair.b, .buf = region.buf);
	await_success(pair.a->rx_cq, local.data);
	await_sent(pair.b, region.buf);
	exchange(pair.a, pair.b, RENDEZVOUS_LEN);

	/* A fetching sum is a read for an endpoint, and for a region also a write. */
	require_counts(region, 6, 6);
	require_counts(window, 3, 3);
	require_counts(split, 3, 3);
	require_counts(ep, 6 + 2 * 2, 6 + 2 * 3);
	require_counts(
		(struct counted){ .writes = pair.a->remote_writes, .reads = pair.a->remote_reads },
		0, 0);
	require_quiet(pair.b->rx_cq);

	in_case("bad bindings");
	require_eq(fi_close(&region.writes->fid), -FI_EBUSY);
	require_eq(fi_mr_bind(region.buf.mr, &split.writes->fid, FI_REMOTE_WRITE), -FI_EINVAL);
	require_eq(fi_mr_bind(region.buf.mr, &split.writes->fid, FI_SEND), -FI_EBADFLAGS);
	require_eq(fi_mr_bind(region.buf.mr, &pair.a->remote_reads->fid, FI_REMOTE_READ),
		   -FI_EDOMAIN);
}
