/* SPDX-License-Identifier: BSD-2-Clause */
#include "ping_steps.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>
#include <sys/param.h>

#include "pattern.h"
#include "util.h"

enum {
	MEASURED_NS = 200 * 1000 * 1000,
	LONGEST_WARM_UP_MS = 2000,
	IN_FLIGHT = 2,
	ATOMICS = 16,
	/* Messages that wait behind a broken connection, and how long each is. */
	REPLAYED = 8,
	REPLAYED_SIZE = 2048,
};

enum tag {
	TAG_DATA,
	TAG_ROUND,
};

/* Each direction, and each use, has a pattern of its own. */
static uint32_t seed_of(const struct ping_ep *ep, bool own, size_t use)
{
	return use * 2 + (ep->session->is_client == own);
}

static bool post_send(struct ping_ep *ep, const void *from, size_t size, enum tag tag)
{
	return ping_ep_posted(ep, "fi_tsend",
			      fi_tsend(ep->ep, from, size, NULL, ep->peer_addr, tag, NULL));
}

static bool post_recv(struct ping_ep *ep, void *to, size_t size, enum tag tag)
{
	return ping_ep_posted(ep, "fi_trecv",
			      fi_trecv(ep->ep, to, size, NULL, FI_ADDR_UNSPEC, tag, 0, NULL));
}

static bool is_intact(struct ping_ep *ep, const char *what, bool holds)
{
	return holds || fail(&ep->failure, what, FI_EIO, "it arrived with other contents");
}

/* Both sides send at once. */
static bool exchange(struct ping_ep *ep, size_t size)
{
	char what[64];

	snprintf(what, sizeof(what), "a message of %zu bytes", size);
	pattern_fill(ep->outgoing, size, seed_of(ep, true, size));
	pattern_fill_inverse(ep->incoming, size, seed_of(ep, false, size));
	return post_recv(ep, ep->incoming, size, TAG_DATA) &&
	       post_send(ep, ep->outgoing, size, TAG_DATA) && ping_ep_complete(ep, what) &&
	       is_intact(ep, what,
			 ep->received == size &&
				 pattern_holds(ep->incoming, size, seed_of(ep, false, size)));
}

static bool try_connect(struct ping_ep *ep, struct ping_result *result)
{
	return exchange(ep, 8);
}

/* Inline, from a bounce buffer, and in packets of the largest MTU. */
static bool try_messages(struct ping_ep *ep, struct ping_result *result)
{
	return exchange(ep, 0) && exchange(ep, 1) && exchange(ep, 100) && exchange(ep, 900) &&
	       exchange(ep, 8000);
}

static bool try_rendezvous(struct ping_ep *ep, struct ping_result *result)
{
	return exchange(ep, 65537) && exchange(ep, PING_BUFFER_SIZE / 2 + 1);
}

/* An inline write, a copied one and a zero-copy one, which together fill the region. */
static const size_t rma_cuts[] = { 0, 8, 4099, PING_REGION_SIZE };

