/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding a UD QP by its service id, over AF_IB, where the id holds the port space. */
#include <infiniband/ib.h>

#include "packet.h"

static struct sockaddr_ib service(uint64_t id)
{
	struct sockaddr_ib address = { .sib_family = AF_IB,
				       .sib_pkey = 0xffff,
				       .sib_sid = htobe64(id),
				       .sib_sid_mask = ~0ULL };
	union ibv_gid gid = gid_at(device_open(MLX4_IB), 0);

	memcpy(&address.sib_addr, &gid, sizeof(gid));
	return address;
}

static struct rdma_cm_id *ask(uint64_t service_id)
{
	struct sockaddr_ib source = service(RDMA_IB_IP_PS_UDP), dest = service(service_id);
	struct rdma_cm_id *id = cm_create_in(RDMA_PS_UDP);

	must(rdma_resolve_addr(id, (struct sockaddr *)&source, (struct sockaddr *)&dest,
			       PATIENCE_MS));
	expect_notice(id, ADDR_RESOLVED);
	must(rdma_resolve_route(id, PATIENCE_MS));
	expect_notice(id, ROUTE_RESOLVED);
	must(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 7 }));
	return id;
}

TEST(services, only_an_id_of_the_udp_space_is_bound_and_found_there)
{
	struct sockaddr_ib wrong = service(RDMA_IB_IP_PS_TCP | SAMPLE_PORT);
	struct sockaddr_ib right = service(RDMA_IB_IP_PS_UDP | SAMPLE_PORT);
	struct rdma_cm_id *listener = cm_create_in(RDMA_PS_UDP), *id;
	struct notice question;

	require(rdma_bind_addr(listener, (struct sockaddr *)&wrong) && errno == EPROTONOSUPPORT);
	must(rdma_bind_addr(listener, (struct sockaddr *)&right));
	must(rdma_listen(listener, 1));
	require(expect_notice(ask(RDMA_IB_IP_PS_TCP | SAMPLE_PORT), UNREACHABLE).status > 0);

	id = ask(RDMA_IB_IP_PS_UDP | SAMPLE_PORT);
	question = expect_notice(listener, CONNECT_REQUEST);
	require_eq(question.size, 216);
	must(rdma_accept(question.id, &(struct rdma_conn_param){ .qp_num = 9 }));
	require_eq(expect_notice(id, ESTABLISHED).ud.qp_num, 9);
}
