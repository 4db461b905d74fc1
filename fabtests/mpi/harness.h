/* SPDX-License-Identifier: BSD-2-Clause */
/* What the MPI tests share: the job's shape, checks that end it, and data that can be verified. */
#ifndef MPI_HARNESS_H
#define MPI_HARNESS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define ARRAY_SIZE(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Where keel changes protocol. The inline limit depends on the device, and is below INLINE_MAX. */
enum {
	INLINE_MAX = 512,
	INJECT_LIMIT = 8192,
	EAGER_LIMIT = 16384,
	CHUNK_SIZE = 1 << 20,
};

/* One size for each protocol. */
enum {
	SIZE_INLINE = 24,
	SIZE_EAGER = 3000,
	SIZE_RENDEZVOUS = 40000,
};

#define EACH_PROTOCOL SIZE_INLINE, SIZE_EAGER, SIZE_RENDEZVOUS

struct job {
	MPI_Comm comm; /* a fresh one for each test, so that no stray message reaches the next */
	int rank;
	int size;
	int partner;   /* half the job away, and so on the other host if there are two */
	bool leads;    /* true for one rank of each pair of partners */
	bool threaded; /* with MPI_THREAD_MULTIPLE */
	const char *test;
	_Atomic long long received; /* bytes from other ranks that verify() has checked */
};

extern struct job job;

#define check(condition, ...) ((condition) ? (void)0 : fail(__FILE__, __LINE__, __VA_ARGS__))

_Noreturn void fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* A blank buffer, with guard bytes behind it that buffer_free() checks. */
void *buffer_alloc(size_t length);
void buffer_free(void *buffer, size_t length);

/* The bytes of a message depend on its sender, its number and their own offset. */
void fill(void *buffer, int length, int number);
void verify(const void *buffer, int length, int sender, int number);
void check_status(const MPI_Status *status, int source, int tag, int length);

/* A message whose tag is also its number. The receiver checks status, data and guard bytes. */
struct message {
	void *data;
	int length;
	int peer;
	int tag;
	MPI_Request request;
};

void start_send(struct message *message, int length, int to, int tag);
void finish_send(struct message *message);
void start_receive(struct message *message, int length, int from, int tag);
void finish_receive(struct message *message);
void send_checked(int length, int to, int tag);
void receive_checked(int length, int from, int tag);

/* Returns once the partner has called it too. What the partner sent before it has then arrived. */
void meet_partner(void);

#endif
