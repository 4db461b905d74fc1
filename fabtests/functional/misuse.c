/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls that cannot be served get an error, and leave everything usable. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>

#include "../common/fixture.h"

#define UNKNOWN_OPTION 0x7fff

TEST_MSG_AND_RDM(misuse, unsupported_calls_say_so)
{
	struct pair pair = open_pair(.type = type);
	struct node *node = pair.a;
	struct fid_ep *ep;
	struct fid_mc *mc;
	uint64_t value = 0;
	size_t size = sizeof(value);
	void *ops;

	if (type != FI_EP_RDM)
		require_eq(fi_scalable_ep(node->domain, node->info, &ep, NULL), -FI_ENOSYS);
	require_eq(fi_tx_context(node->ep, 0, node->info->tx_attr, &ep, NULL), -FI_ENOSYS);
	require_eq(fi_rx_context(node->ep, 0, node->info->rx_attr, &ep, NULL), -FI_ENOSYS);
	require_eq(fi_join(node->ep, node->info->src_addr, 0, &mc, NULL), -FI_ENOSYS);
	require_eq(fi_barrier(node->ep, node->peer, NULL), -FI_ENOSYS);
	require_eq(fi_open_ops(&node->domain->fid, "no such operations", 0, &ops, NULL),
		   -FI_ENOSYS);
	require_eq(fi_open_ops(&node->ep->fid, "no such operations", 0, &ops, NULL), -FI_ENOSYS);
	if (type == FI_EP_RDM)
		require_eq(fi_accept(node->ep, NULL, 0), -FI_ENOSYS);

	/* MPICH asks these at start-up, for every type and operation. */
	require_eq(fi_atomicvalid(node->ep, FI_FLOAT, FI_BOR, &size), -FI_EOPNOTSUPP);
	require_eq(fi_fetch_atomicvalid(node->ep, FI_UINT64, FI_CSWAP, &size), -FI_EOPNOTSUPP);
	require_eq(fi_compare_atomicvalid(node->ep, FI_UINT64, FI_SUM, &size), -FI_EOPNOTSUPP);

	size = sizeof(value);
	require_eq(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, UNKNOWN_OPTION, &value, &size),
		   -FI_ENOPROTOOPT);
	require_eq(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, UNKNOWN_OPTION, &value, size),
		   -FI_ENOPROTOOPT);
	pair_warm(pair);
}

static void require_refused(ssize_t posting)
{
	require(posting < 0 && posting != -FI_EAGAIN);
}

TEST_MSG_AND_RDM(misuse, operations_beyond_the_stated_limits_are_refused)
{
	struct pair pair = open_pair(.type = type, .caps = FI_RMA);
	struct node *node = pair.a;
	const struct fi_tx_attr *tx = node->info->tx_attr;

	/* Where reads alone lower the stated limit, sends take as many segments as receives. */
	size_t send_limit = MAX(tx->iov_limit, node->info->rx_attr->iov_limit);

	in_case("inject_size");
	require_refused(try_send(node, .call = CALL_INJECT,
				 .buf = new_buffer(node, .len = tx->inject_size + 1)));
	in_case("tx iov_limit");
	require_refused(try_send(
		node, .buf = new_buffer(node, .len = EAGER_LEN, .pieces = send_limit + 1)));
	require_refused(
		op_read(node, &(struct op){ .buf = new_buffer(node, .len = EAGER_LEN,
							      .pieces = tx->iov_limit + 1),
					    .remote = new_region(pair.b, .len = EAGER_LEN) }));
	in_case("rx iov_limit");
	require_refused(
		try_recv(node, .buf = new_buffer(node, .len = EAGER_LEN,
						 .pieces = node->info->rx_attr->iov_limit + 1)));
	pair_warm(pair);
}
