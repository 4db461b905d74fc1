/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection requests and responses from a peer that is not keel, or is another version of it. */
#include "scene.h"

#define NOT_KEEL "the peer is not a keel endpoint of this type"
#define SPEAKS_VERSION(n) "speaks version " #n " of keel's protocol, and this host version 2"

struct wrong_frame {
	const char *name;
	struct private_data data;
	const char *logged;
};

#define WRONG_FRAMES 9

static struct private_data with_byte(struct private_data data, size_t at, uint8_t value)
{
	data.bytes[at] = value;
	return data;
}

/* The request that keel 0.1.0 was recorded to send. A response of version 1 has the same layout. */
static struct private_data version_1_request(const struct scene *scene)
{
	static const struct private_data msg = { 8, "\x00\xee\x6b\x4d\x01\x02\x68\x69" };
	static const struct private_data framed = { 10,
						    "\x00\xee\x6b\x46\x01\x04\x68\x69\x0f\x01" };
	const struct wire_name name = wire_name_of(scene->mock->name);
	struct private_data dgram = { 22, "\x00\xee\x6b\x44\x01\x10"
					  "\x11\0\0\0\x04\x03\x02\x01\0\x04\0\0" };
	struct private_data rdm = { 54, "\x00\xee\x6b\x52\x01\x30"
					"\x01\x02\x03\x04\x05\x06\x07\x08\0\0\0\0\0\0\0\0"
					"\x01\0\0\0\0\0\0\0\0\x20\0\0\0\x24" };

	switch (scene->service) {
	case 'M':
		return msg;
	case 'F':
		return framed;
	case 'D':
		memcpy(dgram.bytes + FRAME_SIZE + 12, &name.port, sizeof(name.port));
		return dgram;
	default:
		memcpy(rdm.bytes + FRAME_SIZE + 30, &name.port, sizeof(name.port));
		memcpy(rdm.bytes + FRAME_SIZE + 32, name.host, sizeof(name.host));
		return rdm;
	}
}

static void list_wrong_frames(const struct scene *scene, struct wrong_frame *list)
{
	const struct private_data good = good_frame(scene->mock, scene->service);
	const struct private_data newer = with_byte(good, FRAME_VERSION, 3);
	const struct wrong_frame frames[WRONG_FRAMES] = {
		{ "no data", { 0 }, NOT_KEEL },
		{ "text", { 14, "GET / HTTP/1.0" }, NOT_KEEL },
		{ "half a frame", { 3, { 0x00, 0xee, 0x6b } }, NULL },
		{ "a wrong magic number", with_byte(good, 2, 'j'), NOT_KEEL },
		{ "another service",
		  with_byte(good, FRAME_SERVICE, scene->service == 'M' ? 'F' : 'M'), NOT_KEEL },
		{ "too great a length", with_byte(good, FRAME_LENGTH, 51), NOT_KEEL },
		{ "version 1", version_1_request(scene), SPEAKS_VERSION(1) },
		{ "a later version", newer, SPEAKS_VERSION(3) },
		{ "a later version's service", with_byte(newer, FRAME_SERVICE, 'X'),
		  SPEAKS_VERSION(3) },
	};

	memcpy(list, frames, sizeof(frames));
}

static void on_each_service(void (*check)(struct scene *scene))
{
	log_capture();
	for (const char *service = "RMFD"; *service; service++) {
		struct scene *scene;

		if (*service == 'D' && !is_offered(FI_EP_DGRAM))
			continue;
		scene = scene_open(*service);
		check(scene);
		scene_close(scene);
	}
}

/* The rejection tells the other side which version this is, so that it can log both too. */
static void require_rejected(struct scene *scene, struct private_data data)
{
	const struct private_data own = frame(scene->service, NULL, 0);

	require(!mock_connect(scene->mock, scene->target, data));
	must(memcmp(scene->mock->peer_data.bytes, own.bytes, FRAME_LENGTH));
	require_unharmed(scene);
}

static void refuses_requests(struct scene *scene)
{
	struct wrong_frame wrong[WRONG_FRAMES];

	list_wrong_frames(scene, wrong);
	for (size_t i = 0; i < WRONG_FRAMES; i++) {
		int before = wrong[i].logged ? log_count(wrong[i].logged) : 0;

		in_case("service %c, %s", scene->service, wrong[i].name);
		require_rejected(scene, wrong[i].data);
		if (wrong[i].logged)
			require_eq(log_count(wrong[i].logged), before + 1);
	}
	in_case("service %c, too little in the frame", scene->service);
	if (scene->service != 'M')
		require_rejected(scene, frame(scene->service, "x", 1));
}

TEST(handshakes, a_foreign_request_is_rejected_with_a_reason)
{
	on_each_service(refuses_requests);
}

/* A new node, which asks for a connection. */
static struct node *call(struct scene *scene, struct name name)
{
	struct node *node = node_open(&scene->config);

	if (scene->listener) {
		must(fi_connect(node->ep, &name.addr, NULL, 0));
	} else {
		node_learn(node, name);
		start_send(node, .context = node);
	}
	return node;
}

static struct node *call_mock(struct scene *scene)
{
	struct node *node = call(scene, scene->mock->name);

	mock_await_request(scene->mock);
	return node;
}

static int await_failure(struct scene *scene, struct node *node)
{
	int error = scene->listener ? next_event(node->eq).err : next_completion(node->tx_cq).err;

	release(&node->ep->fid);
	require_unharmed(scene);
	return error;
}

static void require_refused_by_version(struct scene *scene, uint8_t version, const char *logged)
{
	int before = log_count(logged);
	struct node *node;

	in_case("service %c, rejected by version %u", scene->service, version);
	node = call_mock(scene);
	mock_reject(scene->mock, with_byte(frame(scene->service, NULL, 0), FRAME_VERSION, version));
	require_eq(await_failure(scene, node), FI_ECONNREFUSED);
	require_eq(log_count(logged), before + 1);
}

