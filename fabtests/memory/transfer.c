/* SPDX-License-Identifier: BSD-2-Clause */
#include "transfer.h"

struct rig open_rig(size_t len)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA);

	return (struct rig){ pair.a, pair.b, new_region(pair.b, .len = len), 0 };
}

struct rig open_cached_rig(size_t len)
{
	struct rig rig = open_rig(len);

	/* The lab's kernel allows it, so there a missing cache is keel's fault. */
	if (domain_totals(rig.a).cache == FI_KEEL_CACHE_UNAVAILABLE && !getenv("GUEST")) {
		release_all();
		skip_test("this system allows no registration cache");
	}
	require_eq(domain_totals(rig.a).cache, FI_KEEL_CACHE_ON);
	return rig;
}

static void pass_message(struct node *from, struct buffer out, struct node *to, struct buffer in)
{
	start_recv(to, .buf = in, .tag = 1);
	start_send(from, .buf = out, .tag = 1);
	await_received(to, in, out);
	await_sent(from, out);
}

void transfer(struct rig *rig, enum role role, struct buffer buf)
{
	struct buffer far = slice(rig->far, 0, buf.len);
	unsigned int seed = ++rig->seed;

	switch (role) {
	case SENT:
		pass_message(rig->a, fill(buf, seed), rig->b, far);
		break;
	case RECEIVED:
		pass_message(rig->b, fill(far, seed), rig->a, buf);
		break;
	case WRITTEN_FROM:
		start_write(rig->a, .buf = fill(buf, seed), .remote = far,
			    .flags = FI_COMPLETION | FI_DELIVERY_COMPLETE);
		await_sent(rig->a, buf);
		require(holds(far, seed));
		break;
	default:
		start_read(rig->a, .buf = buf, .remote = fill(far, seed));
		await_sent(rig->a, buf);
		require(holds(buf, seed));
	}
}

void transfer_in_each_role(struct rig *rig, struct buffer buf)
{
	for (enum role role = 0; role < ROLES; role++)
		transfer(rig, role, buf);
}

uint64_t cost_of(struct rig *rig, enum role role, struct buffer buf)
{
	uint64_t before = domain_totals(rig->a).registrations;

	transfer(rig, role, buf);
	return domain_totals(rig->a).registrations - before;
}

bool is_cacheable(enum role role)
{
	return role == WRITTEN_FROM || !is_iwarp();
}

struct buffer map_area(void *addr, size_t len, int flags)
{
	void *data =
		mmap(addr, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	require(data != MAP_FAILED);
	return (struct buffer){ .data = data, .len = len };
}

/* The kernel fills a gap from one end, so the area lies in the middle of a large one. */
struct buffer map_distant_area(size_t len)
{
	const size_t margin = 1024 * MIB;
	char *gap = mmap(NULL, len + 2 * margin, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(gap != MAP_FAILED);
	must(munmap(gap, margin));
	must(munmap(gap + margin + len, margin));
	return map_area(gap + margin, len, MAP_FIXED);
}
