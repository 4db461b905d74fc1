/* SPDX-License-Identifier: BSD-2-Clause */
#include "handshakes.h"

#include <string.h>

/* What fits a request on every transport. */
#define LONGEST 56

/* A handshake's first byte. Each change is two more: an offset, and the bits to flip there. */
enum {
	CHANGES = 0x07,
	RAW = 1 << 3,
	OTHER_LENGTH = 1 << 4,
	PATH_PROBE = 1 << 5,
	REJECT = 1 << 6,
};

static struct private_data good_private_data(struct trial *trial, uint8_t choices)
{
	const struct stage *stage = trial->stage;
	const uint8_t ud_address[16] = { 1, [9] = 4, [12] = 1 };

	if (stage->service == 'D')
		return frame('D', ud_address, sizeof(ud_address));
	if (stage->service != 'R')
		return good_frame(trial->mock, stage->service);
	if (choices & PATH_PROBE) {
		const struct wire_name names[] = { wire_name_of(trial->mock->name),
						   wire_name_of(name_of(&trial->ep->fid)) };

		return frame('R', names, sizeof(names));
	}
	trial->hello.epoch++;
	return frame('R', &trial->hello, sizeof(trial->hello));
}

static struct private_data take_private_data(struct trial *trial, uint8_t choices)
{
	struct private_data data = good_private_data(trial, choices);

	if (choices & (RAW | OTHER_LENGTH))
		data.len = take_byte(trial) % (LONGEST + 1);
	if (choices & RAW)
		take_bytes(trial, data.bytes, data.len);
	for (int i = 0; i < (choices & CHANGES); i++) {
		size_t at = take_byte(trial) % LONGEST;

		data.bytes[at] ^= take_byte(trial);
	}
	return data;
}

/* So that the mock's next hello resumes the session. */
static void learn_session(struct trial *trial)
{
	memcpy(&trial->hello.your_session, trial->mock->peer_data.bytes + FRAME_SIZE,
	       sizeof(uint64_t));
}

static bool has_event(struct fid_eq *eq)
{
	uint64_t raw[MAX_CM_DATA / sizeof(uint64_t)];
	uint32_t type;

	return fi_eq_read(eq, &type, raw, sizeof(raw), 0) != -FI_EAGAIN;
}

/* Whatever is sent, the handshake comes to an end. */
static void await_outcome(struct trial *trial)
{
	struct mock *mock = trial->mock;

	poll_until(mock, (trial_poll(trial), mock->connected || mock->ended));
	if (trial->stage->listener && mock->connected)
		poll_until(mock, has_event(trial->stage->node->eq));
}

void fuzz_request(struct trial *trial)
{
	const struct listener *listener = trial->stage->listener;
	struct private_data data = take_private_data(trial, take_byte(trial));

	mock_request(trial->mock, name_of(listener ? &listener->pep->fid : &trial->ep->fid), data);
	await_outcome(trial);
	if (trial->mock->connected)
		learn_session(trial);
}

void fuzz_response(struct trial *trial)
{
	uint8_t choices = take_byte(trial);
	struct private_data data = take_private_data(trial, choices);
	struct mock *mock = trial->mock;

	/* An endpoint that was rejected may have connected again before it was closed. */
	do {
		mock_disconnect(mock);
		mock_poll(mock);
	} while (mock->id);
	if (trial->stage->listener)
		must(fi_connect(trial->ep, &mock->name.addr, NULL, 0));
	else
		must(fi_send(trial->ep, NULL, 0, NULL, trial->peer, trial_new_operation(trial, 1)));
	mock_await_request(mock);
	learn_session(trial);
	if (choices & REJECT)
		mock_reject(mock, data);
	else
		mock_accept(mock, data);
	if (!(choices & REJECT) && trial->stage->service != 'D')
		await_outcome(trial);
	else if (trial->stage->listener)
		poll_until(mock, has_event(trial->stage->node->eq));
	else
		sleep_ms(1);
}
