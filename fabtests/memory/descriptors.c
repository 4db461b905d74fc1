/* SPDX-License-Identifier: BSD-2-Clause */
/* Transfers that are given a descriptor, which may be right or anything else. */
#include "old_kernel.h"
#include "spy.h"
#include "transfer.h"

#define LOCAL_RIGHTS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)
/* Above what is copied where there is no cache. */
#define LEN (4 * AREA_LEN)

/* With no cache, each transfer that does not use a descriptor shows as a registration. */
static struct rig open_uncached_rig(enum fi_ep_type type, size_t len)
{
	struct pair pair;

	must(setenv("FI_KEEL_CACHE_SIZE", "0", 1));
	pair = open_warm_pair(.type = type, .caps = FI_RMA);
	return (struct rig){ pair.a, pair.b, new_region(pair.b, .len = len), 0 };
}

/* A send needs a window, and iWARP has none. */
static bool can_use_descriptor(enum role role)
{
	return role != SENT || !is_iwarp();
}

static void require_descriptor_is_used(struct rig *rig, enum role role, struct buffer buf)
{
	const struct fi_keel_domain_totals before = domain_totals(rig->a);

	in_case("role %d", role);
	require_eq(cost_of(rig, role, buf), 0);
	require_eq(domain_totals(rig->a).bytes_copied, before.bytes_copied);
	require_eq(domain_totals(rig->a).bytes_zero_copy - before.bytes_zero_copy, buf.len);
}

TEST_RDM_AND_FRAMED(descriptors, a_transfer_copies_nothing_and_makes_no_ioctl)
{
	struct rig rig = open_uncached_rig(type, AREA_LEN);
	struct buffer buf = described(rig.a, map_area(NULL, AREA_LEN, 0), LOCAL_RIGHTS);

	rig.far = described(rig.b, map_area(NULL, AREA_LEN, 0), LOCAL_RIGHTS | BOTH_RIGHTS);
	/* The first send of each side allocates a window. */
	transfer_in_each_role(&rig, buf);
	for (enum role role = 0; role < ROLES; role++) {
		size_t ioctls = count_ioctls();

		if (is_iwarp() && role <= RECEIVED)
			continue;
		require_descriptor_is_used(&rig, role, buf);
		require_eq(count_ioctls(), ioctls);
	}
	require_eq(regions_over(buf.data, IBV_ACCESS_REMOTE_READ), 0);
}

TEST_RDM_AND_FRAMED(descriptors, each_call_passes_them_on)
{
	struct rig rig = open_uncached_rig(type, LEN);
	struct buffer out = described(rig.a, map_area(NULL, LEN, 0), LOCAL_RIGHTS);
	struct buffer in = described(rig.b, map_area(NULL, LEN, 0), LOCAL_RIGHTS | BOTH_RIGHTS);
	uint64_t sends = 0;

	for (enum call call = CALL_MSG; call <= CALL_DATA; call++) {
		enum call other = call == CALL_DATA ? CALL_PLAIN : call;

		in_case("call %d", call);
		for (uint64_t tag = 0; tag <= 1; tag++, sends++) {
			start_recv(rig.b, other, in, .tag = tag);
			out = fill(out, ++rig.seed);
			start_send(rig.a, call, out, .tag = tag);
			await_received(rig.b, in, out);
			await_sent(rig.a, out);
		}
		start_read(rig.a, other, out, .remote = fill(in, ++rig.seed));
		await_sent(rig.a, out);
		require(holds(out, rig.seed));
		start_write(rig.a, other, out, .remote = in);
		await_sent(rig.a, out);
	}
	require_eq(domain_totals(rig.a).registrations, can_use_descriptor(SENT) ? 0 : sends);
	require_eq(domain_totals(rig.b).registrations, 0);
}

TEST(descriptors, each_element_of_a_vector_has_its_own)
{
	struct rig rig = open_uncached_rig(FI_EP_RDM, 3 * LEN);
	struct buffer area = fill(map_area(NULL, 3 * LEN, 0), 1);
	struct iovec iov[3];
	void *desc[3] = { NULL };

	for (size_t i = 0; i < ARRAY_SIZE(iov); i++) {
		iov[i] = (struct iovec){ slot(area, i, LEN).data, LEN };
		if (i != 1)
			desc[i] = described(rig.a, slot(area, i, LEN), FI_WRITE | FI_READ).desc;
	}
	fill(rig.far, 2);
	must(fi_readv(rig.a->ep, iov, desc, 3, rig.a->peer, rig.far.addr, rig.far.key, area.data));
	await_sent(rig.a, area);
	require(holds(area, 2));
	require_eq(domain_totals(rig.a).registrations, 1);
}

