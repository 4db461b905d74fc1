/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libFuzzer target for all that a peer can send. It is an application of an instrumented plug-in,
 * with a mock for a peer, so each input takes the paths that a real one would. An input is a byte
 * that chooses the service and who connects, a handshake, and steps. fabtests/suites/fuzz.sh builds
 * it.
 */
#include <stdlib.h>

#include "handshakes.h"
#include "messages.h"
#include "rings.h"
#include "sim/sim.h"

/* The first byte. */
enum {
	SERVICE = 0x03,
	ENDPOINT_CONNECTS = 1 << 2,
	LOCAL = 1 << 3, /* RDM, and the mock connects in shared memory */
};

/* A step's first byte. Below FIRST_CALL it is a packet, whose type is in the low bits. */
enum {
	TYPE = 0x0f,
	LINK_TYPE = 0x10,    /* adds PKT_LINK to the type */
	FIRST_MEMORY = 0x70, /* for a local mock */
	FIRST_CALL = 0x80,
	RECONNECT = 0xf8,
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char services[] = "RFMD";
static struct stage stages[SERVICE + 1];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	/* keel connects to made-up addresses. They lead nowhere on the simulator. */
	require(on_simulator());
	must(setenv("FI_KEEL_SHM", "yes", 1));
	must(setenv("FI_KEEL_CLOSE_TIMEOUT", "0", 1));
	must(setenv("FI_KEEL_UNEXPECTED_LIMIT", "64k", 1));
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
		if (services[i] != 'D' || is_offered(FI_EP_DGRAM))
			stage_open(&stages[i], services[i]);
	}
	return 0;
}

static void take_step(struct trial *trial)
{
	char service = trial->stage->service;
	uint8_t step = take_byte(trial);

	if (step >= RECONNECT && trial->local)
		fuzz_greeting(trial);
	else if (step >= RECONNECT && trial->mock == trial->stage->mock)
		fuzz_request(trial);
	else if (service != 'R' && service != 'F')
		return;
	else if (step >= FIRST_CALL)
		fuzz_call(trial, step - FIRST_CALL);
	else if (step >= FIRST_MEMORY && trial->local)
		fuzz_memory(trial, step - FIRST_MEMORY);
	else
		fuzz_packet(trial, (step & TYPE) | (step & LINK_TYPE ? PKT_LINK : 0));
	trial_poll(trial);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct trial trial = { .input = data, .left = size };
	uint8_t first = take_byte(&trial);
	const struct stage *stage = &stages[first & LOCAL ? 0 : first & SERVICE];
	bool connects = (first & ENDPOINT_CONNECTS) && !(first & LOCAL);

	if (!stage->node)
		return 0;
	trial.stage = stage;
	trial.mock = connects ? stage->listening_mock : stage->mock;
	trial.peer = connects ? stage->listening_mock_addr : stage->mock_addr;
	trial.hello = hello_of(trial.mock);
	trial.hello.session = 1;
	if (connects || !stage->listener)
		trial_open_endpoint(&trial, stage->node->info);
	if (first & LOCAL)
		fuzz_greeting(&trial);
	else
		(connects ? fuzz_response : fuzz_request)(&trial);
	while (trial.left)
		take_step(&trial);
	trial_end(&trial);
	return 0;
}
