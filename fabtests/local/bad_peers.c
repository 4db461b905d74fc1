/* SPDX-License-Identifier: BSD-2-Clause */
/* Greetings and records that break the protocol. Each ends only its own sender's session. */
#include "../foreign/local_mock.h"
#include "local.h"

#define EAGER_HEADER              \
	{                         \
		.type = PKT_EAGER \
	}

struct scene {
	struct pair healthy; /* the mock meets b */
	struct mock *owner;  /* of the mock's name */
};

static struct scene open_scene(void)
{
	struct scene scene;

	must(setenv("FI_KEEL_CLOSE_TIMEOUT", "0", 1));
	log_capture();
	scene.healthy = open_warm_pair(.type = FI_EP_RDM);
	scene.owner = mock_open(name_of(&scene.healthy.b->ep->fid), RDMA_PS_TCP);
	return scene;
}

static void close_scene(struct scene scene)
{
	in_case("at the end");
	exchange_each_size(scene.healthy);
	mock_close(scene.owner);
}

static struct local_mock *open_mock(struct scene scene)
{
	return local_mock_open(name_of(&scene.healthy.b->ep->fid), hello_of(scene.owner));
}

static struct local_mock *admit_mock(struct scene scene)
{
	struct local_mock *mock = open_mock(scene);

	require(local_mock_greet(mock));
	local_mock_send(mock, &(struct header){ .type = PKT_ACK }, sizeof(struct header));
	return mock;
}

static void replace_fd(int *fd, int with)
{
	close(*fd);
	*fd = with;
}

/* Returns the fault's name, or NULL after the last. */
static const char *spoil_greeting(struct local_mock *mock, int number)
{
	struct greeting *greeting = &mock->own.greeting;

	switch (number) {
	case 0:
		mock->greeting_len--;
		return "a short greeting";
	case 1:
	case 2:
		mock->fd_count = number - 1;
		return "too few descriptors";
	case 3:
	case 4:
		replace_fd(&mock->fds[number % 2],
			   local_memfd(number % 2 ? sizeof(struct segment) : RING_SIZE, false));
		return "memory that can shrink";
	case 5:
	case 6:
		replace_fd(&mock->fds[number % 2], local_memfd(RING_SIZE / 2, true));
		return "too little memory";
	case 7:
		replace_fd(&mock->fds[0], dup(mock->socket));
		return "a descriptor that is no memfd";
	case 8:
		greeting->doorbell_index = DOORBELL_BITS;
		return "a bit beyond the doorbell";
	case 9:
	case 10:
		greeting->hello_len += number % 2 ? 1 : -1;
		return "a hello of another length";
	case 11:
		greeting->hello.session = 0;
		return "no session";
	case 12:
		greeting->hello.credits = 8;
		return "credits";
	default:
		return NULL;
	}
}

TEST(bad_peers, a_bad_greeting_is_refused_and_leaves_nothing_behind)
{
	struct scene scene = open_scene();
	size_t descriptors = count_descriptors();

	for (int number = 0;; number++) {
		struct local_mock *mock = open_mock(scene);
		const char *fault = spoil_greeting(mock, number);

		in_case("%s", fault ? fault : "a good greeting");
		require_eq(local_mock_greet(mock), !fault);
		local_mock_close(mock);
		wait_until(count_descriptors() == descriptors);
		if (!fault)
			break;
	}
	close_scene(scene);
}

TEST(bad_peers, a_packet_may_come_in_the_ring_in_the_pool_or_in_pieces)
{
	static const size_t lens[] = { 8, 400, EAGER_LEN, EAGER_LEN + 1 };
	static struct packet packet = { .header = EAGER_HEADER };
	struct scene scene = open_scene();
	struct local_mock *mock = admit_mock(scene);
	struct node *node = scene.healthy.b;

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct buffer out = new_buffer(node, .len = lens[i], .seed = 1),
			      in = new_buffer(node, .len = out.len);

		memcpy(packet.body, out.data, out.len);
		start_recv(node, .buf = in);
		(lens[i] % 2 ? local_mock_send_pieces
			     : local_mock_send)(mock, &packet, sizeof(packet.header) + out.len);
		await_received(node, in, out);
	}
	local_mock_close(mock);
	close_scene(scene);
}

