/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ways to a peer. A path joins one of the endpoint's listeners to one of the peer's. The first
 * path joins their own addresses, and the rest are known once the peer has sent RAILS.
 */
#ifndef KEEL_RDM_PATH_H
#define KEEL_RDM_PATH_H

#include "rdm/ep.h"
#include "rdm/hello.h"

#define KEEL_MAX_PATHS (KEEL_MAX_RAILS * KEEL_MAX_RAILS)

struct keel_path {
	struct keel_rdm_listener *listener;
	struct keel_name remote;
};

/* The peer's listeners on its spare rails. */
struct keel_spare_names {
	size_t count;
	struct keel_name name[KEEL_MAX_RAILS - 1];
};

struct keel_path keel_path_first(const struct keel_peer *peer);
struct keel_path keel_path_of_request(const struct keel_peer *peer,
				      struct keel_rdm_listener *listener,
				      const struct keel_cm_id *request,
				      const struct keel_hello *hello);
/* Says for each listener whether it can be used at present. False if none can. */
bool keel_path_check_listeners(const struct keel_rdm *rdm, bool works[KEEL_MAX_RAILS]);
/* The paths whose local end works at present, the likeliest first. Returns how many there are. */
size_t keel_path_list(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_PATHS]);

bool keel_path_equal(const struct keel_path *a, const struct keel_path *b);
bool keel_path_is_first(const struct keel_peer *peer, const struct keel_path *path);
union keel_addr keel_path_dest(const struct keel_path *path);
/* An rdma_cm id that is bound to its local end. */
int keel_path_open(const struct keel_path *path, struct keel_cm_id **cm_id);

/* The two ends of a RAILS packet. The second gives false if it is malformed. */
void keel_path_send_rails(struct keel_peer *peer);
bool keel_path_learn_rails(struct keel_peer *peer, const void *body, size_t len);

#endif
