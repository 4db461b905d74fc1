/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writes arrive and their acknowledgements do not. The near side is the target, which polls its
 * memory and resets each flag that it finds. The far side has two initiators, which also write to
 * one word in turn. Each round breaks both connections.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../common/atomic.h"
#include "scenarios.h"

#define INITIATORS 2
#define WORD sizeof(uint64_t)
/* No path MTU that a rail has is smaller, so each packet holds a flag. */
#define FLAG_SPACING KIB
#define AREA_LEN (256 * KIB)
#define FLAGS (AREA_LEN / FLAG_SPACING)

/* An initiator's area is written in these parts. rxe stops within the last, for want of acks. */
static const struct {
	size_t offset, len;
} parts[] = {
	{ 0, 1 },
	{ KIB, KIB },
	{ 2 * KIB, 4 * KIB + 1 },
	{ 7 * KIB, AREA_LEN - 7 * KIB },
};

#define FIRST_FLAG_OF_LAST_PART 7

/* What the target tells the initiators. */
struct plan {
	unsigned int rounds;
	struct buffer areas[INITIATORS], word;
};

struct target {
	struct node *node;
	struct plan plan;
	struct buffer expected;
	bool seen[INITIATORS][FLAGS];
	uint64_t word;
	unsigned int cut_writes;
};

static const char *numbered(const char *name, unsigned int number)
{
	static char text[32];

	snprintf(text, sizeof(text), "%s-%u", name, number);
	return text;
}

/* The initiators go first in turn. */
static unsigned int initiator_of(unsigned int round, unsigned int turn)
{
	return (round + turn) % INITIATORS;
}

static uint64_t word_of(unsigned int round, unsigned int turn)
{
	return (uint64_t)round * INITIATORS + turn;
}

static void poll_memory(struct target *target)
{
	uint64_t word = *(volatile uint64_t *)target->plan.word.data;

	if (word < target->word)
		fail("the word has gone back from %zu to %zu", (size_t)target->word, (size_t)word);
	target->word = word;
	for (unsigned int i = 0; i < INITIATORS; i++) {
		volatile uint8_t *area = target->plan.areas[i].data;

		for (size_t flag = 0; flag < FLAGS; flag++) {
			size_t at = flag * FLAG_SPACING;

			if (!area[at])
				continue;
			if (target->seen[i][flag])
				fail("byte %zu from initiator %u has landed twice", at, i);
			require_eq(area[at], target->expected.data[at]);
			area[at] = 0;
			target->seen[i][flag] = true;
		}
	}
}

static void await_message(struct target *target)
{
	struct completion done;

	start_recv(target->node, .context = target);
	spin_until((poll_memory(target), poll_completion(target->node->rx_cq, &done)));
	require_eq(-done.err, 0);
}

static void require_each_flag_seen(struct target *target, unsigned int initiator)
{
	struct buffer area = target->plan.areas[initiator];
	const size_t last = ARRAY_SIZE(parts) - 1;

	for (size_t flag = 0; flag < FLAGS; flag++) {
		require(target->seen[initiator][flag]);
		target->seen[initiator][flag] = false;
		area.data[flag * FLAG_SPACING] = target->expected.data[flag * FLAG_SPACING];
	}
	must(memcmp(area.data + parts[last].offset, target->expected.data + parts[last].offset,
		    parts[last].len));
	fill(area, 0);
}

static void watch_round(struct target *target, unsigned int round)
{
	fill(target->expected, round);
	ask_script(numbered("drop-acks", round));
	for (unsigned int turn = 0; turn < INITIATORS; turn++) {
		const bool *seen = target->seen[initiator_of(round, turn)];

		wait_until((poll_memory(target),
			    seen[FIRST_FLAG_OF_LAST_PART] && target->word == word_of(round, turn)));
		keep_step(numbered("landed", word_of(round, turn)));
	}
	keep_step(numbered("broken", round));
	poll_memory(target);
	for (unsigned int i = 0; i < INITIATORS; i++)
		target->cut_writes += !target->seen[i][FLAGS - 1];

	ask_script(numbered("pass-acks", round));
	for (unsigned int i = 0; i < INITIATORS; i++)
		await_message(target);
	poll_memory(target);
	for (unsigned int i = 0; i < INITIATORS; i++)
		require_each_flag_seen(target, i);
}