static bool post_write(struct ping_ep *ep, size_t offset, size_t size)
{
	const struct iovec local = { ep->outgoing + offset, size };
	const struct fi_rma_iov remote = { ep->peer.region_addr + offset, size,
					   ep->peer.region_key };
	const struct fi_msg_rma msg = { .msg_iov = &local,
					.iov_count = 1,
					.addr = ep->peer_addr,
					.rma_iov = &remote,
					.rma_iov_count = 1 };

	return ping_ep_posted(ep, "fi_writemsg",
			      fi_writemsg(ep->ep, &msg, FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

static bool post_read(struct ping_ep *ep, void *to, size_t offset, size_t size)
{
	return ping_ep_posted(ep, "fi_read",
			      fi_read(ep->ep, to, size, NULL, ep->peer_addr,
				      ep->peer.region_addr + offset, ep->peer.region_key, NULL));
}

/* The empty message says that the peer's writes have completed too. */
static bool try_writes(struct ping_ep *ep, struct ping_result *result)
{
	pattern_fill(ep->outgoing, PING_REGION_SIZE, seed_of(ep, true, PING_WRITES));
	for (size_t i = 1; i < COUNT_OF(rma_cuts); i++) {
		if (!post_write(ep, rma_cuts[i - 1], rma_cuts[i] - rma_cuts[i - 1]))
			return false;
	}
	return ping_ep_complete(ep, "a write") && exchange(ep, 0) &&
	       is_intact(ep, "a write",
			 pattern_holds(ep->region, PING_REGION_SIZE,
				       seed_of(ep, false, PING_WRITES)));
}

/* The peer's region still has what this side wrote. */
static bool try_reads(struct ping_ep *ep, struct ping_result *result)
{
	const uint32_t seed = seed_of(ep, true, PING_WRITES);

	pattern_fill_inverse(ep->incoming, PING_REGION_SIZE, seed);
	for (size_t i = 1; i < COUNT_OF(rma_cuts); i++) {
		if (!post_read(ep, ep->incoming + rma_cuts[i - 1], rma_cuts[i - 1],
			       rma_cuts[i] - rma_cuts[i - 1]))
			return false;
	}
	return ping_ep_complete(ep, "a read") &&
	       is_intact(ep, "a read", pattern_holds(ep->incoming, PING_REGION_SIZE, seed));
}

/* Adds 1 to the first word of the peer's region. */
static bool post_add(struct ping_ep *ep, void *old)
{
	static const uint64_t one = 1;

	return ping_ep_posted(ep, "fi_fetch_atomic",
			      fi_fetch_atomic(ep->ep, &one, 1, NULL, old, NULL, ep->peer_addr,
					      ep->peer.region_addr, ep->peer.region_key, FI_UINT64,
					      FI_SUM, NULL));
}

static uint64_t word_at(const uint8_t *bytes, size_t index)
{
	uint64_t word;

	memcpy(&word, bytes + index * sizeof(word), sizeof(word));
	return word;
}

/* The word that this side wrote first, and the number of its additions since. */
static uint64_t expected_word(const struct ping_ep *ep, uint64_t additions)
{
	uint8_t bytes[sizeof(uint64_t)];

	pattern_fill(bytes, sizeof(bytes), seed_of(ep, true, PING_WRITES));
	return word_at(bytes, 0) + additions;
}

static bool try_atomics(struct ping_ep *ep, struct ping_result *result)
{
	bool passed = true;

	for (size_t i = 0; i < ATOMICS && passed; i++)
		passed = post_add(ep, ep->incoming + i * sizeof(uint64_t));
	passed = passed && ping_ep_complete(ep, "an atomic");
	for (size_t i = 0; i < ATOMICS && passed; i++)
		passed = is_intact(ep, "an atomic",
				   word_at(ep->incoming, i) == expected_word(ep, i));
	/* The peer's atomics need this side's CPU. */
	return passed && exchange(ep, 0);
}

/*
 * The client sends a word, and the listener sends it back. The word is the time that the rounds
 * before it have taken, and so tells both sides when to stop.
 */
static bool begin_round(struct ping_ep *ep, uint64_t *word)
{
	const char *what = "a message of 8 bytes";

	if (!post_recv(ep, ep->region, sizeof(*word), TAG_ROUND))
		return false;
	if (!ep->session->is_client) {
		if (!ping_ep_complete(ep, what))
			return false;
		*word = word_at(ep->region, 0);
		return succeeds(&ep->failure, "fi_tinject",
				fi_tinject(ep->ep, word, sizeof(*word), ep->peer_addr, TAG_ROUND));
	}
	return succeeds(&ep->failure, "fi_tinject",
			fi_tinject(ep->ep, word, sizeof(*word), ep->peer_addr, TAG_ROUND)) &&
	       ping_ep_complete(ep, what) && is_intact(ep, what, word_at(ep->region, 0) == *word);
}

/* All go to one buffer, and have the same bytes. */
static bool stream(struct ping_ep *ep)
{
	for (size_t i = 0; i < IN_FLIGHT; i++) {
		if (ep->session->is_client
			    ? !post_send(ep, ep->outgoing, PING_BUFFER_SIZE, TAG_DATA)
			    : !post_recv(ep, ep->incoming, PING_BUFFER_SIZE, TAG_DATA))
			return false;
	}
	return ping_ep_complete(ep, "a message of 4 MiB");
}

/* Returns the nanoseconds for each round, or 0. The first registers buffers, and does not count. */
static double time_rounds(struct ping_ep *ep, bool streams)
{
	uint64_t start = 0;

	for (uint64_t round = 0;; round++) {
		uint64_t now = now_ns(), elapsed = round > 1 ? now - start : 0;

		if (round == 1)
			start = now;
		if (!begin_round(ep, &elapsed))
			return 0;
		if (elapsed >= MEASURED_NS && round > 1)
			return (double)elapsed / (double)(round - 1);
		if ((int64_t)(now / 1000000) >= ep->deadline)
			return fail(&ep->failure, "the rounds", FI_ETIMEDOUT,
				    "they did not complete in time");
		if (streams && !stream(ep))
			return 0;
	}
}

static bool try_latency(struct ping_ep *ep, struct ping_result *result)
{
	double round = time_rounds(ep, false);

	result->latency_ns = (uint64_t)(round / 2);
	return round > 0;
}

static size_t read_rails(const struct ping_ep *ep, struct fi_keel_rail_totals *rails)
{
	struct fi_keel_list list = { rails, sizeof(*rails), PING_MAX_RAILS, 0 };

	return fi_get_val(&ep->resources.domain->fid, FI_KEEL_RAIL_TOTALS, &list) ? 0 : list.count;
}

static bool all_rails_carry(const struct ping_ep *ep, const struct fi_keel_rail_totals *before)
{
	struct fi_keel_rail_totals rails[PING_MAX_RAILS];

	for (size_t i = read_rails(ep, rails); i--;) {
		if (rails[i].bytes < before[i].bytes + PING_REGION_SIZE)
			return false;
	}
	return true;
}

/* keel opens further adapters in the background, which may outlast the timed rounds. */
static bool warm_up(struct ping_ep *ep)
{
	const int64_t end = now_ms() + MIN(LONGEST_WARM_UP_MS, ep->session->step_ms / 4);
	struct fi_keel_rail_totals before[PING_MAX_RAILS] = { 0 };
	const bool has_several = read_rails(ep, before) > 1;

	for (;;) {
		uint64_t goes_on = has_several && now_ms() < end && !all_rails_carry(ep, before);

		if (!begin_round(ep, &goes_on))
			return false;
		if (!goes_on || now_ms() >= ep->deadline)
			return true;
		if (!stream(ep))
			return false;
	}
}

static bool try_bandwidth(struct ping_ep *ep, struct ping_result *result)
{
	const bool sends = ep->session->is_client;
	double round;

	if (sends)
		pattern_fill(ep->outgoing, PING_BUFFER_SIZE, PING_BANDWIDTH);
	else
		pattern_fill_inverse(ep->incoming, PING_BUFFER_SIZE, PING_BANDWIDTH);
	round = warm_up(ep) ? time_rounds(ep, true) : 0;
	if (round <= 0)
		return false;
	result->bytes_per_second = (uint64_t)(1e9 * IN_FLIGHT * PING_BUFFER_SIZE / round);
	return sends || is_intact(ep, "a message of 4 MiB",
				  pattern_holds(ep->incoming, PING_BUFFER_SIZE, PING_BANDWIDTH));
}

/*
 * The client reads past the end of the listener's region. The adapter refuses that and ends the
 * connection, so what both sides post behind it has to arrive on a new one, once and in order.
 */
static bool try_reconnect(struct ping_ep *ep, struct ping_result *result)
{
	const char *what = "traffic behind a broken connection";
	const size_t size = (size_t)REPLAYED * REPLAYED_SIZE;
	uint8_t *spare = ep->incoming + size;
	bool passed = true;

	pattern_fill(ep->outgoing, size, seed_of(ep, true, PING_RECONNECT));
	pattern_fill_inverse(ep->incoming, size, seed_of(ep, false, PING_RECONNECT));
	ep->expects_refusal = ep->session->is_client;
	if (ep->expects_refusal)
		passed = post_read(ep, spare, PING_REGION_SIZE, 1);
	for (size_t offset = 0; offset < size && passed; offset += REPLAYED_SIZE)
		passed = post_recv(ep, ep->incoming + offset, REPLAYED_SIZE, TAG_DATA) &&
			 post_send(ep, ep->outgoing + offset, REPLAYED_SIZE, TAG_DATA);
	if (!passed || !ping_ep_complete(ep, what))
		return false;
	if (ep->expects_refusal)
		return fail(&ep->failure, "a read past the end of a region", FI_EIO,
			    "the adapter did not refuse it");
	return is_intact(ep, what,
			 pattern_holds(ep->incoming, size, seed_of(ep, false, PING_RECONNECT))) &&
	       exchange(ep, 100);
}

static const struct step {
	const char *name;
	bool (*run)(struct ping_ep *ep, struct ping_result *result);
} steps[PING_STEPS] = {
	[PING_OPEN] = { "open", NULL },
	[PING_CONNECT] = { "connect", try_connect },
	[PING_MESSAGES] = { "messages", try_messages },
	[PING_RENDEZVOUS] = { "rendezvous", try_rendezvous },
	[PING_WRITES] = { "writes", try_writes },
	[PING_READS] = { "reads", try_reads },
	[PING_ATOMICS] = { "atomics", try_atomics },
	[PING_LATENCY] = { "latency", try_latency },
	[PING_BANDWIDTH] = { "bandwidth", try_bandwidth },
	[PING_RECONNECT] = { "reconnect", try_reconnect },
};

const char *ping_step_name(enum ping_step step)
{
	return step < PING_STEPS ? steps[step].name : "";
}

/* A port that has only answered a probe has carried next to nothing. */
static void list_ports(const struct ping_ep *ep, struct ping_result *result)
{
	struct fi_keel_rail_totals rails[PING_MAX_RAILS];
	const size_t count = read_rails(ep, rails);

	for (size_t i = 0; i < count; i++) {
		size_t used = strlen(result->ports);

		if (rails[i].bytes >= PING_REGION_SIZE)
			snprintf(result->ports + used, sizeof(result->ports) - used, "%s%s:%u",
				 used ? "," : "", rails[i].device, rails[i].port);
	}
}

void ping_run_steps(struct ping_session *session, const struct ping_rail *rail, int64_t connect_ms,
		    struct ping_result *result)
{
	struct ping_ep ep = { .session = session };
	bool passed = ping_ep_open(&ep, rail);

	*result = (struct ping_result){ .step = PING_OPEN };
	while (passed && ++result->step < PING_STEPS) {
		ep.deadline =
			now_ms() + (result->step == PING_CONNECT ? connect_ms : session->step_ms);
		passed = ping_ep_agree(&ep, steps[result->step].run(&ep, result));
	}
	if (passed) {
		list_ports(&ep, result);
	} else {
		result->failure = ep.failure;
		result->is_peers_failure = ep.is_peers_failure;
	}
	ping_ep_close(&ep);
}
