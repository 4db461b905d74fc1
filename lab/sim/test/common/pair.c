/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

static struct rdma_conn_param parameters_for(const struct end *end)
{
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);

	parameters.responder_resources = READS_IN_FLIGHT;
	parameters.initiator_depth = READS_IN_FLIGHT;
	parameters.qp_num = end->qp->qp_num;
	return parameters;
}

/* The ids stay until the test's process ends. */
static void connect_through_cm(struct end *a, struct end *b)
{
	struct rdma_cm_id *listener = cm_listen(b->shape.device), *accepted;
	struct rdma_cm_id *id = cm_resolve(a->shape.device, listener->route.addr.src_sin);
	struct rdma_conn_param request = parameters_for(a), answer = parameters_for(b);

	must(rdma_connect(id, &request));
	accepted = expect_notice(listener, CONNECT_REQUEST).id;
	must(rdma_accept(accepted, &answer));
	expect_notice(id, ESTABLISHED);
	expect_notice(accepted, ESTABLISHED);
	a->remote = end_address(b);
	b->remote = end_address(a);
}

void pair_connect(struct end *a, struct end *b)
{
	if (is_iwarp(a->context)) {
		connect_through_cm(a, b);
		return;
	}
	end_connect(a, end_address(b));
	end_connect(b, end_address(a));
}

void pair_open(struct end *a, struct end *b, struct shape shape)
{
	end_open(a, shape);
	end_open(b, shape);
	pair_connect(a, b);
}