static void be_target(struct node *node)
{
	struct target target = { .node = node, .expected = new_buffer(node, .len = AREA_LEN) };
	struct plan unused;

	target.plan.rounds = number_from("FABTESTS_ROUNDS", 1);
	target.plan.word = new_region(node, .len = WORD);
	for (unsigned int i = 0; i < INITIATORS; i++)
		target.plan.areas[i] = new_region(node, .len = AREA_LEN);
	trade_notes("plan", &target.plan, &unused, sizeof(unused));
	await_message(&target);
	for (unsigned int round = 1; round <= target.plan.rounds; round++) {
		in_case("round %u", round);
		watch_round(&target, round);
	}
	printf("near: %u breaks, each with writes that had landed, and %u in the middle of one\n",
	       target.plan.rounds * INITIATORS, target.cut_writes);
	require(target.cut_writes);
}

static uint64_t suspensions(struct node *node)
{
	struct fi_keel_peer_totals totals;

	must(fi_get_val(&node->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
	return totals.suspended;
}

struct initiator {
	struct node *node;
	struct buffer source, word;
	uint64_t suspensions; /* before this round's */
};

static void send_message(struct node *node)
{
	start_send(node, .context = node, .flags = FI_DELIVERY_COMPLETE);
	await_success(node->tx_cq, node);
}

static void write_round(struct initiator *initiators, const struct plan *plan, unsigned int round)
{
	ask_script(numbered("drop-acks", round));
	for (unsigned int turn = 0; turn < INITIATORS; turn++) {
		unsigned int i = initiator_of(round, turn);
		struct initiator *own = &initiators[i];

		own->suspensions = suspensions(own->node);
		fill(own->source, round);
		start_write(own->node, .buf = with_word(own->word, word_of(round, turn)),
			    .remote = plan->word);
		for (size_t n = 0; n < ARRAY_SIZE(parts); n++)
			start_write(own->node,
				    .buf = slice(own->source, parts[n].offset, parts[n].len),
				    .remote = slice(plan->areas[i], parts[n].offset, parts[n].len));
		keep_step(numbered("landed", word_of(round, turn)));
	}
	for (unsigned int i = 0; i < INITIATORS; i++)
		wait_until(suspensions(initiators[i].node) > initiators[i].suspensions);
	keep_step(numbered("broken", round));

	ask_script(numbered("pass-acks", round));
	for (unsigned int i = 0; i < INITIATORS; i++) {
		await_successes(initiators[i].node->tx_cq, 1 + ARRAY_SIZE(parts));
		send_message(initiators[i].node);
	}
}

static void be_initiators(struct node *first)
{
	struct initiator initiators[INITIATORS] = { { .node = first },
						    { .node = open_on_first_rail(FI_RMA) } };
	struct plan unused = { 0 }, plan;

	node_learn(initiators[1].node, name_of_peer(first));
	for (unsigned int i = 0; i < INITIATORS; i++) {
		initiators[i].source = new_buffer(initiators[i].node, .len = AREA_LEN);
		initiators[i].word = new_buffer(initiators[i].node, .len = WORD);
	}
	trade_notes("plan", &unused, &plan, sizeof(plan));
	send_message(initiators[1].node);
	for (unsigned int round = 1; round <= plan.rounds; round++) {
		in_case("round %u", round);
		write_round(initiators, &plan, round);
	}
}

void writes_land_once_though_acks_are_lost(void)
{
	must(setenv("FI_KEEL_FAILOVER", "0", 1));
	must(setenv("FI_KEEL_RETRY_COUNT", "1", 1));
	(is_near ? be_target : be_initiators)(meet(FI_EP_RDM, FI_RMA));
	keep_step("end");
}
