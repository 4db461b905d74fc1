/* SPDX-License-Identifier: BSD-2-Clause */
#include "scene.h"

#include <rdma/fi_ext_keel.h>
#include <string.h>

#include "../../lab/sim/control.h"

#pragma weak keel_sim_control

long simulate(const char *command)
{
	long result;

	require(keel_sim_control);
	result = keel_sim_control(command);
	require(result >= 0);
	return result;
}

static struct config config_for(char service)
{
	if (service == 'D')
		return (struct config){ .type = FI_EP_DGRAM };
	return (struct config){ .type = service == 'R' ? FI_EP_RDM : FI_EP_MSG,
				.caps = service == 'M' ? 0 : FI_TAGGED | FI_RMA | FI_ATOMIC };
}

/* Where keel matches messages, a send can wait for its receive, as an unfinished rendezvous. */
static bool can_wait(const struct scene *scene)
{
	return scene->service == 'R' || scene->service == 'F';
}

static void start_healthy_message(struct scene *scene)
{
	scene->out = fill(scene->out, scene->out.seed + 1);
	if (can_wait(scene))
		start_send(scene->healthy.a, .buf = scene->out);
}

static void finish_healthy_message(struct scene *scene)
{
	start_recv(scene->healthy.b, .buf = scene->in);
	if (!can_wait(scene))
		start_send(scene->healthy.a, .buf = scene->out);
	await_received(scene->healthy.b, scene->in, scene->out);
	await_sent(scene->healthy.a, scene->out);
}

struct scene *scene_open(char service)
{
	struct scene *scene = scratch(sizeof(*scene));
	size_t len = service == 'D' ? TINY_LEN : RENDEZVOUS_LEN;

	scene->service = service;
	scene->config = config_for(service);
	if (scene->config.type == FI_EP_MSG) {
		scene->listener = listener_open(&scene->config);
		scene->healthy =
			listener_accept(scene->listener, client_connect(scene->listener, NULL, 0));
		scene->target = name_of(&scene->listener->pep->fid);
	} else {
		scene->healthy = pair_open(&scene->config);
		scene->target = name_of(&scene->healthy.b->ep->fid);
	}
	pair_warm(scene->healthy);
	scene->mock = mock_open(scene->target, service == 'D' ? RDMA_PS_UDP : RDMA_PS_TCP);
	scene->out = new_buffer(scene->healthy.a, .len = len);
	scene->in = new_buffer(scene->healthy.b, .len = len);
	start_healthy_message(scene);
	return scene;
}

void require_unharmed(struct scene *scene)
{
	finish_healthy_message(scene);
	start_healthy_message(scene);
}

/* keel may be calling an earlier session of the mock's, and then says to try again. */
static void start_session(struct scene *scene)
{
	const uint8_t *reason = &scene->mock->peer_data.bytes[FRAME_SIZE];
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (!mock_connect(scene->mock, scene->target, good_frame(scene->mock, 'R'))) {
		require(*reason == REJECT_CROSSING || *reason == REJECT_BUSY);
		mock_nap(deadline, "keel to accept a request");
	}
}

/* Otherwise closing the endpoint would wait some seconds for the mock to come back. */
static void close_mocks_session(struct scene *scene)
{
	start_session(scene);
	mock_send(scene->mock, &(struct header){ PKT_ACK, .flags = HEADER_ACK_REQ },
		  sizeof(struct header));
	await_ack(scene->mock, 1);
	mock_send(scene->mock, &(struct header){ .type = PKT_CLOSE }, sizeof(struct header));
	mock_await_end(scene->mock);
}

void scene_close(struct scene *scene)
{
	in_case("service %c, at the end", scene->service);
	finish_healthy_message(scene);
	if (scene->listener) {
		/* The next request is this client's, so the application has heard of no other. */
		pair_warm(
			listener_accept(scene->listener, client_connect(scene->listener, NULL, 0)));
	} else if (scene->service == 'R') {
		struct fi_keel_peer_totals totals;

		must(fi_get_val(&scene->healthy.a->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
		require_eq(totals.attempts, 1);
		close_mocks_session(scene);
	}
	mock_close(scene->mock);
}

struct node *scene_admit_mock(struct scene *scene)
{
	struct node *node = scene->healthy.b;
	struct mock *mock = scene->mock;
	struct event request;

	if (!scene->listener) {
		start_session(scene);
		node_learn(node, mock->name);
		return node;
	}
	mock_request(mock, scene->target, good_frame(mock, scene->service));
	request = await_event(scene->listener->eq, FI_CONNREQ, &scene->listener->pep->fid);
	node = server_open(scene->listener, &request);
	must(fi_accept(node->ep, NULL, 0));
	poll_until(mock, mock->connected);
	await_event(node->eq, FI_CONNECTED, &node->ep->fid);
	return node;
}

void send_packet(struct mock *mock, struct header header, const uint64_t *body, int len)
{
	static struct packet packet;

	packet = (struct packet){ .header = header };
	if (body)
		memcpy(packet.body, body, RNDV_SIZE);
	mock_send(mock, &packet, sizeof(header) + len);
}

struct node *admit_again(struct scene *scene, struct node *old, const struct buffer *out)
{
	struct node *node = scene_admit_mock(scene);

	if (out)
		await_error(old->tx_cq, out->data, scene->listener ? FI_ECANCELED : FI_ECONNRESET);
	return node;
}

void on_rdm_and_framed(void (*check)(struct scene *scene, struct node *node))
{
	for (const char *service = "RF"; *service; service++) {
		struct scene *scene = scene_open(*service);

		in_case("service %c", *service);
		check(scene, scene_admit_mock(scene));
		scene_close(scene);
	}
}
