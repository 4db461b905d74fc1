/* SPDX-License-Identifier: BSD-2-Clause */
/* An RDM peer in a process of its own, which a test can stop, or let exit. */
#ifndef FABTESTS_REMOTE_H
#define FABTESTS_REMOTE_H

#include <sys/types.h>

#include "node.h"

/* Each process has one of these for the other. */
struct remote {
	pid_t pid;
	int channel;
};

/*
 * Forks a child that calls run(), closes everything and exits. It must come before the test's
 * first libfabric call, since verbs objects and the provider's thread do not survive a fork.
 */
struct remote remote_fork(void (*run)(struct remote *parent));

/* Both processes call this: each gets a node whose peer is the other's. */
struct node *remote_meet(struct remote *remote);

/* The same for a node that is open already. Returns the other's name. */
struct name remote_introduce(struct remote *remote, struct node *node);

/* A signal to the other process. Waiting for it drives no CQ. */
void remote_notify(struct remote *remote);
void remote_await(struct remote *remote);

/* Stops all of the child's threads, the provider's included. */
void remote_freeze(struct remote *remote);
void remote_thaw(struct remote *remote);

/* Ends the child with SIGKILL, and waits for that. */
void remote_kill(struct remote *remote);

/* The child must exit with success. Waiting for it drives every CQ. */
void remote_join(struct remote *remote);

#endif
