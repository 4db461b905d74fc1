/* SPDX-License-Identifier: BSD-2-Clause */
/* Large transfers of each kind, and the rails that they take. */
#ifndef FABTESTS_LARGE_H
#define FABTESTS_LARGE_H

#include "../common/access.h"
#include "../recovery/peers.h"

#define LARGE_LEN (4 * MIB)

/* In each, a posts the fragments. So a message goes from b to a. */
enum way {
	BY_MESSAGE,
	BY_READ,
	BY_WRITE,
	WAYS
};

struct large {
	struct pair pair;
	enum way way;
	struct buffer from, to;
};

struct large new_large(struct pair pair, enum way way, size_t len);
/* Gives the source new contents, and posts the transfer. */
void start_large(struct large *large);
/* Waits for its completions, and checks the data. */
void finish_large(const struct large *large);
void move_large(struct large *large);

/* The bytes that a simulated port has sent and received. Ports count from 0, one on each device. */
long port_bytes(unsigned int port);
/* Moves it, and returns the percentage of its bytes that took this port. */
long share_of(struct large *large, unsigned int port);
/*
 * The median of several. One transfer may take the primary channel alone, if its sender is delayed
 * before it has given the lanes their keys.
 */
long median_share_of(struct large *large, unsigned int port);
/* Moves it until that port has carried a part. */
void await_striping(struct large *large, unsigned int port);
/* Moves it until the pair has so many more QPs, which are those of its lanes, and they work. */
void await_lanes(struct large *large, long qps);

/* What the node's domain says of the rail on that device. */
struct fi_keel_rail_totals rail_totals(struct node *node, unsigned int device);

#endif
