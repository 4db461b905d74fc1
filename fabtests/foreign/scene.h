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

/* `body` has RNDV_WORDS words, or is NULL for zeros. Any further bytes are 0. */
void send_packet(struct mock *mock, struct header header, const uint64_t *body, int len);
/* A new session, or on MSG a new endpoint. `out` is a send that the old one has left unfinished. */
struct node *admit_again(struct scene *scene, struct node *old, const struct buffer *out);
void on_rdm_and_framed(void (*check)(struct scene *scene, struct node *node));

/* Runs a command of docs/simulator.md, and returns its count. */
long simulate(const char *command);

#endif
