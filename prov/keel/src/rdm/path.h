/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ways to a peer. A path joins one of the endpoint's doors to one of the peer's. The first path
 * joins their own addresses, and the rest are known once the peer has told of its doors.
 */
#ifndef KEEL_RDM_PATH_H
#define KEEL_RDM_PATH_H

#include "rdm/ep.h"
#include "rdm/hello.h"

#define KEEL_MAX_PATHS (KEEL_MAX_RAILS * KEEL_MAX_RAILS)

struct keel_path {
	struct keel_door *door;
	struct keel_name remote;
};

struct keel_path keel_path_first(const struct keel_peer *peer);
struct keel_path keel_path_of_request(const struct keel_peer *peer, struct keel_door *door,
				      const struct keel_cm_id *request,
				      const struct keel_hello *hello);
/* Says for each door whether it can be used at present. False if none can. */
bool keel_path_check_doors(const struct keel_rdm *rdm, bool works[KEEL_MAX_RAILS]);
/* Those whose near end works at present, the likeliest first. Returns how many there are. */
size_t keel_path_list(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_PATHS]);

bool keel_path_equal(const struct keel_path *a, const struct keel_path *b);
bool keel_path_is_first(const struct keel_peer *peer, const struct keel_path *path);
union keel_addr keel_path_dest(const struct keel_path *path);
/* A connection that is bound to its near end. */
int keel_path_open(const struct keel_path *path, struct keel_cm_id **cm_id);

/* The two ends of a RAILS message. The second gives false if it is malformed. */
void keel_path_tell_doors(struct keel_peer *peer);
bool keel_path_learn_doors(struct keel_peer *peer, const void *body, size_t len);

#endif
