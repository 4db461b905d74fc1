/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker is a child process with one node, which carries out the steps that the test gives it,
 * and polls in between. Fork it before the test opens anything itself.
 */
#ifndef FABTESTS_WORKER_H
#define FABTESTS_WORKER_H

#include "../common/remote.h"
#include "batch.h"

struct worker {
	struct remote remote; /* its pid is 0 once the process has gone */
	struct name name;
};

struct worker *worker_fork(void);

/* These open an RDM node. The second takes the name of an endpoint that has gone. */
struct worker *worker_open(struct config config);
struct worker *worker_open_at(struct name name, struct config config);

/* Inserts the other's name in the worker's AV, and makes it the peer of the worker's node. */
void worker_learn(struct worker *worker, const struct worker *other);

/* On MSG the sender has connected to the receiver. Otherwise nothing has been sent. */
struct workers {
	struct worker *sender, *receiver;
};

#define open_workers(...) workers_open((struct config){ __VA_ARGS__ })
struct workers workers_open(struct config config);

/* For MSG. It calls `meanwhile` after it has told the sender to connect, and before any
 * fi_accept(). */
struct workers workers_connect(struct config config, void (*meanwhile)(struct workers both));

/* Passes a message each way, so that the connection is up. */
#define open_warm_workers(...) workers_warm(open_workers(__VA_ARGS__))
struct workers workers_warm(struct workers both);

/* One step at a time. finish() and run() return the step's result. */
#define begin(worker, what, ...) worker_begin(worker, what, (struct batch){ __VA_ARGS__ })
#define finish(worker) worker_finish_at(__FILE__, __LINE__, worker)
#define run(worker, ...) (begin(worker, __VA_ARGS__), finish(worker))
void worker_begin(struct worker *worker, step *what, struct batch batch);
long worker_finish_at(const char *file, int line, struct worker *worker);

/* Whether the step that was begun has neither returned nor ended the process. */
bool is_busy(const struct worker *worker);

/* Returns what fi_close() did. */
step close_endpoint;
/* From then on the worker makes no call between its steps. */
step stop_polling;
/* For a long stream, which polling every 2 ms would throttle. */
step poll_often;

void worker_stop(struct worker *worker);
void worker_continue(struct worker *worker);
void worker_kill(struct worker *worker);
/* After a step that calls exit(0). */
void worker_join(struct worker *worker);

/* Each worker closes what it has open and exits. So does the test, and no verbs object is left. */
void end_workers(void);

#endif
