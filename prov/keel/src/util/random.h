/* SPDX-License-Identifier: BSD-2-Clause */
/* A number that differs between calls and processes. Not for cryptography. */
#ifndef KEEL_UTIL_RANDOM_H
#define KEEL_UTIL_RANDOM_H

#include <sys/random.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/hash.h"

static inline uint64_t keel_random(void)
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) != sizeof(number))
		number = keel_hash_mix(keel_now()) + (uint64_t)getpid();
	return number;
}

#endif
