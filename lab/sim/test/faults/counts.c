/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands count and log. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "world.h"

enum {
	CONTEXTS,
	PDS,
	MRS,
	MWS,
	CQS,
	SRQS,
	QPS,
	AHS,
	IDS,
	CHANNELS,
	KINDS
};

static const char *const kinds[KINDS] = { "contexts", "pds", "mrs", "mws", "cqs",
					  "srqs",     "qps", "ahs", "ids", "channels" };

static void *create(int kind, struct end *end, struct rdma_event_channel *channel)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_qp_init_attr qp = end_qp_request(end);
	struct rdma_cm_id *id;

	switch (kind) {
	case CONTEXTS:
		return device_open(MLX5);
	case PDS:
		return ibv_alloc_pd(end->context);
	case MRS:
		return end_register(end, 1, 0);
	case MWS:
		return ibv_alloc_mw(end->pd, IBV_MW_TYPE_1);
	case CQS:
		return ibv_create_cq(end->context, 1, NULL, NULL, 0);
	case SRQS:
		return ibv_create_srq(end->pd, &srq);
	case QPS:
		return ibv_create_qp(end->pd, &qp);
	case AHS:
		return end_create_ah(end, IPV4_GID, gid_at(end->context, IPV4_GID));
	case IDS:
		return rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) ? NULL : id;
	default:
		return ibv_create_comp_channel(end->context);
	}
}

static int destroy(int kind, void *object)
{
	switch (kind) {
	case CONTEXTS:
		return ibv_close_device(object);
	case PDS:
		return ibv_dealloc_pd(object);
	case MRS:
		return ibv_dereg_mr(object);
	case MWS:
		return ibv_dealloc_mw(object);
	case CQS:
		return ibv_destroy_cq(object);
	case SRQS:
		return ibv_destroy_srq(object);
	case QPS:
		return ibv_destroy_qp(object);
	case AHS:
		return ibv_destroy_ah(object);
	case IDS:
		return rdma_destroy_id(object);
	default:
		return ibv_destroy_comp_channel(object);
	}
}

FAULT_TEST(counts, each_kind_of_object_is_counted_while_it_lives)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct end end;

	require(channel);
	end_open(&end, (struct shape){ 0 });
	for (int kind = 0; kind < KINDS; kind++) {
		long before = count(kinds[kind]), all = count("objects");
		void *object = create(kind, &end, channel);

		in_case("(%s)", kinds[kind]);
		require(object);
		require_eq(count(kinds[kind]), before + 1);
		require_eq(count("objects"), all + 1);
		must(destroy(kind, object));
		require_eq(count(kinds[kind]), before);
		require_eq(count("objects"), all);
	}
}

static void hold_objects(struct peer *parent)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .channel = true, .shared = true });
	cm_listen(MLX5);
	peer_tell(parent, "", 1);
	pause();
}

FAULT_TEST(counts, a_killed_process_leaves_nothing)
{
	struct peer peer = peer_fork(hold_objects);
	char ready;

	peer_hear(&peer, &ready, 1);
	require(count("qps") >= 2);
	peer_kill(&peer);
	require_eq(count("objects"), 0);
}

FAULT_TEST(counts, a_list_of_requests_is_one_doorbell)
{
	long posts = count("posts"), doorbells = count("doorbells"), bytes = count("bytes");
	struct work write, read;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	prepare(&write, &a, IBV_WR_RDMA_WRITE, 100);
	prepare(&read, &a, IBV_WR_RDMA_READ, 20);
	write.wr.next = &read.wr;
	must(post(&a, &write));
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 3));
	for (int i = 0; i < 3; i++)
		expect_success(&a);
	require_eq(count("posts") - posts, 3);
	require_eq(count("doorbells") - doorbells, 2);
	require_eq(count("bytes") - bytes, 123);
}

FAULT_TEST(counts, registrations_and_windows_stay_counted_when_they_have_gone)
{
	long registrations = count("registrations"), windows = count("window-allocations");
	struct end end;

	end_open(&end, (struct shape){ 0 });
	must(destroy(MRS, create(MRS, &end, NULL)));
	must(destroy(MWS, create(MWS, &end, NULL)));
	require_eq(count("registrations") - registrations, 2);
	require_eq(count("window-allocations") - windows, 1);
}

static void read_log(char *text, size_t size)
{
	int file = memfd_create("log", 0), saved = dup(STDOUT_FILENO);
	ssize_t length;

	require(file >= 0 && saved >= 0 && dup2(file, STDOUT_FILENO) >= 0);
	must(control("log"));
	fflush(stdout);
	require(dup2(saved, STDOUT_FILENO) >= 0);
	length = pread(file, text, size - 1, 0);
	require(length >= 0);
	text[length] = '\0';
}

FAULT_TEST(counts, a_refused_qp_is_counted_and_logged_with_its_caller)
{
	static const char line[] = "sim0: create_qp refused: inline size 0x777, asked by ";
	long refused = count("refused-qps");
	struct ibv_qp_init_attr request;
	char log[8192], *found;
	struct end end;

	end_open(&end, (struct shape){ 0 });
	require_eq(count("refused-qps"), refused);
	require_eq(control("count log %s", line), 0);
	request = end_qp_request(&end);
	request.cap.max_inline_data = 0x777;
	require(!ibv_create_qp(end.pd, &request));
	require_eq(count("refused-qps"), refused + 1);
	require_eq(control("count log %s", line), 1);

	read_log(log, sizeof(log));
	found = strstr(log, line);
	require(found);
	/* The first library on the stack is named, if there is one. */
	must(strncmp(found + strlen(line), "libcriterion.so", strlen("libcriterion.so")));
}