static void refuses_responses(struct scene *scene)
{
	struct wrong_frame wrong[WRONG_FRAMES];
	struct node *node;
	int before;

	list_wrong_frames(scene, wrong);
	mock_listen(scene->mock);
	for (size_t i = 0; i < WRONG_FRAMES; i++) {
		in_case("service %c, accepted with %s", scene->service, wrong[i].name);
		before = wrong[i].logged ? log_count(wrong[i].logged) : 0;
		node = call_mock(scene);
		mock_accept(scene->mock, wrong[i].data);
		require_eq(await_failure(scene, node), FI_ECONNREFUSED);
		require(!wrong[i].logged || log_count(wrong[i].logged) > before);
	}
	require_refused_by_version(scene, 1, SPEAKS_VERSION(1));
	require_refused_by_version(scene, 3, SPEAKS_VERSION(3));

	in_case("service %c, accepted with too little in the frame", scene->service);
	if (scene->service == 'M')
		return;
	node = call_mock(scene);
	mock_accept(scene->mock, frame(scene->service, "x", 1));
	require(await_failure(scene, node));
}

TEST(handshakes, a_foreign_response_fails_the_connection_with_a_reason)
{
	on_each_service(refuses_responses);
}

static void require_reason(struct scene *scene, const void *data, size_t len, int reason)
{
	require_rejected(scene, frame('R', data, len));
	require_eq(scene->mock->peer_data.bytes[FRAME_LENGTH], 1);
	require_eq(scene->mock->peer_data.bytes[FRAME_SIZE], reason);
}

TEST(handshakes, a_hello_that_cannot_work_is_malformed)
{
	struct scene *scene = (log_capture(), scene_open('R'));
	const struct hello good = hello_of(scene->mock);
	struct hello hellos[] = { good, good, good };
	struct wire_name probe[] = { wire_name_of(scene->mock->name), wire_name_of(scene->target) };

	hellos[0].session = 0;
	hellos[1].port = 0;
	hellos[2].credits = 2;
	for (size_t i = 0; i < ARRAY_SIZE(hellos); i++) {
		in_case("hello %zu", i);
		require_reason(scene, &hellos[i], sizeof(good), REJECT_MALFORMED);
	}
	require_reason(scene, &good, sizeof(good) - 1, REJECT_MALFORMED);
	require_eq(log_count("its hello is malformed"), ARRAY_SIZE(hellos) + 1);

	in_case("path probes");
	require_reason(scene, probe, sizeof(probe), REJECT_HERE);
	probe[1] = probe[0];
	require_reason(scene, probe, sizeof(probe), REJECT_NOT_HERE);
	scene_close(scene);
}

static struct private_data with_extensions(struct hello hello)
{
	hello.flags |= HELLO_UNKNOWN_FLAGS;
	return frame('R', &hello, sizeof(hello));
}

TEST(handshakes, a_request_with_unknown_flags_is_accepted)
{
	struct scene *scene = scene_open('R');

	require(mock_connect(scene->mock, scene->target, with_extensions(hello_of(scene->mock))));
	mock_send(scene->mock, &(struct header){ PKT_ACK, .flags = HEADER_ACK_REQ },
		  sizeof(struct header));
	await_ack(scene->mock, 1);
	scene_close(scene);
}

TEST(handshakes, a_response_with_unknown_flags_is_accepted)
{
	struct scene *scene = scene_open('R');
	struct mock *mock = scene->mock;
	struct hello request, response = hello_of(mock);
	struct node *node;

	mock_listen(mock);
	node = call_mock(scene);
	memcpy(&request, mock->peer_data.bytes + FRAME_SIZE, sizeof(request));
	response.your_session = request.session;
	response.epoch = request.epoch;
	mock_accept(mock, with_extensions(response));
	await_packet(mock, PKT_EAGER);
	mock_send(mock, &(struct header){ PKT_ACK, .ack = mock->received }, sizeof(struct header));
	await_success(node->tx_cq, node);
	scene_close(scene);
}

TEST(handshakes, framed_parameters_that_cannot_work_fail_the_connection)
{
	struct scene *scene = scene_open('F');
	struct event request;
	struct node *node;

	mock_request(scene->mock, scene->target, frame('F', (uint8_t[]){ 2, 0 }, 2));
	request = await_event(scene->listener->eq, FI_CONNREQ, &scene->listener->pep->fid);
	node = server_open(scene->listener, &request);
	must(fi_accept(node->ep, NULL, 0));
	poll_until(scene->mock, scene->mock->connected || scene->mock->ended);
	require_eq(await_failure(scene, node), FI_ECONNABORTED);
	scene_close(scene);
}

TEST(handshakes, unlike_kinds_of_keel_refuse_each_other_and_both_say_why)
{
	struct scene *scenes[3];

	log_capture();
	scenes[0] = scene_open('M');
	scenes[1] = scene_open('F');
	scenes[2] = scene_open('R');
	for (size_t i = 0; i < ARRAY_SIZE(scenes) * ARRAY_SIZE(scenes); i++) {
		struct scene *from = scenes[i / ARRAY_SIZE(scenes)],
			     *to = scenes[i % ARRAY_SIZE(scenes)];
		int before = log_count(NOT_KEEL);
		struct node *node;

		if (from == to)
			continue;
		in_case("from %c to %c", from->service, to->service);
		node = call(from, to->target);
		require_eq(await_failure(from, node), FI_ECONNREFUSED);
		require_eq(log_count(NOT_KEEL), before + 2);
		require_unharmed(to);
	}
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++)
		scene_close(scenes[i]);
}
