/* SPDX-License-Identifier: BSD-2-Clause */
#include "meeting.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* The other side may still be starting, on a guest that has read none of its libraries. */
#define NOTE_PATIENCE_MS (3 * PATIENCE_MS)

bool is_near;

static void leave_note(const char *name, const void *data, size_t len)
{
	char path[NAME_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s.%s", name, is_near ? "near" : "far");
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	require(fd >= 0);
	require_eq(write(fd, data, len), len);
	close(fd);
}

static bool read_note(const char *path, void *data, size_t len)
{
	int fd = open(path, O_RDONLY);
	bool whole;

	if (fd < 0)
		return false;
	whole = read(fd, data, len) == (ssize_t)len;
	close(fd);
	return whole;
}

static void await_note(const char *name, const char *author, void *data, size_t len)
{
	int64_t deadline = now_ms() + NOTE_PATIENCE_MS;
	char path[NAME_MAX];

	snprintf(path, sizeof(path), "%s.%s", name, author);
	while (!read_note(path, data, len)) {
		progress();
		progress_events();
		sleep_ms(10);
		yield_before(deadline, __FILE__, __LINE__, path);
	}
}

void trade_notes(const char *name, const void *mine, void *theirs, size_t len)
{
	leave_note(name, mine, len);
	await_note(name, is_near ? "far" : "near", theirs, len);
}

void keep_step(const char *name)
{
	char nothing = 0;

	trade_notes(name, &nothing, &nothing, 0);
}

void ask_script(const char *action)
{
	char nothing;

	keep_step(action);
	await_note(action, "done", &nothing, 0);
}

static struct config on_first_rail(enum fi_ep_type type, uint64_t caps)
{
	struct config config = { .type = type, .caps = caps };

	if (type == FI_EP_RDM)
		config.events = FI_KEEL_SUB_PEERS;
	must(fi_getinfo(API_VERSION, is_near ? "192.0.2.1" : "192.0.2.2", NULL, FI_SOURCE,
			hints_for(&config), &config.info));
	own_info(config.info);
	return config;
}

struct node *open_on_first_rail(uint64_t caps)
{
	const struct config config = on_first_rail(FI_EP_RDM, caps);

	return node_open(&config);
}

static struct node *meet_on_rdm(const struct config *config)
{
	struct node *node = node_open(config);
	struct name mine = name_of(&node->ep->fid), theirs;

	trade_notes("name", &mine, &theirs, sizeof(mine));
	node_learn(node, theirs);
	return node;
}

static struct node *meet_on_msg(const struct config *config)
{
	struct name mine = { 0 }, theirs;
	struct node *node;

	if (is_near) {
		struct listener *listener = listener_open(config);
		struct event request;

		mine = name_of(&listener->pep->fid);
		trade_notes("name", &mine, &theirs, sizeof(mine));
		request = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
		node = server_open(listener, &request);
		must(fi_accept(node->ep, NULL, 0));
	} else {
		node = node_open(config);
		trade_notes("name", &mine, &theirs, sizeof(mine));
		must(fi_connect(node->ep, &theirs.addr, NULL, 0));
	}
	await_event(node->eq, FI_CONNECTED, &node->ep->fid);
	return node;
}

struct node *meet(enum fi_ep_type type, uint64_t caps)
{
	struct config config = on_first_rail(type, caps);
	struct node *node = type == FI_EP_RDM ? meet_on_rdm(&config) : meet_on_msg(&config);

	trade_messages(node, TINY_LEN);
	return node;
}

void trade_messages(struct node *node, size_t len)
{
	static unsigned int seed;
	struct buffer out = new_buffer(node, .len = len, .seed = ++seed);
	struct buffer in = new_buffer(node, .len = len);

	start_recv(node, .buf = in);
	start_send(node, .buf = out);
	await_received(node, in, out);
	await_sent(node, out);
}

void require_within(int64_t since, int64_t bound_ms, const char *what)
{
	int64_t taken = now_ms() - since;

	printf("%s: %s after %" PRId64 " ms\n", is_near ? "near" : "far", what, taken);
	if (taken > bound_ms)
		fail("that is more than %" PRId64 " ms", bound_ms);
}
