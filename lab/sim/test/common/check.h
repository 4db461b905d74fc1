/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks that end a test, and that also work in a process that the test has forked. */
#ifndef SIM_TEST_CHECK_H
#define SIM_TEST_CHECK_H

#include <criterion/criterion.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define TEST_TIMEOUT_S 60
#define TEST(suite, name) Test(suite, name, .timeout = TEST_TIMEOUT_S)

/* How long to wait for what must happen, and for what must not. */
#define PATIENCE_MS 10000
#define QUIET_MS 50

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* A shared check takes its caller's file and line, so that a failure points at the test. */
struct place {
	const char *file;
	int line;
};
#define HERE ((struct place){ __FILE__, __LINE__ })

_Noreturn void fail_at(struct place place, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void require_eq_at(struct place place, const char *text, long long actual, long long wanted);

#define require(condition) \
	((condition) ? (void)0 : fail_at(HERE, "%s is false (errno %d)", #condition, errno))
#define require_eq(actual, wanted) require_eq_at(HERE, #actual, actual, wanted)
#define must(call) require_eq_at(HERE, #call, call, 0)

/* Names the row of a table in later failures. */
void in_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

long long now_ms(void);
bool is_readable(int fd, int wait_ms);
bool is_filled(const uint8_t *bytes, uint8_t value, size_t size);

/* The other process of a test. */
struct peer {
	pid_t pid;
	int socket;
};

/* Call it before opening a device: verbs objects do not survive a fork. */
struct peer peer_fork(void (*run)(struct peer *parent));
void peer_tell(struct peer *peer, const void *data, size_t size);
void peer_hear(struct peer *peer, void *data, size_t size);
void peer_kill(struct peer *peer);

#endif