/* A packet that was first posted on the adapter may be replayed in shared memory. */
TEST(bad_peers, a_long_packet_of_the_link_is_taken)
{
	struct scene scene = open_scene();
	struct local_mock *mock = admit_mock(scene);
	const struct wire_name name = wire_name_of(scene.owner->name);
	const struct {
		struct header header;
		struct wire_name names[4];
	} rails = { { .type = PKT_RAILS }, { name, name, name, name } };

	local_mock_send(mock, &rails, sizeof(rails));
	local_mock_send(mock, &(struct header)EAGER_HEADER, sizeof(struct header));
	start_recv(scene.healthy.b, .context = mock);
	await_success(scene.healthy.b->rx_cq, mock);
	local_mock_close(mock);
	close_scene(scene);
}

static const struct {
	const char *name;
	struct record record;
} bad_records[] = {
	{ "no bytes", { .len = 0 } },
	{ "a short header", { .len = 15, .header_len = 15, .bytes = { PKT_EAGER } } },
	{ "too long for the ring", { .len = 505, .header_len = 16, .bytes = { PKT_EAGER } } },
	{ "a long header", { .len = 100, .header_len = 25, .bytes = { PKT_EAGER } } },
	{ "a header of the wrong length", { .len = 100, .header_len = 8, .bytes = { PKT_EAGER } } },
	{ "an unknown flag", { .len = 16, .header_len = 16, 0x80, .bytes = { PKT_EAGER } } },
	{ "MORE with no piece", { .len = 16, .header_len = 16, RECORD_MORE, { { PKT_EAGER } } } },
	{ "an offer that is a piece", { .flags = RECORD_OFFER | RECORD_PIECE } },
	{ "in the pool and in the ring",
	  { 0, 16, 16, RECORD_POOLED, .pooled = { EAGER_HEADER, .len = 8 } } },
	{ "past the end of the pool",
	  { 0, 0, 16, RECORD_POOLED, .pooled = { EAGER_HEADER, 0, POOL_SIZE - 7, 8 } } },
	{ "an end that overflows",
	  { 0, 0, 16, RECORD_POOLED, .pooled = { EAGER_HEADER, 0, UINT32_MAX, 8 } } },
	{ "above the eager size",
	  { 0, 0, 16, RECORD_POOLED, .pooled = { EAGER_HEADER, .len = POOL_SIZE } } },
	{ "a piece above the eager size",
	  { 0, 0, 0, RECORD_POOLED | RECORD_PIECE, .pooled = { .len = POOL_SIZE } } },
};

TEST(bad_peers, a_bad_record_ends_its_own_session)
{
	struct scene scene = open_scene();

	for (size_t i = 0; i < ARRAY_SIZE(bad_records); i++) {
		struct local_mock *mock = admit_mock(scene);

		in_case("%s", bad_records[i].name);
		local_mock_write(mock, &bad_records[i].record);
		local_poll_until(mock, mock->ended);
		local_mock_close(mock);
		wait_until(log_count("has failed") == (int)i + 1);
		require_quiet(scene.healthy.b->rx_cq);
	}
	require_eq(log_count("process has ended"), 0);
	close_scene(scene);
}

static bool offer_is_taken(struct local_mock *mock, const void *from, size_t len, struct buffer to)
{
	uint64_t ticket = mock->own.position + 1;

	mock->own.ring->ticket = ticket;
	local_mock_write(mock, &(struct record){ .flags = RECORD_OFFER,
						 .offer = { ticket, (uintptr_t)from,
							    (uintptr_t)to.data, len } });
	progress();
	progress();
	return !mock->own.ring->ticket;
}

/* Otherwise a peer that may not trace the sender could have its memory written out. */
TEST(bad_peers, a_sender_writes_only_what_it_is_sending)
{
	struct scene scene = open_scene();
	struct local_mock *mock = admit_mock(scene);
	struct node *node = scene.healthy.b;
	struct buffer whole = new_buffer(node, .len = 3 * MIB, .seed = 1),
		      out = slot(whole, 1, MIB);
	struct buffer to = new_buffer(node, .len = MIB);
	fi_addr_t healthy = node->peer;

	node_learn(node, scene.owner->name);
	start_send(node, .buf = out);
	node->peer = healthy;
	local_mock_await(mock, 0, PKT_RTS);
	require(!offer_is_taken(mock, out.data - 1, KIB, to));
	require(!offer_is_taken(mock, out.data + 1, MIB, to));
	require(!offer_is_taken(mock, out.data, SIZE_MAX, to));
	require(holds(to, 0));
	wait_until(offer_is_taken(mock, out.data, MIB, to));
	must(memcmp(to.data, out.data, MIB));
	local_mock_close(mock);
	await_error(node->tx_cq, out.data, FI_ECONNREFUSED);
	close_scene(scene);
}
