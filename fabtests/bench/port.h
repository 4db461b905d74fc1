/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of a conversation, over any of the stacks that are compared. Any error is fatal. */
#ifndef BENCH_PORT_H
#define BENCH_PORT_H

#include "bench.h"

/* The most receives that a measure posts at once on a stack without tags. */
#define PORT_DEPTH 128

struct name {
	char bytes[2048];
};

/* A stack's own port begins with this. */
struct port {
	const struct stack *stack;
	char *outbox, *inbox;	 /* each of the size that was asked for */
	char *note;		 /* 8 bytes, for messages that keep the two ends in step */
	uint64_t sent, received; /* operations that have completed */
};

struct stack {
	const char *name;
	/* Buffers lie within `memory`. The port listens, under `name`. */
	struct port *(*open)(void *memory, size_t size, struct name *name);
	/* One of the two ends calls. */
	void (*meet)(struct port *port, const struct name *peer, bool calls);
	/* Drives the connection, and says whether it can be used. NULL if there is no need. */
	bool (*is_ready)(struct port *port);
	/* Without tags, messages take receives in order. */
	void (*post_recv)(struct port *port, void *buf, size_t len, uint64_t tag);
	/* False if it must be tried again, after a poll. */
	bool (*send)(struct port *port, const void *buf, size_t len, uint64_t tag);
	void (*poll)(struct port *port);
};

extern const struct stack rdm_stack, msg_stack, verbs_stack, ucx_stack;

struct port *port_open(size_t size, struct name *name);
bool port_is_ready(struct port *port);
/* Two ports of this process that have exchanged a message each way. */
void port_open_pair(struct port *ports[2], size_t size);

/* One step of waiting. */
void port_poll(struct port *port);
/* These poll `also` as well, unless it is NULL. */
void port_send(struct port *port, struct port *also, const void *buf, size_t len, uint64_t tag);
void port_await(struct port *port, struct port *also, uint64_t sent, uint64_t received);
/* One whole message between two ports of this process. */
void port_pass(struct port *from, struct port *to, size_t len);

#endif
