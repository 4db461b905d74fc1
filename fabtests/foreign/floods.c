/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that ignores flow control, or takes no answers, costs bounded memory. */
#include <rdma/fi_atomic.h>
#include <stdlib.h>

#include "../common/access.h"
#include "../common/process.h"
#include "scene.h"

#define TAG 0x7a6
/* What the manual allows a peer to add once it has been told to pause, and then to stop. */
#define OVERSHOOT (16 * MIB)
#define ENVELOPES (128 * MIB)
/* For buffers and hash tables. */
#define SLACK (4 * MIB)
#define FLOODED "went on sending after it was paused"

/* Sends until keel ends the connection, which must be before the heap has grown to `most`. */
static void flood(struct mock *mock, struct header header, int len, size_t most)
{
	for (unsigned int n = 0; !mock->ended; n++) {
		header.ack = mock->received;
		send_packet(mock, header, (uint64_t[RNDV_WORDS]){ n, RENDEZVOUS_LEN }, len);
		progress();
		if (n % 256 == 0)
			require(heap_in_use() < most);
	}
	require(heap_in_use() < most);
}

static struct scene *open_flooded_scene(char service, size_t *heap)
{
	struct scene *scene;

	log_capture();
	must(setenv("FI_KEEL_UNEXPECTED_LIMIT", "1m", 1));
	scene = scene_open(service);
	scene_admit_mock(scene);
	*heap = heap_in_use() + MIB + SLACK;
	return scene;
}

static void require_flood_ends(char service, enum packet_type type, int len, size_t allowed)
{
	size_t heap;
	struct scene *scene = open_flooded_scene(service, &heap);

	flood(scene->mock, (struct header){ type, HEADER_TAGGED, .arg = TAG }, len, heap + allowed);
	require(heap_in_use() > heap - MIB - SLACK + allowed / 2);
	poll_until(scene->mock, log_count(FLOODED));
	scene_close(scene);
}

TEST(floods, a_peer_that_sends_payloads_in_a_pause_loses_its_connection_on_rdm)
{
	require_flood_ends('R', PKT_EAGER, INJECT_LIMIT, OVERSHOOT);
}

TEST(floods, a_peer_that_sends_payloads_in_a_pause_loses_its_connection_on_framed_msg)
{
	require_flood_ends('F', PKT_EAGER, INJECT_LIMIT, OVERSHOOT);
}

TEST(envelope_floods, a_peer_that_sends_rts_after_stop_loses_its_connection_on_rdm)
{
	require_flood_ends('R', PKT_RTS, RNDV_SIZE, ENVELOPES + OVERSHOOT + SLACK);
}

TEST(envelope_floods, a_peer_that_sends_short_messages_after_stop_loses_its_connection_on_framed)
{
	require_flood_ends('F', PKT_EAGER, RNDV_SIZE, ENVELOPES + OVERSHOOT + SLACK);
}

TEST(floods, a_peer_cannot_go_on_by_starting_new_sessions)
{
	size_t heap;
	struct scene *scene = open_flooded_scene('R', &heap);

	for (int session = 0; session < 6; session++) {
		in_case("session %d", session);
		flood(scene->mock, (struct header){ PKT_EAGER, HEADER_TAGGED, .arg = TAG },
		      INJECT_LIMIT, heap + 2 * OVERSHOOT);
		scene_admit_mock(scene);
	}
	scene_close(scene);
}

#define MOST_ANSWERS 2048

static void flood_with_requests(struct scene *scene, struct node *node)
{
	static const enum packet_type types[] = { PKT_ATOMIC_REQ, PKT_ACCESS_REQ, PKT_RKEY_REQ };
	struct mock *mock = scene->mock;

	for (size_t i = 0; i < (scene->listener ? 1 : ARRAY_SIZE(types)); i++) {
		struct buffer target = new_region(node, .len = 1000 * WORD);
		const uint64_t body[RNDV_WORDS] = { ATOMIC_HEAD(FORM_FETCH, FI_UINT64,
								FI_ATOMIC_READ, 1),
						    target.addr, target.len / WORD, target.key };
		const int lens[] = { 4 * WORD, 3 * WORD, 0 };
		size_t heap = heap_in_use(), sent = 0;

		in_case("service %c, type %d", scene->service, types[i]);
		for (mock->deaf = true; !mock->ended; sent++) {
			send_packet(mock, (struct header){ .type = types[i] }, body, lens[i]);
			progress();
			require(sent < 2 * MOST_ANSWERS);
		}
		require(sent >= MOST_ANSWERS);
		require(heap_in_use() < heap + MOST_ANSWERS * target.len + SLACK);
		node = admit_again(scene, node, NULL);
	}
}

TEST(request_floods, a_peer_that_takes_no_answers_loses_its_session)
{
	on_rdm_and_framed(flood_with_requests);
}

/* The mock takes every request, and answers one. */
TEST(request_floods, keel_leaves_no_more_than_1024_atomics_unanswered)
{
	const size_t most = MOST_ANSWERS / 2;
	struct node *node = node_open(&(struct config){
		.type = FI_EP_RDM, .caps = FI_RMA | FI_ATOMIC, .queue_size = 4 * most });
	struct mock *mock = mock_open(name_of(&node->ep->fid), RDMA_PS_TCP);
	struct buffer word = new_region(node, .len = WORD);

	require(mock_connect(mock, name_of(&node->ep->fid), good_frame(mock, 'R')));
	node_learn(node, mock->name);
	for (size_t i = 0; i < 4 * most; i++)
		must(op_add(node, &(struct op){ .buf = word, .remote = word }));
	/* SETUP comes before them. */
	for (uint32_t packets = 1 + most; packets <= 2 + most; packets++) {
		const struct header *last = mock_packet(mock, packets - 1);

		require_quiet(node->tx_cq);
		mock_poll(mock);
		require_eq(mock->received, packets);
		require_eq(last->type, PKT_ATOMIC_REQ);
		send_packet(mock,
			    (struct header){ PKT_ATOMIC_RSP, .ack = packets, .arg = last->arg },
			    NULL, 0);
		await_sent(node, word);
	}
	send_packet(mock, (struct header){ PKT_CLOSE, .ack = mock->received }, NULL, 0);
	for (size_t i = 2; i < 4 * most; i++)
		await_error(node->tx_cq, word.data, FI_ECONNRESET);
	mock_close(mock);
}
