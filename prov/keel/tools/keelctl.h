/* SPDX-License-Identifier: BSD-2-Clause */
/* keelctl's commands, and what they share. keelctl knows keel only by its installed header. */
#ifndef KEELCTL_H
#define KEELCTL_H

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* The exit codes, which keelctl(1) promises. */
enum {
	STATUS_YES,
	STATUS_NO,
	STATUS_USAGE,
	STATUS_TROUBLE,
};

struct options {
	bool json;
	uint64_t count;	    /* 0 if not given */
	int64_t timeout_ms; /* 0 if not given */
	bool listen;
	uint64_t port;	  /* 0 if not given */
	const char *host; /* NULL if not given */
};

/* Each returns the exit code. */
int run_devices(const struct options *options);
int run_watch(const struct options *options);
int run_doctor(const struct options *options);
int run_ping(const struct options *options);

#endif
