/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing memory windows. protection.c checks what a peer can do through one. */
#include <sys/mman.h>

#include "../common/access.h"
#include "../common/fixture.h"

#define BASE_LEN (8 * WORD)

static int try_window(struct node *node, struct fi_keel_window_attr attr)
{
	struct fid_mr *window = NULL;
	int ret = fi_keel_window_open(node->domain, &attr, &window);

	require(!ret == !!window);
	return ret ? ret : fi_close(&window->fid);
}

static struct fi_keel_window_attr all_of(struct buffer buf)
{
	return (struct fi_keel_window_attr){
		.base = buf.mr, .buf = buf.data, .len = buf.len, .access = FI_REMOTE_READ
	};
}

static void require_all_allowed(struct pair pair, struct buffer target)
{
	for_each_access(access, pair.a)
		require_allowed(pair, access, target);
}

TEST_MSG_AND_RDM(windows, each_mismatch_of_domains_is_refused_and_connections_live)
{
	struct pair pair = open_warm_pair(.type = type, .caps = one_sided_caps(type));
	struct buffer base = region_over(pair.b, new_buffer(pair.b, .len = BASE_LEN), BOTH_RIGHTS);
	struct buffer window = window_over(pair.b, base, BOTH_RIGHTS);
	struct fi_keel_window_attr attr = all_of(base);

	require_eq(try_window(pair.a, attr), -FI_EDOMAIN);
	require_eq(try_window(pair.a, all_of(window)), -FI_EDOMAIN);
	attr.ep = pair.a->ep;
	require_eq(try_window(pair.a, attr), -FI_EDOMAIN);
	require_eq(try_window(pair.b, attr), -FI_EDOMAIN);
	require_eq(fi_mr_bind(window.mr, &pair.a->ep->fid, 0), -FI_EDOMAIN);
	require_eq(fi_mr_bind(base.mr, &pair.a->ep->fid, 0), -FI_EDOMAIN);

	attr.ep = pair.b->ep;
	must(try_window(pair.b, attr));
	must(fi_mr_bind(window.mr, &pair.b->ep->fid, 0));
	require_all_allowed(pair_warm(pair), window);
}

TEST(rdm_windows, a_window_stays_within_its_base_and_keeps_it_open)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM));
	struct buffer base = region_over(pair.b, new_buffer(pair.b, .len = BASE_LEN), BOTH_RIGHTS);
	struct buffer outer = window_over(pair.b, slice(base, WORD, 4 * WORD), FI_REMOTE_READ);
	struct buffer inner = window_over(pair.b, slot(outer, 1, WORD), FI_REMOTE_READ);
	struct buffer sibling = window_over(pair.b, base, BOTH_RIGHTS);
	struct fi_keel_window_attr attr = all_of(outer);

	attr.len++;
	require_eq(try_window(pair.b, attr), -FI_EINVAL);
	attr.len = SIZE_MAX;
	require_eq(try_window(pair.b, attr), -FI_EINVAL);
	attr = all_of(outer);
	attr.buf = outer.data - 1;
	require_eq(try_window(pair.b, attr), -FI_EINVAL);
	attr = all_of(outer);
	attr.access = BOTH_RIGHTS;
	require_eq(try_window(pair.b, attr), -FI_EACCES);
	attr.base = NULL;
	require_eq(try_window(pair.b, attr), -FI_EINVAL);
	must(try_window(pair.b, all_of(slice(outer, 0, 0))));

	require_eq(fi_close(&base.mr->fid), -FI_EBUSY);
	require_eq(fi_close(&outer.mr->fid), -FI_EBUSY);
	fill(base, 1);
	for_each_access(access, pair.a) {
		if (access->rights == FI_REMOTE_READ)
			require_allowed(pair, access, inner);
	}
	release(&inner.mr->fid);
	release(&outer.mr->fid);
	require_all_allowed(pair, sibling);
	require_eq(fi_close(&base.mr->fid), -FI_EBUSY);
	release(&sibling.mr->fid);
	require_all_allowed(pair, base);
}

