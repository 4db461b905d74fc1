/* SPDX-License-Identifier: BSD-2-Clause */
/* More verdicts than the EQ has room for, with nobody reading it. On the simulator. */
#include "../common/process.h"
#include "../sim/sim.h"
#include "dgram.h"

#define BATCH ((size_t)100)
#define FILLING (20 * BATCH)
#define FLOOD (200 * BATCH)
/* Far less than the flood's entries would take, at over 200 bytes each. */
#define ALLOWED_GROWTH (64 * KIB)

static void flood(struct pair pair, struct buffer out, struct buffer in, size_t count)
{
	for (size_t sent = 0; sent < count; sent += BATCH) {
		for (size_t i = 0; i < BATCH; i++) {
			start_recv(pair.b, .buf = in);
			start_send(pair.a, .buf = out, .call = CALL_INJECT);
		}
		await_successes(pair.b->rx_cq, BATCH);
	}
}

static uint64_t dropped_by(struct fid_eq *eq)
{
	uint64_t dropped;

	must(fi_get_val(&eq->fid, FI_KEEL_EQ_DROPPED, &dropped));
	return dropped;
}

/* The count of entries that the EQ has taken or dropped. */
static uint64_t sequence_of(struct fid_eq *eq)
{
	struct fi_keel_port ports[8];
	struct fi_keel_list list = { ports, sizeof(*ports), ARRAY_SIZE(ports), 0 };

	must(fi_get_val(&eq->fid, FI_KEEL_PORTS, &list));
	return list.sequence;
}

static struct fi_keel_entry take_entry(struct fid_eq *eq, uint32_t wanted)
{
	union {
		struct fi_keel_entry head;
		char room[FI_KEEL_ENTRY_MAX];
	} entry;
	uint32_t event;

	require(fi_eq_read(eq, &event, &entry, sizeof(entry), 0) > 0);
	require_eq(event, wanted);
	return entry.head;
}

TEST(flood, memory_stays_flat_drops_are_counted_and_no_failure_or_port_entry_is_lost)
{
	struct pair pair = open_dgram_pair(.checksums = true);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);
	struct fid_eq *eq = pair.b->eq;
	uint64_t dropped;
	size_t heap;

	subscribe_to_verdicts(pair.b, FI_KEEL_SUB_ALL);
	flood(pair, out, in, FILLING);
	heap = heap_in_use();
	flood(pair, out, in, FLOOD);
	require(heap_in_use() < heap + ALLOWED_GROWTH);
	dropped = dropped_by(eq);
	require(dropped >= FLOOD && dropped < FILLING + FLOOD);

	start_recv(pair.b, .buf = in);
	sim("corrupt 1 %zu", 8 * HEADERS_LEN);
	start_send(pair.a, .buf = out);
	await_error(pair.b->rx_cq, in.data, FI_ECRC);
	sim("carrier sim0:1 down");
	spin_until(sequence_of(eq) == FILLING + FLOOD + 2);

	for (uint64_t nth = 1; nth <= FILLING + FLOOD - dropped; nth++)
		require_eq(take_entry(eq, FI_KEEL_CSUM_PASSED).sequence, nth);
	require_eq(take_entry(eq, FI_KEEL_CSUM_FAILED).sequence, FILLING + FLOOD + 1);
	require_eq(take_entry(eq, FI_KEEL_PORT_DOWN).dropped, dropped);
	require_no_verdict(pair.b);
}
