/* SPDX-License-Identifier: BSD-2-Clause */
/* What each operation costs when N of them are outstanding with one peer. */
#include "growth.h"
#include "hold.h"

static void send_all(const struct scene *scene, void *buf, size_t len, uint64_t flags)
{
	for (size_t i = 0; i < scene->crowd; i++) {
		const struct fi_msg_tagged msg = { &(struct iovec){ buf, len }, .iov_count = 1,
						   .addr = scene->talker->peer, .tag = 1 + i,
						   .context = fabric_context(scene->talker) };
		ssize_t ret;

		while ((ret = fi_tsendmsg(scene->talker->ep, &msg, flags)) == -FI_EAGAIN)
			port_poll(&scene->hub->port);
		FABRIC(ret);
		/* Fences are to pile up. */
		if (!(flags & FI_FENCE))
			port_poll(&scene->hub->port);
	}
}

static void count_burst(struct scene *scene, const char *figure, size_t len, uint64_t flags)
{
	struct port *hub = &scene->hub->port, *talker = &scene->talker->port;
	uint64_t sent = talker->sent + scene->crowd, received = hub->received + scene->crowd;
	void *out = allocate(len), *in = allocate(len);

	hold_control_thread();
	begin_count();
	CALLGRIND_TOGGLE_COLLECT;
	send_all(scene, out, len, FI_COMPLETION | flags);
	for (size_t i = 0; i < scene->crowd; i++)
		hub->stack->post_recv(hub, in, len, 1 + i);
	port_await(hub, talker, 0, received);
	port_await(talker, hub, sent, 0);
	CALLGRIND_TOGGLE_COLLECT;
	dump_count(figure, scene->crowd, (int)scene->crowd);
	release_control_thread();
}

/* All receives are posted first, so in a long burst they are indexed. */
static void count_window(const struct scene *scene)
{
	struct port *hub = &scene->hub->port;
	uint64_t received = hub->received + scene->crowd;
	static uint64_t word;

	begin_count();
	CALLGRIND_TOGGLE_COLLECT;
	for (size_t i = 0; i < scene->crowd; i++)
		hub->stack->post_recv(hub, &word, WORD, 1 + i);
	for (size_t i = 0; i < scene->crowd; i++) {
		port_send(&scene->talker->port, hub, &word, WORD, 1 + i);
		port_poll(&scene->talker->port);
		port_poll(hub);
	}
	port_await(hub, NULL, 0, received);
	CALLGRIND_TOGGLE_COLLECT;
	dump_count("window", scene->crowd, (int)scene->crowd);
}

void measure_bursts(void)
{
	struct scene scenes[] = { growth_open_scene(options.crowd, NULL),
				  growth_open_scene(options.crowd * GROWTH, NULL) };

	for (size_t i = 0; i < COUNT_OF(scenes); i++) {
		/* Short, since callgrind may stall them for so long that keel copies them. */
		count_burst(&scenes[i], "rendezvous", KIB, FI_MATCH_COMPLETE);
		count_burst(&scenes[i], "fence", WORD, FI_FENCE);
		count_window(&scenes[i]);
	}
}
