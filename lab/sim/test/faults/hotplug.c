/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands fatal, remove and add. */
#include "world.h"

static int count_devices(void)
{
	int count;

	ibv_free_device_list(ibv_get_device_list(&count));
	return count;
}

static void revive_afterwards(void)
{
	afterwards("add sim3");
	afterwards("remove sim3");
}

static void require_dead(struct end *a, struct end *b)
{
	struct ibv_wc wc;

	require(!ibv_alloc_pd(a->context) && errno == EIO);
	require_eq(post_receive(b, 0), EIO);
	require_eq(end_step(a, IBV_QPS_ERR), EIO);
	require(ibv_poll_cq(a->cq, 1, &wc) <= 0);
}

FAULT_TEST(hotplug, a_failed_device_stays_listed_completes_nothing_and_can_only_be_closed)
{
	struct rdma_cm_id *listener = cm_listen(IRDMA);
	struct end a, b;

	revive_afterwards();
	pair_open(&a, &b, (struct shape){ .device = IRDMA });
	must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	must(control("fatal sim3"));
	expect_event(a.context, IBV_EVENT_DEVICE_FATAL);
	expect_event(b.context, IBV_EVENT_DEVICE_FATAL);
	expect_no_event(a.context);
	expect_no_notice(listener);
	require_eq(count_devices(), IRDMA + 1);
	require(!ibv_open_device(a.context->device) && errno == EIO);
	require_dead(&a, &b);

	cm_destroy(listener);
	end_close(&a);
	end_close(&b);
	require_eq(count("qps") + count("cqs") + count("mrs") + count("ids"), 0);

	pair_open(&a, &b, (struct shape){ .device = HNS });
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 1));
	expect_success(&a);
}

FAULT_TEST(hotplug, a_removed_device_lets_go_of_its_objects_only_with_their_context)
{
	struct rdma_cm_id *listener = cm_listen(IRDMA);
	struct ibv_async_event event;
	struct end a, b;

	revive_afterwards();
	pair_open(&a, &b, (struct shape){ .device = IRDMA, .channel = true });
	must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	must(control("remove sim3"));
	expect_event(a.context, IBV_EVENT_DEVICE_FATAL);
	require(is_readable(a.context->async_fd, 0));
	require(ibv_get_async_event(a.context, &event) && errno == EIO);
	expect_notice(listener, DEVICE_REMOVAL);
	require_eq(count_devices(), IRDMA);
	require_dead(&a, &b);

	require_eq(ibv_destroy_qp(a.qp), EIO);
	require_eq(ibv_destroy_cq(a.cq), EIO);
	require_eq(ibv_dereg_mr(a.mr), EIO);
	require_eq(ibv_dealloc_pd(a.pd), EIO);
	cm_destroy(listener);
	must(ibv_close_device(a.context));
	must(ibv_close_device(b.context));
	require_eq(count("objects"), 0);
}

FAULT_TEST(hotplug, a_variable_allows_destroying_after_removal)
{
	struct end a, b;

	revive_afterwards();
	must(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	pair_open(&a, &b, (struct shape){ .device = IRDMA });
	must(control("remove sim3"));
	end_close(&a);
	end_close(&b);
	require_eq(count("qps") + count("cqs") + count("mrs") + count("pds"), 0);
}

FAULT_TEST(hotplug, a_device_comes_back_as_a_new_one_and_old_contexts_stay_dead)
{
	struct rdma_cm_id *listener = cm_listen(IRDMA);
	struct connection fresh;
	struct end a, b;

	revive_afterwards();
	pair_open(&a, &b, (struct shape){ .device = IRDMA });
	must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	must(control("remove sim3"));
	must(control("add sim3"));
	require_dead(&a, &b);
	require(!ibv_open_device(a.context->device));

	cm_connect(&fresh, IRDMA);
	require(fresh.listener->verbs != listener->verbs);
	require(ibv_get_device_index(fresh.listener->verbs->device) !=
		ibv_get_device_index(a.context->device));
	must(post_receive(&fresh.server, 0));
	must(post_simple(&fresh.client, IBV_WR_SEND, MESSAGE_SIZE));
	expect_success(&fresh.server);
}
