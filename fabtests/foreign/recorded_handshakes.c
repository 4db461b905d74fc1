/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshakes of version 2, byte for byte, as keel sends and accepts them. A recording is never
 * changed.
 */
#include "../common/fixture.h"
#include "recording.h"

/* A hello's last fields: the name, and then wire_packets, undrained and uncounted. */
#define NO_COUNTS " 000000 00 0000"
#define KEELS_NAME " {keel_port:2} {keel_host:16}"
#define MOCKS_NAME " {mock_port:2} {mock_host:16}"
#define MOCKS_HELLO \
	"00ee6b 52 02 32  0102030405060708" ZERO "05000000 00000000 00 00" MOCKS_NAME NO_COUNTS

/* SETUP states the eager size, and the recordings have this one. */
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

/* Without CLOSE, the endpoint would wait some seconds for the mock to come back. */
static void leave(struct mock *mock)
{
	mock_send(mock, &(struct header){ .type = PKT_CLOSE }, sizeof(struct header));
	mock_await_end(mock);
	mock_close(mock);
}

static void require_rejection(struct name keel, const char *request, const char *rejection)
{
	struct mock *mock = mock_open(keel, RDMA_PS_TCP);

	require(!mock_connect(mock, keel, play_private_data(request)));
	require_peer_data(mock, rejection);
	mock_close(mock);
}

TEST(handshake, rdm_connects)
{
	struct node *node = open_rdm(0);
	struct mock *mock = mock_beside(name_of(&node->ep->fid));

	mock_listen(mock);
	node_learn(node, mock->name);
	start_send(node, .context = node);
	mock_await_request(mock);
	require_peer_data(mock, "00ee6b 52 02 32  {session:8}" ZERO
				"01000000 00000000 00 00" KEELS_NAME NO_COUNTS);
	mock_accept(mock, play_private_data("00ee6b 52 02 32  0102030405060708 {session:8} "
					    "01000000 00000000 00 00" MOCKS_NAME NO_COUNTS));
	require_setup(mock, INJECT_LIMIT, 0);
	await_packet(mock, PKT_EAGER);
	await_success(node->tx_cq, node);
	leave(mock);
}

TEST(handshake, rdm_accepts_and_resumes_with_its_ack)
{
	struct node *node = open_rdm(FI_RMA | FI_RMA_EVENT);
	struct name keel = name_of(&node->ep->fid);
	struct mock *mock = mock_beside(keel), *second = mock_open(keel, RDMA_PS_TCP);
	uint8_t packet[sizeof(struct header)];

	require(mock_connect(mock, keel, play_private_data(MOCKS_HELLO)));
	require_peer_data(mock, "00ee6b 52 02 32  {session:8} 0102030405060708 "
				"05000000 00000000 00 02" KEELS_NAME NO_COUNTS);
	require_setup(mock, INJECT_LIMIT, 0);
	await_packet(mock, PKT_RAILS);
	start_recv(node, .context = node);
	mock_send(mock, packet, play("01 00 0000 02000000" ZERO, packet, sizeof(packet)));
	await_success(node->rx_cq, node);

	require_rejection(keel, MOCKS_HELLO, "00ee6b 52 02 01  02");

	/* The mock acknowledges SETUP and RAILS, and keel the one EAGER, which took one PSN. */
	require(mock_connect(second, keel,
			     play_private_data("00ee6b 52 02 32  0102030405060708 {session:8} "
					       "06010000 02000000 00 00" MOCKS_NAME NO_COUNTS)));
	require_peer_data(second, "00ee6b 52 02 32  {session:8} 0102030405060708 "
				  "06010000 01000000 00 02" KEELS_NAME "010000 00 0000");
	require_setup(second, INJECT_LIMIT, 1);
	leave(second);
	mock_close(mock);
}

/* The mock's context 3 asks for context 2, and then for one that the endpoint lacks. */
TEST(handshake, rdm_names_contexts_and_has_keys_translated)
{
	struct node *first;
	struct mock *mock;
	struct name keel;

	must(setenv("FI_KEEL_EAGER_SIZE", "8k", 1));
	first = node_open(
		&(struct config){ FI_EP_RDM, FI_RMA, .chosen_keys = true, .contexts = 3 });
	node_open_context(first, 2);
	keel = name_of(&first->scalable->fid);
	mock = mock_beside(keel);
	require(mock_connect(mock, keel,
			     play_private_data("00ee6b 52 02 32  0102030405060708" ZERO
					       "05003008 00000000 00 00" MOCKS_NAME NO_COUNTS)));
	require_peer_data(mock, "00ee6b 52 02 32  {session:8} 0102030405060708 "
				"0500200c 00000000 00 08" KEELS_NAME NO_COUNTS);
	require_rejection(keel,
			  "00ee6b 52 02 32  0102030405060708" ZERO
			  "0500300c 00000000 00 00" MOCKS_NAME NO_COUNTS,
			  "00ee6b 52 02 01  08");
	leave(mock);
}

TEST(handshake, rdm_offers_to_repeat_writes)
{
	struct mock *mock;
	struct name keel;

	must(setenv("FI_KEEL_REPEAT_WRITES", "yes", 1));
	keel = name_of(&open_rdm(0)->ep->fid);
	mock = mock_beside(keel);
	require(mock_connect(mock, keel, play_private_data(MOCKS_HELLO)));
	require_peer_data(mock, "00ee6b 52 02 32  {session:8} 0102030405060708 "
				"05000000 00000000 00 10" KEELS_NAME NO_COUNTS);
	leave(mock);
}

TEST(handshake, rdm_rejects_path_probes_and_what_is_malformed)
{
	struct node *node = open_rdm(0);
	struct name keel = name_of(&node->ep->fid);
	struct mock *mock = mock_beside(keel);

	require_rejection(keel, "00ee6b 52 02 01  00", "00ee6b 52 02 01  04");
	require_rejection(
		keel, "00ee6b 52 02 24  {mock_host:16} {mock_port:2} {keel_host:16} {keel_port:2}",
		"00ee6b 52 02 01  05");
	require_rejection(
		keel, "00ee6b 52 02 24  {keel_host:16} {keel_port:2} {mock_host:16} {mock_port:2}",
		"00ee6b 52 02 01  06");
	mock_close(mock);
}

/* Each side's connection data is "hi", so a request and a response are the same bytes. */
static void connect_both_ways(struct config config, const char *recording)
{
	bool framed = config.type == EP_FRAMED;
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
	if (framed)
		require_setup(mock, INJECT_LIMIT, 0);

	mock_request(mock, keel, play_private_data(recording));
	event = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
	require_recorded("6869", event.data, event.data_len);
	node = server_open(listener, &event);
	must(fi_accept(node->ep, "hi", 2));
	poll_until(mock, mock->connected);
	require_peer_data(mock, recording);
	if (framed)
		require_setup(mock, INJECT_LIMIT, 0);
	mock_close(mock);
}

TEST(handshake, msg)
{
	connect_both_ways((struct config){ .type = FI_EP_MSG }, "00ee6b 4d 02 02  6869");
}

TEST(handshake, framed_msg)
{
	connect_both_ways((struct config){ .type = EP_FRAMED, .caps = FI_RMA | FI_RMA_EVENT },
			  "00ee6b 46 02 04  6869 0f 01");
}
