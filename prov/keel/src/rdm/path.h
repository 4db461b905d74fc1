/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ways to a peer. A path joins one of the endpoint's listeners to one of the peer's. The first
 * path has both ends on one network if it can, and the rest are known once the peer has sent RAILS.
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

struct keel_first_path {
	struct keel_path path;
	bool has_worked; /* only then is it fixed, and returned to */
};

/* The peer's listeners on its spare rails. */
struct keel_spare_names {
	size_t count;
	struct keel_name name[KEEL_MAX_RAILS - 1];
	uint8_t unstriped; /* a bit for each that it keeps for failover */
};

/* Chooses the first path anew, unless it has worked. */
void keel_path_choose_first(struct keel_peer *peer);
/* A connection has been made on `path`. The peer may have chosen that as its first. */
void keel_path_note_connected(struct keel_peer *peer, const struct keel_path *path);
struct keel_path keel_path_first(const struct keel_peer *peer);
struct keel_path keel_path_of_request(const struct keel_peer *peer,
				      struct keel_rdm_listener *listener,
				      const struct keel_cm_id *request,
				      const struct keel_hello *hello);
/* Says for each listener whether it could be used within `max_age`. False if none could. */
bool keel_path_check_listeners(const struct keel_rdm *rdm, bool works[KEEL_MAX_RAILS],
			       uint64_t max_age);
/* The paths whose local end works at present, the likeliest first. Returns how many there are. */
size_t keel_path_list(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_PATHS]);

/*
 * For a peer that is up: the paths that large transfers are striped over, its own among them. No
 * two share a rail at either end. They are in the order of the listeners. Returns how many there
 * are.
 */
size_t keel_path_list_striped(const struct keel_peer *peer, struct keel_path paths[KEEL_MAX_RAILS]);
/* Whether its local end works at present. */
bool keel_path_is_open(const struct keel_path *path);

bool keel_path_equal(const struct keel_path *a, const struct keel_path *b);
bool keel_path_is_first(const struct keel_peer *peer, const struct keel_path *path);
union keel_addr keel_path_dest(const struct keel_path *path);
/* The enum keel_cause for an error in making an id or a QP on its local end. */
int keel_path_cause_of(const struct keel_path *path, int error);
/* An rdma_cm id for a request from its local end. */
int keel_path_open(const struct keel_path *path, struct keel_cm_id **cm_id);

/* The two ends of a RAILS packet. The second gives false if it is malformed. */
void keel_path_send_rails(struct keel_peer *peer);
bool keel_path_learn_rails(struct keel_peer *peer, const void *body, size_t len);
/* Until RAILS has come, the port number of a spare listener is a guess. */
void keel_path_correct(const struct keel_peer *peer, struct keel_path *path);

#endif
