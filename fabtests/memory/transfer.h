/* SPDX-License-Identifier: BSD-2-Clause */
/* Checked transfers with one buffer in memory that the test maps, and what they cost keel. */
#ifndef FABTESTS_TRANSFER_H
#define FABTESTS_TRANSFER_H

#include <rdma/fi_ext_keel.h>
#include <sys/mman.h>

#include "../common/access.h"
#include "../common/fixture.h"

/* A whole number of pages, of any size. */
#define AREA_LEN (64 * KIB)

/* What the buffer is used for. */
enum role {
	SENT,
	RECEIVED,
	WRITTEN_FROM,
	READ_INTO,
	ROLES
};

/* The buffer under test is always a's, and b's side of each transfer is in `far`. */
struct rig {
	struct node *a, *b;
	struct buffer far;
	unsigned int seed;
};

/* For transfers up to `len`. The first skips the test where the system allows no cache. */
struct rig open_cached_rig(size_t len);
struct rig open_rig(size_t len);

/* Moves bytes that no transfer has had before, and checks them at their destination. */
void transfer(struct rig *rig, enum role role, struct buffer buf);
void transfer_in_each_role(struct rig *rig, struct buffer buf);

/* How many registrations one transfer takes on a. */
uint64_t cost_of(struct rig *rig, enum role role, struct buffer buf);
/* On iWARP the other roles need a region with a remote right, which is never kept. */
bool is_cacheable(enum role role);

/* Private, anonymous and writable. `addr` and `flags` may be 0. */
struct buffer map_area(void *addr, size_t len, int flags);
/* The same, for a test that makes a hole in it: no other thread's mmap() will choose that hole. */
struct buffer map_distant_area(size_t len);

#endif
