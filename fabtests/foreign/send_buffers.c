/* SPDX-License-Identifier: BSD-2-Clause */
/* What a peer can reach of a large send's buffer, during the send and after it. */
#include "../common/access.h"
#include "scene.h"

/* What an RTS or a SEG_RSP lets the mock read. */
struct segment {
	uint64_t id, addr;
	uint32_t len, rkey;
	bool is_window;
};

/* The next packet of that type, which was not sent before this call. */
static struct segment await_segment(struct mock *mock, uint32_t first, enum packet_type type)
{
	const struct packet *sent;

	do
		sent = mock_packet(mock, first++);
	while (sent->header.type != type);
	return (struct segment){ sent->body[RNDV_ID], sent->body[RNDV_ADDRESS],
				 (uint32_t)sent->body[RNDV_LEN_AND_RKEY],
				 sent->body[RNDV_LEN_AND_RKEY] >> 32,
				 sent->header.flags & HEADER_WINDOW };
}

/* Just above what is sent eagerly to a peer that has sent no SETUP. */
#define SHORT_LEN (INJECT_LIMIT + WORD)

static void require_readable(struct mock *mock, struct segment segment, struct buffer out)
{
	size_t len = MIN(out.len, SHORT_LEN);

	require(segment.addr == (uintptr_t)out.data && segment.len == out.len);
	must(mock_access(mock, IBV_WR_RDMA_READ, segment.addr, len, segment.rkey));
	must(memcmp(mock->memory->region, out.data, len));
}

/* The key is shown to work, so that a refusal later means something. */
static struct segment start_read_send(struct node *node, struct mock *mock, struct buffer out)
{
	uint32_t first = mock->received;
	struct segment segment;

	start_send(node, .buf = out);
	segment = await_segment(mock, first, PKT_RTS);
	require_readable(mock, segment, out);
	return segment;
}

enum ending {
	INVALIDATING_FIN,
	PLAIN_FIN,
	FAILED_FIN,
	ENDINGS
};

static void end_send(struct node *node, struct mock *mock, struct buffer out,
		     struct segment segment, enum ending ending)
{
	const struct header fin = { PKT_FIN, ending == FAILED_FIN ? HEADER_FAILED : 0,
				    .ack = mock->received, .arg = segment.id };

	if (ending == INVALIDATING_FIN && segment.is_window)
		mock_send_invalidating(mock, &fin, sizeof(fin), segment.rkey);
	else
		mock_send(mock, &fin, sizeof(fin));
	await_error(node->tx_cq, out.data, ending == FAILED_FIN ? FI_EREMOTEIO : 0);
}

/* This ends the connection. */
static void require_closed(struct mock *mock, enum ibv_wr_opcode opcode, uint64_t addr, size_t len,
			   uint32_t rkey)
{
	const struct buffer region = { sizeof(mock->memory->region), .data = mock->memory->region };

	fill(region, 0);
	require_eq(mock_access(mock, opcode, addr, len, rkey), IBV_WC_REM_ACCESS_ERR);
	require(holds(region, 0));
}

/* With `rights`, the send has the descriptor of a region that has them. */
static void try_each_ending(struct scene *scene, struct node *node, uint64_t rights)
{
	struct buffer out = new_buffer(node, .len = SHORT_LEN, .seed = 1);
	struct mock *mock = scene->mock;

	for (enum ending ending = 0; ending < ENDINGS; ending++) {
		struct segment segment =
			start_read_send(node, mock, rights ? described(node, out, rights) : out);

		in_case("service %c, ending %d", scene->service, ending);
		end_send(node, mock, out, segment, ending);
		require_closed(mock, IBV_WR_RDMA_READ, segment.addr, 1, segment.rkey);
		node = admit_again(scene, node, NULL);
		require_closed(mock, IBV_WR_RDMA_READ, segment.addr, 1, segment.rkey);
		node = admit_again(scene, node, NULL);
	}
}

static void read_after_each_ending(struct scene *scene, struct node *node)
{
	try_each_ending(scene, node, 0);
}

static void read_a_region_after_each_ending(struct scene *scene, struct node *node)
{
	try_each_ending(scene, node, FI_SEND | FI_REMOTE_READ);
}

TEST(send_buffers, a_descriptor_leaves_nothing_open_either)
{
	on_rdm_and_framed(read_a_region_after_each_ending);
}

TEST(send_buffers, a_peer_cannot_read_once_the_send_has_completed)
{
	on_rdm_and_framed(read_after_each_ending);
}

static void read_after_the_session(struct scene *scene, struct node *node)
{
	struct buffer out = new_buffer(node, .len = SHORT_LEN, .seed = 1);
	struct segment segment = start_read_send(node, scene->mock, out);

	admit_again(scene, node, &out);
	require_closed(scene->mock, IBV_WR_RDMA_READ, segment.addr, 1, segment.rkey);
}

TEST(send_buffers, a_peer_cannot_read_once_the_send_has_failed_with_its_session)
{
	on_rdm_and_framed(read_after_the_session);
}

static void read_with_the_earlier_key(struct scene *scene, struct node *node)
{
	struct buffer out = new_buffer(node, .len = SHORT_LEN, .seed = 1);
	struct buffer next = new_buffer(node, .len = SHORT_LEN, .seed = 2);
	struct segment earlier = start_read_send(node, scene->mock, out);

	end_send(node, scene->mock, out, earlier, INVALIDATING_FIN);
	start_read_send(node, scene->mock, next);
	require_closed(scene->mock, IBV_WR_RDMA_READ, earlier.addr, 1, earlier.rkey);
	admit_again(scene, node, &next);
}