TEST(descriptors, a_region_that_is_older_than_any_endpoint_can_be_sent_from)
{
	struct fi_info *info = entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }));
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	struct node bare = { 0 };

	if (!can_use_descriptor(SENT))
		return;
	must(fi_domain(fabric_open(info), info, &bare.domain, NULL));
	own(&bare.domain->fid);
	described(&bare, buf, FI_SEND);
	require_eq(regions_over(buf.data, IBV_ACCESS_MW_BIND), 1);
}

static void require_descriptor_is_ignored(struct rig *rig, struct buffer buf, void *desc)
{
	buf.desc = desc;
	for (enum role role = 0; role < ROLES; role++)
		require(cost_of(rig, role, buf) > 0);
}

TEST_RDM_AND_FRAMED(descriptors, a_wrong_one_is_ignored)
{
	struct rig rig = open_uncached_rig(type, LEN);
	struct buffer area = map_area(NULL, 2 * LEN, 0), buf = slice(area, 1, LEN);
	struct buffer closed = described(rig.a, buf, LOCAL_RIGHTS);
	void *const wrong[] = {
		(void *)1,
		area.data,
		described(rig.b, buf, LOCAL_RIGHTS).desc,
		described(rig.a, slice(buf, 0, LEN - 1), LOCAL_RIGHTS).desc,
		described(rig.a, slice(area, 2, LEN), LOCAL_RIGHTS).desc,
		closed.desc,
	};

	release(&closed.mr->fid);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		in_case("descriptor %zu", i);
		require_descriptor_is_ignored(&rig, buf, wrong[i]);
	}
	in_case("without the rights");
	buf = described(rig.a, buf, FI_WRITE);
	for (enum role role = 0; role < ROLES; role++)
		require_eq(cost_of(&rig, role, buf), role != WRITTEN_FROM);
}

TEST(descriptors, a_read_only_region_is_written_from_and_sent)
{
	struct rig rig = open_uncached_rig(FI_EP_RDM, LEN);
	struct buffer buf = fill(map_area(NULL, LEN, 0), 1);

	must(mprotect(buf.data, buf.len, PROT_READ));
	buf = described(rig.a, buf, FI_SEND | FI_WRITE);
	start_write(rig.a, .buf = buf, .remote = rig.far,
		    .flags = FI_COMPLETION | FI_DELIVERY_COMPLETE);
	await_sent(rig.a, buf);
	require(holds(rig.far, 1));
	require_eq(domain_totals(rig.a).registrations, 0);
	start_recv(rig.b, .buf = fill(rig.far, 0), .tag = 1);
	start_send(rig.a, .buf = buf, .tag = 1);
	await_received(rig.b, rig.far, buf);
	await_sent(rig.a, buf);
}

/* Without FI_MR_LOCAL, a program owes its transfers no open region. */
static void close_under_transfers(uint64_t remote_rights)
{
	struct rig rig = open_uncached_rig(FI_EP_RDM, LEN);
	uint64_t rights = LOCAL_RIGHTS | remote_rights;
	struct buffer buf = described(rig.a, fill(map_area(NULL, LEN, 0), 1), rights);

	in_case("a send that is not matched yet");
	start_send(rig.a, .buf = buf, .tag = 2);
	await_arrival(rig.a, rig.b);
	release(&buf.mr->fid);
	if (remote_rights)
		require_eq(regions_over(buf.data, IBV_ACCESS_REMOTE_WRITE), 0);
	start_recv(rig.b, .buf = rig.far, .tag = 2);
	await_received(rig.b, rig.far, buf);
	await_sent(rig.a, buf);

	in_case("a posted receive");
	buf = described(rig.a, buf, rights);
	start_recv(rig.a, .buf = buf, .tag = 2);
	release(&buf.mr->fid);
	rig.far = fill(rig.far, 2);
	start_send(rig.b, .buf = rig.far, .tag = 2);
	await_received(rig.a, buf, rig.far);
	await_sent(rig.b, rig.far);

	in_case("a read");
	buf = described(rig.a, buf, rights);
	start_read(rig.a, .buf = buf, .remote = fill(rig.far, 3));
	release(&buf.mr->fid);
	await_sent(rig.a, buf);
	require(holds(buf, 3));
	require_eq(regions_over(buf.data, 0), 0);
}

TEST(descriptors, transfers_outlive_their_region)
{
	close_under_transfers(0);
}

TEST(descriptors, transfers_outlive_a_region_that_peers_could_reach)
{
	close_under_transfers(BOTH_RIGHTS);
}
