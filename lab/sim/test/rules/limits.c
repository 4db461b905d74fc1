/* SPDX-License-Identifier: BSD-2-Clause */
/* The sizes of queues and of work requests. */
#include <unistd.h>

#include "departures.h"

#define MANY_SGES 64

TEST(limits, creation_beyond_the_devices_limits_is_refused)
{
	struct ibv_qp_init_attr request;
	struct ibv_device_attr device;
	struct end end;

	end_open(&end, (struct shape){ 0 });
	must(ibv_query_device(end.context, &device));
	require(!ibv_create_cq(end.context, device.max_cqe + 1, NULL, NULL, 0));

	request = end_qp_request(&end);
	request.cap.max_send_wr = device.max_qp_wr + 1;
	require(!ibv_create_qp(end.pd, &request) && errno == EINVAL);
	request = end_qp_request(&end);
	request.cap.max_recv_sge = device.max_sge + 1;
	require(!ibv_create_qp(end.pd, &request) && errno == EINVAL);
	request = end_qp_request(&end);
	request.cap.max_inline_data = 4096;
	require(!ibv_create_qp(end.pd, &request) && errno == EINVAL);
}

IB_TEST(limits, queues_hold_what_was_granted_and_no_more)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	for (uint32_t i = 0; i < a.cap.max_recv_wr; i++)
		must(post_receive(&a, i));
	require_eq(post_receive(&a, 0), ENOMEM);

	/* These stay queued, because b has no receive. */
	for (uint32_t i = 0; i < a.cap.max_send_wr; i++)
		must(post_simple(&a, IBV_WR_SEND, 0));
	require_eq(post_simple(&a, IBV_WR_SEND, 0), ENOMEM);
}

TEST(limits, an_unsignalled_send_holds_its_slot_until_a_later_one_is_polled)
{
	struct work work;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	prepare(&work, &a, IBV_WR_RDMA_WRITE, MESSAGE_SIZE);
	work.wr.send_flags = 0;
	for (uint32_t i = 1; i < a.cap.max_send_wr; i++)
		must(post(&a, &work));
	expect_no_completion(&a);
	must(post_receive(&b, 0));
	must(post_simple(&a, IBV_WR_SEND, 0));
	expect_success(&b);
	usleep(QUIET_MS * 1000);
	require_eq(post(&a, &work), outcome(POST_BEHIND_UNPOLLED_SENDS));

	expect_success(&a);
	for (uint32_t i = 1; i < a.cap.max_send_wr; i++)
		must(post(&a, &work));
}

/* Drivers disagree on the errno, so only the refusal is checked, and where the list stops. */
static void expect_second_refused(struct end *end, struct work *first, struct work *second)
{
	struct ibv_send_wr *bad = NULL;

	first->wr.next = &second->wr;
	require(ibv_post_send(end->qp, &first->wr, &bad));
	require(bad == &second->wr);
	expect_success(end);
	expect_no_completion(end);
}

IB_TEST(limits, a_request_takes_the_granted_sges_and_no_more)
{
	struct ibv_sge sges[MANY_SGES];
	struct ibv_recv_wr receive = { .sg_list = sges }, *bad = NULL;
	struct work fits, too_many;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	require(a.cap.max_send_sge < MANY_SGES && a.cap.max_recv_sge < MANY_SGES);
	for (int i = 0; i < MANY_SGES; i++) {
		a.buffer[2 * i] = 'a';
		sges[i] = (struct ibv_sge){ (uintptr_t)&a.buffer[2 * i], 1, a.mr->lkey };
	}
	prepare(&fits, &a, IBV_WR_RDMA_WRITE, 0);
	fits.wr.sg_list = sges;
	fits.wr.num_sge = a.cap.max_send_sge;
	too_many = fits;
	too_many.wr.num_sge++;
	expect_second_refused(&a, &fits, &too_many);
	require_eq(strspn((char *)b.buffer, "a"), a.cap.max_send_sge);

	receive.num_sge = a.cap.max_recv_sge + 1;
	require_eq(ibv_post_recv(a.qp, &receive, &bad), EINVAL);
	require(bad == &receive);
}

TEST(limits, inline_data_needs_no_key_and_stops_at_the_grant)
{
	struct work fits, too_long;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .inline_size = 80 });
	require(a.cap.max_inline_data >= 80);
	memset(a.buffer, 'a', BUFFER_SIZE);
	prepare(&fits, &a, IBV_WR_RDMA_WRITE, a.cap.max_inline_data);
	fits.wr.send_flags |= IBV_SEND_INLINE;
	fits.sge.lkey = 0;
	prepare(&too_long, &a, IBV_WR_RDMA_WRITE, a.cap.max_inline_data + 1);
	too_long.wr.send_flags |= IBV_SEND_INLINE;
	/* libsiw forgets a refusal when it rings the doorbell for the start of a list. */
	if (on_iwarp()) {
		must(post(&a, &fits));
		expect_success(&a);
		require(post(&a, &too_long));
	} else {
		expect_second_refused(&a, &fits, &too_long);
	}
	/* Only a read shows, on every device, that the write has landed. */
	must(post_simple(&a, IBV_WR_RDMA_READ, 1));
	expect_success(&a);
	require_eq(strspn((char *)b.buffer, "a"), a.cap.max_inline_data);
}

TEST(limits, one_completion_too_many_overruns_the_cq)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .cq_size = 3 });
	require(a.cq->cqe >= 3 && a.cq->cqe < (int)a.cap.max_send_wr);
	for (int i = 0; i < a.cq->cqe; i++)
		must(post_simple(&a, IBV_WR_RDMA_WRITE, MESSAGE_SIZE));
	expect_no_event(a.context);
	must(post_simple(&a, IBV_WR_RDMA_WRITE, MESSAGE_SIZE));
	require(expect_event(a.context, IBV_EVENT_CQ_ERR).element.cq == a.cq);
}
