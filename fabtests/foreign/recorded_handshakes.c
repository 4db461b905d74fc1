/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshakes of version 1, byte for byte, as keel says them and as it takes them. Released
 * keels speak this, so a recording is never changed.
 */
#include "../common/fixture.h"
#include "recording.h"

/* A hello's last fields. */
#define KEELS_NAME " {keel_port:2} {keel_host:16}"
#define MOCKS_NAME " {mock_port:2} {mock_host:16}"
#define MOCKS_HELLO                                                                         \
	"00ee6b 52 01 30  0102030405060708 0000000000000000 05000000 00000000 00200000 00 " \
	"00" MOCKS_NAME

/* A hello states the eager size, and the recordings have this one. */
static struct node *open_rdm(uint64_t caps)
{
	must(setenv("FI_KEEL_EAGER_SIZE", "8k", 1));
	return node_open(&(struct config){ .type = FI_EP_RDM, .caps = caps });
}

static struct mock *mock_beside(struct name keel)
{
	struct mock *mock = mock_open(keel, RDMA_PS_TCP);

	let_name("keel", keel);
	let_name("mock", mock->name);
	return mock;
}

static void require_rejection(struct name keel, const char *request, const char *rejection)
{
	struct mock *mock = mock_open(keel, RDMA_PS_TCP);

	require(!mock_connect(mock, keel, play_private_data(request)));
	require_peer_data(mock, rejection);
	mock_close(mock);
}

TEST(handshake, rdm_asks)
{
	struct node *node = open_rdm(0);
	struct mock *mock = mock_beside(name_of(&node->ep->fid));

	mock_listen(mock);
	node_learn(node, mock->name);
	start_send(node, .context = node);
	mock_await_request(mock);
	require_peer_data(mock, "00ee6b 52 01 30  {session:8} 0000000000000000 01000000 00000000 "
				"00200000 00 24" KEELS_NAME);
	mock_accept(mock,
		    play_private_data("00ee6b 52 01 30  0102030405060708 {session:8} 01000000 "
				      "00000000 00200000 00 00" MOCKS_NAME));
	mock_packet(mock, 0);
	await_success(node->tx_cq, node);
	mock_close(mock);
}

TEST(handshake, rdm_answers_and_resumes_with_its_count)
{
	struct node *node = open_rdm(FI_RMA | FI_RMA_EVENT);
	struct name keel = name_of(&node->ep->fid);
	struct mock *mock = mock_beside(keel), *second = mock_open(keel, RDMA_PS_TCP);
	uint8_t message[sizeof(struct header)];

	require(mock_connect(mock, keel, play_private_data(MOCKS_HELLO)));
	require_peer_data(mock, "00ee6b 52 01 30  {session:8} 0102030405060708 05000000 00000000 "
				"00200000 00 26" KEELS_NAME);
	start_recv(node, .context = node);
	mock_send(mock, message,
		  play("01 00 0000 00000000 0000000000000000 0000000000000000", message,
		       sizeof(message)));
	await_success(node->rx_cq, node);

	require_rejection(keel, MOCKS_HELLO, "00ee6b 52 01 01  02");

	require(mock_connect(
		second, keel,
		play_private_data("00ee6b 52 01 30  0102030405060708 {session:8} 06010000 "
				  "00000000 00200000 00 00" MOCKS_NAME)));
	require_peer_data(second, "00ee6b 52 01 30  {session:8} 0102030405060708 06010000 01000000 "
				  "00200000 00 26" KEELS_NAME);
	mock_close(second);
	mock_close(mock);
}

TEST(handshake, rdm_rejects_knocks_and_what_is_malformed)
{
	struct node *node = open_rdm(0);
	struct name keel = name_of(&node->ep->fid);
	struct mock *mock = mock_beside(keel);

	require_rejection(keel, "00ee6b 52 01 01  00", "00ee6b 52 01 01  04");
	require_rejection(
		keel, "00ee6b 52 01 24  {mock_host:16} {mock_port:2} {keel_host:16} {keel_port:2}",
		"00ee6b 52 01 01  05");
	require_rejection(
		keel, "00ee6b 52 01 24  {keel_host:16} {keel_port:2} {mock_host:16} {mock_port:2}",
		"00ee6b 52 01 01  06");
	mock_close(mock);
}

/* Each side's connection data is "hi", so a request and an answer are the same bytes. */
static void connect_both_ways(struct config config, const char *recording)
{
	struct listener *listener = listener_open(&config);
	struct name keel = name_of(&listener->pep->fid);
	struct node *node = node_open(&config);
	struct mock *mock = mock_beside(keel);
	struct event event;

	mock_listen(mock);
	must(fi_connect(node->ep, &mock->name.addr, "hi", 2));
	mock_await_request(mock);
	require_peer_data(mock, recording);
	mock_accept(mock, play_private_data(recording));
	event = await_event(node->eq, FI_CONNECTED, &node->ep->fid);
	require_recorded("6869", event.data, event.data_len);

	mock_request(mock, keel, play_private_data(recording));
	event = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
	require_recorded("6869", event.data, event.data_len);
	node = server_open(listener, &event);
	must(fi_accept(node->ep, "hi", 2));
	poll_until(mock, mock->connected);
	require_peer_data(mock, recording);
	mock_close(mock);
}

TEST(handshake, msg)
{
	connect_both_ways((struct config){ .type = FI_EP_MSG }, "00ee6b 4d 01 02  6869");
}

TEST(handshake, framed_msg)
{
	connect_both_ways((struct config){ .type = EP_FRAMED, .caps = FI_RMA | FI_RMA_EVENT },
			  "00ee6b 46 01 04  6869 0f 01");
}
