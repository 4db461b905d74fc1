/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Looking for a better path to a peer: any other while it is not connected, and the first while it
 * is on a spare one. A probe is a connection request that is always rejected, so it disturbs
 * neither side's connection or attempt.
 *
 * A host probe goes to port 0, where nothing can listen. A host that refuses it, and leaves a
 * request for the peer unanswered, has a peer that is only stopped.
 */
#ifndef KEEL_RDM_PATH_PROBE_H
#define KEEL_RDM_PATH_PROBE_H

#include "rdm/path.h"

typedef void keel_path_found_fn(struct keel_peer *peer, const struct keel_path *path);

struct keel_path_probe {
	struct keel_timer timer;      /* starts the next round */
	struct keel_list requests;    /* of this round */
	struct keel_timer host_timer; /* sends a host probe behind the present attempt */
	struct keel_list host_requests;
	unsigned int rounds;
	size_t next_path;
	keel_path_found_fn *found; /* gets the first path that answers */
};

void keel_path_probe_init(struct keel_path_probe *probe, keel_path_found_fn *found);
/* Does nothing if it is already running, or failover is off. */
void keel_path_probe_start(struct keel_peer *peer, uint64_t delay);
/* For an attempt that begins: probes the host after `delay`, if there is no answer by then. */
void keel_path_probe_host_after(struct keel_peer *peer, uint64_t delay);
/* Ends the host probes, whose QPs a peer may not hold while it waits for a turn. */
void keel_path_probe_forget_host(struct keel_path_probe *probe);
void keel_path_probe_stop(struct keel_path_probe *probe);

#endif
