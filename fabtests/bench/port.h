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
	char *send_buf, *recv_buf; /* each of the size that was asked for */
	char *note;		   /* 8 bytes, for messages that keep the two ends in step */
	uint64_t sent, received;   /* operations that have completed */
};

/*
 * The calls of an MPI library. Those that give false must be tried again, after a poll. Each
 * operation counts once in `sent` or `received`.
 */
struct mpi_calls {
	/* Names the peer as the source. The tag's bits in `ignore` match anything. */
	void (*post_recv)(struct port *port, void *buf, size_t len, uint64_t tag, uint64_t ignore);
	/* Asks for a completion, at any size. */
	bool (*send)(struct port *port, const void *buf, size_t len, uint64_t tag);
	/* Whether large messages find their buffers registered. NULL if they always do. */
	bool (*has_cache)(struct port *port);
	/* Registers the port's send_buf and the target's recv_buf, for the three calls below. */
	void (*prepare_rma)(struct port *port, struct port *target, size_t size);
	/* These move one word. Only the last put of a run is awaited, and it stands for all. */
	bool (*put)(struct port *port, const void *local, uint64_t remote, bool last);
	bool (*get)(struct port *port, void *local, uint64_t remote);
	bool (*fetch_add)(struct port *port, const uint64_t *addend, void *local, uint64_t remote);
};

struct stack {
	const char *name;
	/* Buffers lie within `memory`. The port listens, under `name`. */
	struct port *(*open)(void *memory, size_t size, struct name *name);
	/* One of the two ends calls. A port with tags talks to the peer that it met last. */
	void (*meet)(struct port *port, const struct name *peer, bool calls);
	/* Drives the connection, and says whether it can be used. NULL if there is no need. */
	bool (*is_ready)(struct port *port);
	/* Without tags, messages take receives in order. */
	void (*post_recv)(struct port *port, void *buf, size_t len, uint64_t tag);
	/* False if it must be tried again, after a poll. */
	bool (*send)(struct port *port, const void *buf, size_t len, uint64_t tag);
	void (*poll)(struct port *port);
	/* Dies unless shared memory has carried so many bytes. NULL if nothing else could have. */
	void (*require_shm)(struct port *port, uint64_t bytes);
	/* NULL if the port leaves nothing behind when its process ends. */
	void (*close)(struct port *port);
	const struct mpi_calls *mpi; /* NULL for a stack without tags */
};

extern const struct stack rdm_stack, contexts_stack, msg_stack, verbs_stack, ucx_stack, bare_stack;

struct port *port_open(size_t size, struct name *name);
bool port_is_ready(struct port *port);
/* Has two ports of this process meet, and exchange a message each way. */
void port_connect(struct port *ports[2], const struct name names[2]);
void port_open_pair(struct port *ports[2], size_t size);

/* One step of waiting. */
void port_poll(struct port *port);
/* These poll `also` as well, unless it is NULL. */
void port_send(struct port *port, struct port *also, const void *buf, size_t len, uint64_t tag);
void port_await(struct port *port, struct port *also, uint64_t sent, uint64_t received);
/* One whole message between two ports of this process. */
void port_pass(struct port *from, struct port *to, size_t len);

#endif