TEST(send_buffers, the_next_send_does_not_open_the_earlier_buffer_again)
{
	on_rdm_and_framed(read_with_the_earlier_key);
}

static void read_both_pieces_afterwards(struct scene *scene, struct node *node)
{
	struct buffer out = new_buffer(node, .len = 2 * SHORT_LEN, .pieces = 2, .seed = 1);
	struct mock *mock = scene->mock;

	for (size_t piece = 0; piece < 2; piece++) {
		uint32_t first = mock->received;
		struct segment segments[2];

		start_send(node, .buf = out);
		segments[0] = await_segment(mock, first, PKT_RTS);
		send_packet(mock, (struct header){ PKT_SEG_REQ, .arg = segments[0].id },
			    (uint64_t[RNDV_WORDS]){
				    [RNDV_POSITION] = segments[0].len, [RNDV_LEN_AND_RKEY] = 1 },
			    RNDV_SIZE);
		segments[1] = await_segment(mock, first, PKT_SEG_RSP);
		must(mock_access(mock, IBV_WR_RDMA_READ, segments[1].addr, 1, segments[1].rkey));
		end_send(node, mock, out, segments[0], PLAIN_FIN);
		require_closed(mock, IBV_WR_RDMA_READ, segments[piece].addr, 1,
			       segments[piece].rkey);
		node = admit_again(scene, node, NULL);
	}
}

TEST(send_buffers, each_segment_of_a_vector_is_closed)
{
	on_rdm_and_framed(read_both_pieces_afterwards);
}

/* Each short message lies in a longer buffer that has been sent, and so may be cached. */
static void reach_beyond_the_message(struct scene *scene, struct node *node)
{
	static const struct {
		size_t start; /* of the message */
		enum ibv_wr_opcode opcode;
		ptrdiff_t offset; /* of the access, from there */
		size_t len;
	} cases[] = {
		{ 0, IBV_WR_RDMA_READ, SHORT_LEN, 1 },
		{ 0, IBV_WR_RDMA_READ, 0, SHORT_LEN + 1 },
		{ 0, IBV_WR_RDMA_READ, 3 * SHORT_LEN, 1 },
		{ WORD, IBV_WR_RDMA_READ, -1, 1 },
		{ 0, IBV_WR_RDMA_WRITE, 0, 1 },
	};
	struct buffer whole = new_buffer(node, .len = 4 * SHORT_LEN, .seed = 1);
	struct mock *mock = scene->mock;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct buffer part = slice(whole, cases[i].start, SHORT_LEN);
		struct segment segment;

		in_case("service %c, case %zu", scene->service, i);
		end_send(node, mock, whole, start_read_send(node, mock, whole), INVALIDATING_FIN);
		segment = start_read_send(node, mock, part);
		require_closed(mock, cases[i].opcode, segment.addr + cases[i].offset, cases[i].len,
			       segment.rkey);
		require(holds(whole, 1));
		node = admit_again(scene, node, &part);
	}
}

TEST(send_buffers, a_peer_can_only_read_the_message_while_the_send_lasts)
{
	on_rdm_and_framed(reach_beyond_the_message);
}

static void reach_the_rest_of_the_region(struct scene *scene, struct node *node)
{
	struct buffer whole = described(node, new_buffer(node, .len = 4 * SHORT_LEN), FI_SEND);
	struct buffer part = fill(slice(whole, WORD, SHORT_LEN), 1);
	struct segment segment = start_read_send(node, scene->mock, part);

	require_closed(scene->mock, IBV_WR_RDMA_READ, segment.addr + SHORT_LEN, 1, segment.rkey);
	admit_again(scene, node, &part);
}

TEST(send_buffers, a_descriptor_opens_only_the_message)
{
	on_rdm_and_framed(reach_the_rest_of_the_region);
}

/* Both are system calls. */
static long count_registrations_and_windows(void)
{
	return simulate("count registrations") + simulate("count window-allocations");
}

static void pass_message(struct pair pair, struct buffer out, struct buffer in)
{
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

/* More sends than a window has keys. */
TEST_RDM_AND_FRAMED(send_windows, repeated_sends_make_no_registration_and_allocate_no_window)
{
	struct pair pair = open_warm_pair(.type = type);
	struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);
	long before = count_registrations_and_windows();
	uint64_t direct;

	if (domain_totals(pair.a).cache == FI_KEEL_CACHE_UNAVAILABLE)
		skip_test("this system allows no registration cache");
	pass_message(pair, out, in);
	require(count_registrations_and_windows() > before);
	before = count_registrations_and_windows();
	direct = domain_totals(pair.a).bytes_zero_copy;
	for (unsigned int n = 0; n < 300; n++)
		pass_message(pair, fill(out, 2 + n), in);
	require_eq(count_registrations_and_windows(), before);
	require_eq(domain_totals(pair.a).bytes_zero_copy - direct, 300 * out.len);
}

TEST(send_windows, unmatched_sends_with_a_descriptor_take_a_bounded_number)
{
	const long sends = 1100;
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct buffer out =
		described(pair.a, new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1), FI_SEND);
	struct buffer in = described(pair.b, new_buffer(pair.b, .len = out.len), FI_RECV);
	long before = simulate("count window-allocations");

	for (long i = 0; i < sends; i++)
		start_send(pair.a, .buf = out, .tag = 2);
	await_arrival(pair.a, pair.b);
	require(simulate("count window-allocations") - before < sends);
	for (long i = 0; i < sends; i++) {
		start_recv(pair.b, .buf = in, .tag = 2);
		await_received(pair.b, in, out);
	}
	await_successes(pair.a->tx_cq, sends);
}
