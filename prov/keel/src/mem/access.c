/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/access.h"

#include <sys/mman.h>
#include <unistd.h>

#include "mem/mappings.h"
#include "util/iov.h"
#include "util/log.h"

/* Linux 5.14 has these, and older C libraries lack the names. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

enum {
	PAGES_PER_CALL = 64
};

/* Has the kernel read a byte of each page, and perhaps write it back. False proves nothing. */
static bool touch_pages(char *addr, size_t len, bool for_writing)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	pid_t self = getpid();

	while (len) {
		struct iovec bytes[PAGES_PER_CALL];
		char copies[PAGES_PER_CALL];
		struct iovec all = { copies, 0 };

		while (len && all.iov_len < PAGES_PER_CALL) {
			size_t step = keel_min(len, page - (uintptr_t)addr % page);

			bytes[all.iov_len++] = (struct iovec){ addr, 1 };
			addr += step;
			len -= step;
		}
		if (process_vm_writev(self, bytes, all.iov_len, &all, 1, 0) !=
			    (ssize_t)all.iov_len ||
		    (for_writing && process_vm_readv(self, bytes, all.iov_len, &all, 1, 0) !=
					    (ssize_t)all.iov_len))
			return false;
	}
	return true;
}

static bool is_accessible(char *addr, size_t len, bool for_writing)
{
	size_t lead = (uintptr_t)addr % (size_t)sysconf(_SC_PAGESIZE);

	if (!madvise(addr - lead, lead + len,
		     for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return true;
	/* The answer for missing rights; but also for secret or device memory, and before 5.14. */
	if (errno != EINVAL)
		return false;
	return touch_pages(addr, len, for_writing) ||
	       keel_mappings_allow((struct keel_range){ (uintptr_t)addr, (uintptr_t)addr + len },
				   for_writing);
}

/* As the remote side of a read the page is pinned, which a mapping of a device's BAR cannot be. */
bool keel_is_host_memory(void *addr)
{
	size_t lead = (uintptr_t)addr % (size_t)sysconf(_SC_PAGESIZE);
	char byte;

	return !madvise((char *)addr - lead, lead + 1, MADV_POPULATE_READ) ||
	       process_vm_readv(getpid(), &(struct iovec){ &byte, 1 }, 1,
				&(struct iovec){ addr, 1 }, 1, 0) == 1 ||
	       errno != EFAULT;
}

bool keel_iov_is_accessible(const struct iovec *iov, size_t count, size_t offset, size_t len,
			    bool for_writing)
{
	while (len) {
		struct iovec piece = keel_iov_at(iov, count, offset);

		piece.iov_len = keel_min(piece.iov_len, len);
		if (!is_accessible(piece.iov_base, piece.iov_len, for_writing)) {
			keel_warn(MR,
				  "cannot register or copy %zu bytes at %p: the memory is not "
				  "mapped, or not %s",
				  piece.iov_len, piece.iov_base,
				  for_writing ? "writable" : "readable");
			return false;
		}
		offset += piece.iov_len;
		len -= piece.iov_len;
	}
	return true;
}
