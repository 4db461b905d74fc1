/* SPDX-License-Identifier: BSD-2-Clause */
/* The traffic of a ping between one pair of endpoints. */
#ifndef KEELCTL_PING_STEPS_H
#define KEELCTL_PING_STEPS_H

#include "ping_ep.h"

/* In the order in which they are tried. */
enum ping_step {
	PING_OPEN,
	PING_CONNECT,
	PING_MESSAGES,
	PING_RENDEZVOUS,
	PING_WRITES,
	PING_READS,
	PING_ATOMICS,
	PING_LATENCY,
	PING_BANDWIDTH,
	PING_RECONNECT,
	PING_STEPS
};

struct ping_result {
	enum ping_step step; /* that has failed, or PING_STEPS */
	struct failure failure;
	bool is_peers_failure;
	uint64_t latency_ns, bytes_per_second; /* 0 unless measured */
	char ports[256]; /* this host's that have carried a part of it, between commas */
};

const char *ping_step_name(enum ping_step step);

/* Both sides call it. `rail` is as for ping_ep_open(). The first message gets `connect_ms`. */
void ping_run_steps(struct ping_session *session, const struct ping_rail *rail, int64_t connect_ms,
		    struct ping_result *result);

#endif
