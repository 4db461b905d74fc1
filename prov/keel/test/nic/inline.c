/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nic/inline.h"
#include "util/compiler.h"

/* A device that has nothing but an inline limit. */
static struct {
	uint32_t limit;
	bool lowers; /* silently, rather than refusing */
	bool broken;
	int refused, alive;
	struct keel_nic_caps caps;
} device;

static struct ibv_qp *create(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (device.broken || (attr->cap.max_inline_data > device.limit && !device.lowers)) {
		device.refused++;
		errno = ENOMEM;
		return NULL;
	}
	attr->cap.max_inline_data = keel_min(attr->cap.max_inline_data, device.limit);
	device.alive++;
	return calloc(1, sizeof(struct ibv_qp));
}

static int destroy(struct ibv_qp *qp)
{
	device.alive--;
	free(qp);
	return 0;
}

static void plug_in(uint32_t vendor, bool iwarp, int max_sge, uint32_t limit)
{
	keel_inline_forget();
	memset(&device, 0, sizeof(device));
	device.limit = limit;
	device.caps.attr.vendor_id = vendor;
	device.caps.attr.max_sge = max_sge;
	device.caps.iwarp = iwarp;
	keel_nic_caps_derive(&device.caps);
}

/* Returns the grant, or -1. */
static long negotiate(uint32_t wanted)
{
	const struct keel_qp_factory factory = { .create = create, .destroy = destroy };
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap.max_inline_data = wanted };
	struct ibv_qp *qp = keel_inline_create_qp(&factory, &device.caps, &attr);

	if (!qp)
		return -1;
	destroy(qp);
	cr_assert_eq(device.alive, 0);
	return attr.cap.max_inline_data;
}

Test(inline_size, no_creation_is_refused_on_a_known_device)
{
	static const struct {
		uint32_t vendor;
		bool iwarp;
		int max_sge;
		uint32_t limit, granted;
	} known[] = {
		{ 0x02c9, false, 30, 316, 256 }, { 0x1077, false, 4, 256, 256 },
		{ 0x1077, true, 4, 128, 128 },	 { 0x1425, true, 4, 280, 280 },
		{ 0x8086, true, 3, 48, 48 },	 { 0x8086, false, 13, 101, 101 },
		{ 0x8086, false, 14, 216, 216 }, { 0x14e4, false, 6, 96, 96 },
		{ 0x626d74, true, 6, 80, 80 },	 { 0xffffff, false, 32, 512, 512 },
	};

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(known); i++) {
		plug_in(known[i].vendor, known[i].iwarp, known[i].max_sge, known[i].limit);
		cr_expect_eq(negotiate(4096), known[i].granted, "row %zu", i);
		cr_expect_eq(device.refused, 0, "row %zu", i);
	}
}

static void require_settles(uint32_t vendor, uint32_t limit, uint32_t wanted, int most_refusals)
{
	long first;

	plug_in(vendor, false, 4, limit);
	first = negotiate(wanted);
	cr_assert(first >= 0 && first <= limit, "limit %u", limit);
	cr_assert_leq(limit, keel_max(first + 15, first * 3 / 2), "limit %u", limit);
	cr_assert_eq(negotiate(wanted), first, "limit %u", limit);
	cr_assert_leq(device.refused, most_refusals, "limit %u", limit);
}

Test(inline_size, an_unknown_device_refuses_once_at_most_whatever_its_limit)
{
	for (uint32_t limit = 0; limit <= 1100; limit++)
		require_settles(0x1234, limit, 4096, 1);
}

Test(inline_size, a_wrong_table_costs_two_refusals_at_most)
{
	for (uint32_t limit = 0; limit < 256; limit++)
		require_settles(0x1077, limit, 256, 2);
}

Test(inline_size, a_grant_that_was_silently_lowered_is_honoured)
{
	plug_in(0x19e5, false, 64, 32);
	device.lowers = true;
	cr_expect_eq(negotiate(256), 32);
	plug_in(0x1234, false, 4, 40);
	device.lowers = true;
	cr_expect_eq(negotiate(256), 40);
	cr_expect_eq(negotiate(256), 40);
}

Test(inline_size, a_failure_for_another_reason_does_not_lower_the_limit)
{
	plug_in(0x1077, false, 4, 256);
	device.broken = true;
	cr_expect_eq(negotiate(256), -1);
	device.broken = false;
	cr_expect_eq(negotiate(256), 256);
}

Test(inline_size, a_small_request_does_not_cap_a_later_one)
{
	plug_in(0x1234, false, 4, 256);
	cr_expect_eq(negotiate(20), 20);
	cr_expect_eq(negotiate(256), 256);
}

static struct ibv_qp *fork_and_create(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	const struct keel_qp_factory factory = { .create = create, .destroy = destroy };
	pid_t child = fork();
	int status;

	if (!child) {
		alarm(10);
		_exit(!keel_inline_create_qp(&factory, &device.caps, attr));
	}
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_assert_eq(status, 0);
	return create(pd, attr);
}

Test(inline_size, a_child_that_is_forked_while_a_qp_is_created_can_create_its_own)
{
	const struct keel_qp_factory factory = { .create = fork_and_create, .destroy = destroy };
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC };

	plug_in(0x1077, false, 4, 256);
	destroy(keel_inline_create_qp(&factory, &device.caps, &attr));
}
