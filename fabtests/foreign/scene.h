/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint or listener of keel's, which has a healthy peer, and a mock beside them. */
#ifndef FABTESTS_SCENE_H
#define FABTESTS_SCENE_H

#include "../common/fixture.h"
#include "../common/log.h"
#include "wire.h"

struct scene {
	char service; /* as in the frame */
	struct config config;
	struct listener *listener; /* on MSG */
	struct pair healthy; /* b is the one that the mock meets, or came from that listener */
	struct name target;
	struct mock *mock;
	struct buffer out, in; /* of the healthy message that is under way */
};

struct scene *scene_open(char service);
void scene_close(struct scene *scene);

/* Completes the healthy message that has been under way since the last call, and starts another. */
void require_unharmed(struct scene *scene);

/* Connects the mock as a good peer would. Returns the node, whose `peer` is now the mock. */
struct node *scene_admit_mock(struct scene *scene);

/* Runs a command of docs/simulator.md, and returns its count. */
long simulate(const char *command);

#endif
