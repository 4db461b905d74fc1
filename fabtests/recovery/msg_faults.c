/* SPDX-License-Identifier: BSD-2-Clause */
/* A MSG endpoint does not reconnect: one final event, and one completion for each operation. */
#include "../common/remote.h"
#include "recovery.h"

#define SENDS 3
#define RECEIVES 4

/* One end, which has more receives than its peer sends. */
struct side {
	struct node *node;
	struct buffer buf;
	bool sends[SENDS + 1], receives[RECEIVES];
};

static void start_receives(struct side *side, struct node *node)
{
	*side = (struct side){ .node = node, .buf = new_buffer(node, .len = EAGER_LEN) };
	for (size_t i = 0; i < RECEIVES; i++)
		start_recv(node, .buf = side->buf, .context = &side->receives[i]);
}

/* Returns how many were accepted: the connection may end meanwhile. */
static size_t try_sends(struct side *side)
{
	size_t count = 0;

	while (count < SENDS &&
	       !try_send(side->node, .buf = side->buf, .context = &side->sends[count]))
		count++;
	return count;
}

static void require_one_ending(struct side *side, size_t sends)
{
	struct node *node = side->node;
	uint64_t entry[FI_KEEL_ENTRY_MAX / sizeof(uint64_t)];
	uint32_t event;
	ssize_t ret;

	await_event(node->eq, FI_SHUTDOWN, &node->ep->fid);
	await_each_ending(node->tx_cq, side->sends, sends);
	require(await_each_ending(node->rx_cq, side->receives, RECEIVES) > 0);
	ret = try_send(node, .buf = side->buf, .context = &side->sends[SENDS]);
	require(ret != -FI_EAGAIN);
	require(ret || await_each_ending(node->tx_cq, &side->sends[SENDS], 1));
	require_eq(fi_eq_read(node->eq, &event, entry, sizeof(entry), 0), -FI_EAGAIN);
}

/* Any repair of the fault comes after the connection has ended, and must not revive it. */
static void suffer(const char *fault, const char *repair)
{
	struct pair pair = open_warm_pair(.type = FI_EP_MSG);
	size_t sends_of_a, sends_of_b;
	struct side a, b;

	in_case("%s", fault);
	start_receives(&a, pair.a);
	start_receives(&b, pair.b);
	sim("%s", fault);
	sends_of_a = try_sends(&a);
	sends_of_b = try_sends(&b);
	require_one_ending(&a, sends_of_a);
	if (repair)
		sim("%s", repair);
	require_one_ending(&b, sends_of_b);
	close_and_count_objects();
}

TEST(msg_faults, a_broken_qp_ends_each_side_once)
{
	static const char *const faults[] = { "break-qp 1 before", "break-qp 2 after",
					      "break-qp 4 before both", "break-qp 6 after both" };

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		suffer(faults[i], NULL);
	require_eq(breaks_so_far(), ARRAY_SIZE(faults));
}

TEST(msg_faults, a_lost_path_ends_each_side_once_even_with_a_spare)
{
	notice_faults_quickly();
	suffer("path sim0:1 sim0:1 down", "path sim0:1 sim0:1 up");
	suffer("carrier sim0:1 down", "carrier sim0:1 up");
}

static void accept_and_wait(struct remote *parent)
{
	struct listener *listener = listener_open(&(struct config){ .type = FI_EP_MSG });
	struct name name = name_of(&listener->pep->fid);
	struct event request;
	struct node *node;

	require_eq(write(parent->channel, &name, sizeof(name)), sizeof(name));
	request = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
	node = server_open(listener, &request);
	must(fi_accept(node->ep, NULL, 0));
	await_event(node->eq, FI_CONNECTED, &node->ep->fid);
	remote_notify(parent);
	remote_await(parent);
}

static void lose_process(bool powered_off)
{
	struct remote child = remote_fork(accept_and_wait);
	struct node *node;
	struct side side;
	struct name name;

	notice_faults_quickly();
	node = node_open(&(struct config){ .type = FI_EP_MSG });
	require_eq(read(child.channel, &name, sizeof(name)), sizeof(name));
	must(fi_connect(node->ep, &name.addr, NULL, 0));
	await_event(node->eq, FI_CONNECTED, &node->ep->fid);
	remote_await(&child);
	start_receives(&side, node);
	if (powered_off)
		sim("power-off %d", child.pid);
	remote_kill(&child);
	require_one_ending(&side, try_sends(&side));
}

TEST(msg_faults, a_killed_peer_ends_the_connection_once)
{
	lose_process(false);
}

TEST(msg_faults, a_peer_that_is_powered_off_ends_the_connection_once)
{
	lose_process(true);
}
