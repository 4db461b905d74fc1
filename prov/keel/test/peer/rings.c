/* SPDX-License-Identifier: BSD-2-Clause */
#include "rings.h"

#include <string.h>

enum {
	CHANGES = 0x07,
	NO_CMA = 1 << 3,
};

enum memory_step {
	ANY_RECORD,
	POOLED_RECORD,
	OFFER,
	OWN_WORD,
	KEELS_WORD,
	DOORBELL,
	OLD_RECORD,
	MEMORY_STEPS
};

void fuzz_greeting(struct trial *trial)
{
	uint8_t choices = take_byte(trial);
	struct greeting *greeting;

	trial_close_local(trial);
	trial->hello.epoch++;
	trial->local = local_mock_open(name_of(&trial->ep->fid), trial->hello);
	greeting = &trial->local->own.greeting;
	for (int i = 0; i < (choices & CHANGES); i++) {
		size_t at = offsetof(struct greeting, doorbell_index);

		at += take_byte(trial) % (sizeof(*greeting) - at);
		((uint8_t *)greeting)[at] ^= take_byte(trial);
	}
	/* keel writes near this address, which is in its own process. So it is right, or 0. */
	if (choices & NO_CMA)
		greeting->ring_addr = 0;
	if (local_mock_greet(trial->local))
		trial->hello.your_session = trial->local->keel.greeting.hello.session;
}

/* For the same reason, an offer has its destination in the mock's region. */
static void write_record(struct trial *trial, struct record *record)
{
	if (record->flags == RECORD_OFFER) {
		record->offer.to = (uintptr_t)trial->mock->memory->region;
		record->offer.len %= MOCK_BUFFER + 1;
		trial->local->own.ring->ticket = record->offer.ticket;
	}
	local_mock_write(trial->local, record);
}

static uint64_t latest_address(const struct local_mock *local)
{
	const struct record *record = &local->received[(local->received_count - 1) % MOCK_RECEIVES];

	return ((const struct packet *)record->bytes)->body[RNDV_ADDRESS];
}

static void change_word(struct trial *trial, struct ring *ring)
{
	void *const words[] = { &ring->head,	      &ring->is_polling, &ring->token,
				&ring->room_requests, &ring->closed,	 &ring->ticket,
				&ring->offer_result };

	take_bytes(trial, words[take_byte(trial) % ARRAY_SIZE(words)], sizeof(uint32_t));
}

void fuzz_memory(struct trial *trial, uint8_t choice)
{
	struct local_mock *local = trial->local;
	struct record record = { .header_len = sizeof(struct header) };

	if (!local->connected)
		return;
	switch (choice % MEMORY_STEPS) {
	case ANY_RECORD:
		take_bytes(trial, &record.len, RECORD_HEAD / 2);
		take_bytes(trial, record.bytes, take_byte(trial) % SLOT_SIZE);
		write_record(trial, &record);
		break;
	case POOLED_RECORD:
		record.flags = RECORD_POOLED | (take_byte(trial) & (RECORD_PIECE | RECORD_MORE));
		record.pooled.header.type = PKT_EAGER;
		take_bytes(trial, &record.pooled.offset, 2 * sizeof(uint32_t));
		write_record(trial, &record);
		break;
	case OFFER:
		record.flags = RECORD_OFFER;
		record.offer.ticket = 1;
		record.offer.from = latest_address(local) + (int8_t)take_byte(trial);
		take_bytes(trial, &record.offer.len, sizeof(uint16_t));
		write_record(trial, &record);
		break;
	case OWN_WORD:
	case KEELS_WORD:
		change_word(trial,
			    choice % MEMORY_STEPS == OWN_WORD ? local->own.ring : local->keel.ring);
		local_mock_ring(local);
		break;
	case DOORBELL:
		take_bytes(trial, &local->keel.segment->rung[take_byte(trial) % 64], 1);
		local->keel.segment->summary = UINT64_MAX;
		take_bytes(trial, &local->own.segment->wake_request, 1);
		break;
	default:
		local->own.position -= SLOT_SIZE * (local->own.position % RING_SIZE > 0);
	}
}
