/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The UD addresses and datagrams of version 2, byte for byte, as keel sends and accepts them.
 * A recording is never changed.
 */
#include "../common/fixture.h"
#include "recording.h"

#define QKEY 0x01020304
#define KEELS_UD_ADDRESS "00ee6b 44 02 10  {qp:4} {qkey:4} {mtu:2} 0000 {keel_port:2} {sums:1} 00"
#define MOCKS_UD_ADDRESS "00ee6b 44 02 10  {mock_qp:4} 04030201 0004 0000 {mock_port:2} {sums:1} 00"

static struct ibv_qp *open_ud_qp(struct mock *mock)
{
	struct ibv_cq *cq = ibv_create_cq(mock->pd->context, 2, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD
	};
	struct ibv_qp_attr attr = { IBV_QPS_INIT, .qkey = QKEY,
				    .port_num = mock->listen_id->port_num };
	struct ibv_qp *qp = cq ? ibv_create_qp(mock->pd, &init) : NULL;

	require(qp);
	must(ibv_modify_qp(qp, &attr,
			   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	must(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	return qp;
}

static void close_ud_qp(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	must(ibv_destroy_qp(qp));
	must(ibv_destroy_cq(cq));
}

static struct ibv_wc await_work(struct mock *mock, struct ibv_qp *qp)
{
	struct ibv_wc wc;

	poll_until(mock, ibv_poll_cq(qp->send_cq, 1, &wc) == 1);
	must(wc.status);
	return wc;
}

/* Into the mock's region, behind the GRH. */
static void expect_datagram(struct mock *mock, struct ibv_qp *qp)
{
	struct ibv_sge sge = { (uintptr_t)mock->memory->region, MOCK_BUFFER, mock->mr->lkey };
	struct ibv_recv_wr *refused, wr = { .sg_list = &sge, .num_sge = 1 };

	must(ibv_post_recv(qp, &wr, &refused));
}

/* To the QP and the Q_Key in keel's UD address. */
static void reply(struct mock *mock, struct ibv_qp *qp, struct ibv_wc *wc, const char *recording)
{
	struct ibv_sge sge = { (uintptr_t)mock->memory->out,
			       play(recording, mock->memory->out, MOCK_BUFFER), mock->mr->lkey };
	struct ibv_ah *ah = ibv_create_ah_from_wc(mock->pd, wc, (void *)mock->memory->region,
						  mock->listen_id->port_num);
	struct ibv_send_wr *refused, wr = { .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_SIGNALED,
					    .wr.ud = { ah, value_of("qp"), value_of("qkey") } };

	require(ah);
	must(ibv_post_send(qp, &wr, &refused));
	await_work(mock, qp);
	must(ibv_destroy_ah(ah));
}

static uint64_t swapped(const char *port)
{
	return __builtin_bswap16(value_of(port));
}

static void converse(bool checksums, const char *from_keel, const char *to_keel)
{
	struct node *node = node_open(&(struct config){ FI_EP_DGRAM, .checksums = checksums });
	struct name keel = name_of(&node->ep->fid);
	struct mock *mock = mock_open(keel, RDMA_PS_UDP);
	struct buffer buf = new_buffer(node, .len = 4);
	struct ibv_qp *qp = open_ud_qp(mock);
	struct ibv_wc wc;

	let_name("keel", keel);
	let_name("mock", mock->name);
	let("keel_udp", swapped("keel_port"));
	let("mock_udp", swapped("mock_port"));
	let("mock_qp", qp->qp_num);
	let("mtu", max_payload(node) + (checksums ? 32 : 0));
	let("sums", checksums);
	expect_datagram(mock, qp);
	mock_listen(mock);
	node_learn(node, mock->name);
	play("6b65656c", buf.data, buf.len);
	start_send(node, .buf = buf);
	mock_await_request(mock);
	require_peer_data(mock, KEELS_UD_ADDRESS);
	mock_accept(mock, play_private_data(MOCKS_UD_ADDRESS));
	wc = await_work(mock, qp);
	require_recorded(from_keel, mock->memory->region + sizeof(struct ibv_grh),
			 wc.byte_len - sizeof(struct ibv_grh));
	await_sent(node, buf);

	start_recv(node, .buf = buf);
	reply(mock, qp, &wc, to_keel);
	require_recorded("656c6b65", buf.data, await_success(node->rx_cq, buf.data).len);

	require(mock_connect(mock, keel, play_private_data(MOCKS_UD_ADDRESS)));
	require_peer_data(mock, KEELS_UD_ADDRESS);
	close_ud_qp(qp);
	mock_close(mock);
}

TEST(datagram, plain)
{
	converse(false, "6b65656c", "656c6b65");
}

/* Both are at 127.42.1.1. The reply swaps 16-bit words, so it has the same sums. */
#define IP_HEADER "08000000  4500 0020 0000 4000 40 11 3a77 7f2a0101 7f2a0101 "

TEST(datagram, with_checksums)
{
	converse(true, IP_HEADER "{keel_udp:2} {mock_udp:2} 000c {udp_sum:2} 6b65656c",
		 IP_HEADER "{mock_udp:2} {keel_udp:2} 000c {udp_sum:2} 656c6b65");
}
