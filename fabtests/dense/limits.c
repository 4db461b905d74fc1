/* SPDX-License-Identifier: BSD-2-Clause */
/* Queues and regions under the limits of the process and of the adapter. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "../common/access.h"
#include "../common/fixture.h"
#include "../common/log.h"
#include "../common/process.h"
#include "../sim/sim.h"

#define LIMIT (8 * MIB)
#define ATTEMPTS 20

/* Returns what fi_enable() does, whose `failing_call` fails. That makes a QP, and no buffer. */
static int try_endpoint(struct node *node, int failing_call)
{
	struct fid_ep *ep;
	int ret;

	must(fi_endpoint(node->domain, node->info, &ep, NULL));
	own(&ep->fid);
	must(fi_ep_bind(ep, &node->eq->fid, 0));
	must(fi_ep_bind(ep, &node->tx_cq->fid, FI_TRANSMIT | FI_RECV));
	sim("fail-call %d", failing_call);
	ret = fi_enable(ep);
	sim("fail-call 0");
	if (ret)
		release(&ep->fid);
	return ret;
}

static struct node *open_small_msg(void)
{
	return node_open(&(struct config){ .type = FI_EP_MSG, .queue_size = 32 });
}

TEST(memlock, cached_regions_give_way_to_queues_and_then_one_line_names_the_limit)
{
	struct node *node;
	struct pair pair;

	limit_locked_memory(LIMIT);
	log_capture();
	pair = open_warm_pair(.type = FI_EP_RDM);
	node = open_small_msg();
	if (domain_totals(pair.a).cache != FI_KEEL_CACHE_ON)
		skip_test("there is no registration cache");
	exchange(pair.a, pair.b, 400 * KIB);
	require(domain_totals(pair.a).cached_bytes && domain_totals(pair.b).cached_bytes);

	while (!try_endpoint(node, 0))
		require(sim("count qps") < (long)(LIMIT / (4 * KIB)));
	require_eq(domain_totals(pair.a).cached_bytes + domain_totals(pair.b).cached_bytes, 0);
	for (int i = 0; i < ATTEMPTS; i++)
		require_eq(try_endpoint(node, 0), -FI_ENOMEM);
	require_eq(log_count("the locked-memory limit is 8192 KiB"), 1);
	require_eq(log_count(""), 1);
	pair_warm(pair);
}

/* Fails each call of fi_enable() in turn, twice over. */
TEST(shortage, of_qps_is_not_blamed_on_locked_memory)
{
	struct node *node;

	limit_locked_memory(LIMIT);
	log_capture();
	node = open_small_msg();
	for (int i = 0; i < ATTEMPTS; i++)
		try_endpoint(node, 1 + i % (ATTEMPTS / 2));
	require_eq(log_count("max_qp"), 1);
	require_eq(log_count("ulimit"), 0);
}

static int try_region(struct node *node)
{
	static char byte;
	struct fid_mr *mr;

	sim("fail-call 1");
	return fi_mr_reg(node->domain, &byte, 1, FI_SEND, 0, 0, 0, &mr, NULL);
}

TEST(shortage, of_mappings_names_the_sysctl)
{
	const size_t page = sysconf(_SC_PAGESIZE), most = 1 << 17;
	struct node *node;
	size_t pages = 1;
	char *area;

	if (geteuid())
		skip_test(
			"with a locked-memory limit and no pinned pages, keel suspects that limit");
	log_capture();
	node = open_small_msg();
	area = mmap(NULL, most * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(area != MAP_FAILED);
	while (pages < most && !mprotect(area + pages * page, page, PROT_READ))
		pages += 2;
	if (pages >= most)
		skip_test("vm.max_map_count is too high to reach");
	require_eq(try_region(node), -FI_ENOMEM);
	must(munmap(area, most * page));
	require_eq(log_count("vm.max_map_count"), 1);
}

TEST(shortage, of_descriptors_names_their_limit)
{
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct rlimit limit;
	int ret, lines = 0;

	log_capture();
	info = entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }));
	fabric = fabric_open(info);
	must(getrlimit(RLIMIT_NOFILE, &limit));
	for (rlim_t most = count_descriptors();; most++) {
		in_case("a limit of %d", (int)most);
		must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, limit.rlim_max }));
		ret = fi_domain(fabric, info, &domain, NULL);
		must(setrlimit(RLIMIT_NOFILE, &limit));
		if (!ret)
			break;
		require(log_count("ulimit -n") > lines);
		lines = log_count("ulimit -n");
	}
	own(&domain->fid);
	require(lines > 0);
	require_eq(log_count("ulimit -l"), 0);
}
