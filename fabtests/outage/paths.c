/* SPDX-License-Identifier: BSD-2-Clause */
/* What an application sees when a path goes silent. Both sides send, so both QPs must time out. */
#include <stdlib.h>
#include <string.h>

#include "scenarios.h"

/* Seven tries of 537 ms are 3.8 s. The rest is for a busy host. */
#define NOTICE_BOUND_MS 10000
#define RESUME_BOUND_MS 10000
#define OPERATIONS 4

void rdm_is_suspended_on_a_dead_path(void)
{
	struct node *node = meet(FI_EP_RDM, 0);
	struct buffer out = new_buffer(node, .len = EAGER_LEN, .seed = 100);
	struct buffer in = new_buffer(node, .len = EAGER_LEN);
	struct fi_keel_peer_entry entry;
	int64_t start;

	start_recv(node, .buf = in);
	ask_script("silence-all");
	start = now_ms();
	start_send(node, .buf = out);
	entry = await_peer_entry(node, FI_KEEL_PEER_SUSPENDED);
	require_within(start, NOTICE_BOUND_MS, "suspended");
	require(entry.err);
	must(strcmp(entry.device, "rxe0"));

	ask_script("mend");
	start = now_ms();
	await_peer_entry(node, FI_KEEL_PEER_RESUMED);
	await_received(node, in, out);
	await_sent(node, out);
	require_within(start, RESUME_BOUND_MS, "resumed");
	keep_step("end");
}

static void await_each_failed_once(struct fid_cq *cq, struct buffer slots)
{
	bool seen[OPERATIONS] = { false };

	for (int i = 0; i < OPERATIONS; i++) {
		struct completion done = next_completion(cq);
		size_t index = ((uintptr_t)done.context - (uintptr_t)slots.data) / EAGER_LEN;

		require(done.err);
		require(index < OPERATIONS && !seen[index]);
		seen[index] = true;
	}
}

void msg_ends_once_on_a_dead_path(void)
{
	struct node *node = meet(FI_EP_MSG, 0);
	struct buffer out = new_buffer(node, .len = OPERATIONS * EAGER_LEN, .seed = 100);
	struct buffer in = new_buffer(node, .len = OPERATIONS * EAGER_LEN);
	int64_t start;

	for (int i = 0; i < OPERATIONS; i++)
		start_recv(node, .buf = slot(in, i, EAGER_LEN));
	ask_script("silence-all");
	start = now_ms();
	for (int i = 0; i < OPERATIONS; i++)
		start_send(node, .buf = slot(out, i, EAGER_LEN));
	await_event(node->eq, FI_SHUTDOWN, &node->ep->fid);
	require_within(start, NOTICE_BOUND_MS, "shut down");
	await_each_failed_once(node->tx_cq, out);
	await_each_failed_once(node->rx_cq, in);

	/* The other side's request to disconnect can now arrive, and must add nothing. */
	ask_script("mend");
	sleep_ms(2000);
	require_quiet(node->tx_cq);
	require_quiet(node->rx_cq);
	require_no_peer_entry(node);
	keep_step("end");
}

struct regions {
	struct buffer mine, theirs;
};

static struct regions trade_regions(struct node *node, const char *name)
{
	struct regions regions = { .mine = new_region(node, .len = RENDEZVOUS_LEN) };

	trade_notes(name, &regions.mine, &regions.theirs, sizeof(regions.mine));
	return regions;
}

static void write_and_read_back(struct node *node, struct regions regions)
{
	static unsigned int seed = 100;
	struct buffer out = new_buffer(node, .len = RENDEZVOUS_LEN, .seed = ++seed);
	struct buffer in = new_buffer(node, .len = RENDEZVOUS_LEN);

	start_write(node, .buf = out, .remote = regions.theirs);
	await_sent(node, out);
	start_read(node, .buf = in, .remote = regions.theirs);
	await_sent(node, in);
	require(holds(in, seed));

	/* Each side looks at its own region between the other's write and its next. */
	trade_messages(node, TINY_LEN);
	require(holds(regions.mine, seed));
	trade_messages(node, TINY_LEN);
}

static void await_move(struct node *node, const char *device, uint32_t flags)
{
	struct fi_keel_peer_entry entry = await_peer_outcome(node, FI_KEEL_PEER_MOVED);

	must(strcmp(entry.device, device));
	require_eq(entry.flags, flags);
}

void keys_work_on_either_rail(void)
{
	struct node *node = meet(FI_EP_RDM, FI_RMA);
	struct regions early = trade_regions(node, "early"), late;
	int64_t start;

	write_and_read_back(node, early);

	in_case("on the second rail");
	ask_script("silence-first");
	start = now_ms();
	write_and_read_back(node, early);
	require_within(start, RESUME_BOUND_MS, "written and read on the second rail");
	await_move(node, "rxe1", FI_KEEL_PATH_SPARE);
	late = trade_regions(node, "late");
	write_and_read_back(node, late);

	in_case("back on the first rail");
	ask_script("mend");
	await_move(node, "rxe0", 0);
	write_and_read_back(node, early);
	write_and_read_back(node, late);
	keep_step("end");
}

void receive_fails_when_its_peer_loses_power(void)
{
	const int timeout_ms = 3000;
	struct buffer in;
	struct completion done;
	struct node *node;
	int64_t start;

	must(setenv("FI_KEEL_PEER_TIMEOUT", "3s", 1));
	node = meet(FI_EP_RDM, FI_DIRECTED_RECV);
	in = new_buffer(node, .len = EAGER_LEN);
	if (is_near)
		start_recv(node, .buf = in, .peer = &node->peer);

	/* Silence alone is no failure. */
	sleep_ms(timeout_ms + 1000);
	require_quiet(node->rx_cq);
	require_no_peer_entry(node);

	ask_script("power-off");
	require(is_near);
	start = now_ms();
	done = next_completion(node->rx_cq);
	/* The next keepalive is due within a quarter of the timeout. */
	require_within(start, timeout_ms / 4 + NOTICE_BOUND_MS + timeout_ms, "the receive failed");
	require(done.context == in.data);
	require(done.err);
	require_eq(await_peer_outcome(node, FI_KEEL_PEER_FAILED).err, done.err);
	require_quiet(node->rx_cq);
	require_no_peer_entry(node);
}