/* Shared, because Linux before 6.2 would pin a private mapping in spite of its protection. */
/* Private, because Linux before 6.2 cannot pin a shared mapping that is read-only. */
static struct buffer map_read_only(void)
{
	struct buffer buf = { .len = BASE_LEN };

	buf.data = mmap(NULL, buf.len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(buf.data != MAP_FAILED);
	buf = fill(buf, 1);
	must(mprotect(buf.data, buf.len, PROT_READ));
	return buf;
}

static void require_readable(struct pair pair, struct buffer target)
{
	struct buffer local = new_buffer(pair.a, .len = target.len);

	start_read(pair.a, .buf = local, .remote = target);
	await_sent(pair.a, local);
	must(memcmp(local.data, target.data, target.len));
}

TEST_EACH_TYPE(windows, read_only_memory_is_read_through_a_region_and_its_windows)
{
	static const uint8_t constant[BASE_LEN] = "constant data of the program";
	const struct buffer memories[] = { { .data = (uint8_t *)constant, .len = BASE_LEN },
					   map_read_only() };
	struct pair pair = open_pair(.type = type, .caps = FI_RMA);
	struct buffer part;
	struct fid_mr *mr;

	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct buffer base = region_over(pair.b, memories[i], FI_REMOTE_READ);

		require_readable(pair, base);
		require_readable(pair, window_over(pair.b, base, FI_REMOTE_READ));
		part = window_over(pair.b, slot(base, 1, WORD), FI_REMOTE_READ);
		require_readable(pair, part);
	}
	require_eq(fi_mr_reg(pair.b->domain, part.data, part.len, BOTH_RIGHTS, 0, 0, 0, &mr, NULL),
		   -FI_EFAULT);
	part.data += WORD;
	part.addr += WORD;
	require_refused(pair, &accesses[1], part);
}

/* libfabric 2's struct fi_mr_attr, which older headers do not have. */
union mr_attr_2 {
	struct fi_mr_attr common;
	struct {
		char before[offsetof(struct fi_mr_attr, device) + sizeof(uint64_t)];
		void *hmem_data;
		size_t page_size;
		struct fid_mr *base_mr;
		size_t sub_mr_cnt;
	};
};

static int register_with_base(struct node *node, struct buffer buf, struct fid_mr **mr)
{
	const struct iovec iov = { buf.data, buf.len };
	union mr_attr_2 attr;

	memset(&attr, 0, sizeof(attr));
	attr.common.mr_iov = &iov;
	attr.common.iov_count = 1;
	attr.common.access = BOTH_RIGHTS;
	attr.base_mr = buf.mr;
	return fi_mr_regattr(node->domain, &attr.common, 0, mr);
}

static void check_base_mr(enum fi_ep_type type, uint32_t version)
{
	struct config config = { .type = type, .caps = one_sided_caps(type) };
	struct buffer base, view;
	struct fid_mr *mr;
	struct pair pair;

	in_case("type %d, API %d.%d", type, FI_MAJOR(version), FI_MINOR(version));
	must(fi_getinfo(version, NULL, NULL, 0, hints_for(&config), &config.info));
	own_info(config.info);
	pair = pair_open(&config);
	base = region_over(pair.b, new_buffer(pair.b, .len = BASE_LEN, .seed = 1), BOTH_RIGHTS);
	must(register_with_base(pair.b, slot(base, 1, WORD), &mr));
	view = viewed_through(slot(base, 1, WORD), mr);
	/* An older caller's struct ends sooner, so what lies behind it must mean nothing. */
	if (version < FI_VERSION(2, 0)) {
		release(&base.mr->fid);
	} else {
		require_eq(fi_close(&base.mr->fid), -FI_EBUSY);
		require_eq(register_with_base(node_open(&config), base, &mr), -FI_EDOMAIN);
	}
	require_all_allowed(pair, view);
	view.data += WORD;
	view.addr += WORD;
	require_refused(pair, &accesses[0], view);
}

TEST(windows, base_mr_opens_one_from_api_2_0_on)
{
	static const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_RDM };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		check_base_mr(types[i], FI_VERSION(1, 17));
		if (fi_version() >= FI_VERSION(2, 0))
			check_base_mr(types[i], FI_VERSION(2, 0));
	}
}
