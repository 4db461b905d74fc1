/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/uffd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef UFFD_FEATURE_EXACT_ADDRESS

#define EVENTS (UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP)
/*
 * This feature is not used, but marks Linux 5.18. Some kernels before it track only one unread
 * event, or let fork or MADV_FREE take a pinned page from the process.
 */
#define RECENT_KERNEL UFFD_FEATURE_EXACT_ADDRESS

bool keel_uffd_register(int fd, struct keel_range range)
{
	struct uffdio_register request = { .range = { range.start, range.end - range.start },
					   .mode = UFFDIO_REGISTER_MODE_WP };

	return !ioctl(fd, UFFDIO_REGISTER, &request);
}

bool keel_uffd_unregister(int fd, struct keel_range range)
{
	return !ioctl(fd, UFFDIO_UNREGISTER,
		      &(struct uffdio_range){ range.start, range.end - range.start });
}

/*
 * UFFDIO_CONTINUE always fails on anonymous memory, and the way it fails gives the state. A no-op
 * UFFDIO_WRITEPROTECT would too, but it visits every page and splits huge pages.
 */
enum keel_uffd_state keel_uffd_probe(int fd, struct keel_range range)
{
	struct uffdio_continue request = { .range = { range.start, range.end - range.start },
					   .mode = UFFDIO_CONTINUE_MODE_DONTWAKE };

	if (!ioctl(fd, UFFDIO_CONTINUE, &request))
		return KEEL_UFFD_UNWATCHED;
	if (errno == EAGAIN)
		return KEEL_UFFD_CHANGING;
	/* The field is written only once the kernel has looked at the mapping. */
	return request.mapped == -EINVAL ? KEEL_UFFD_WATCHED : KEEL_UFFD_UNWATCHED;
}

/* The page is unregistered before it is unmapped, because nobody reads events yet. */
static bool probe_works(int fd)
{
	size_t size = (size_t)sysconf(_SC_PAGESIZE);
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct keel_range range = { (uintptr_t)page, (uintptr_t)page + size };
	bool works;

	if (page == MAP_FAILED)
		return false;
	works = keel_uffd_probe(fd, range) == KEEL_UFFD_UNWATCHED && keel_uffd_register(fd, range);
	if (works) {
		works = keel_uffd_probe(fd, range) == KEEL_UFFD_WATCHED;
		if (!keel_uffd_unregister(fd, range))
			return false;
	}
	munmap(page, size);
	return works;
}

int keel_uffd_open(void)
{
	struct uffdio_api api = { .api = UFFD_API, .features = EVENTS };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);

	if (fd < 0)
		return errno == EINVAL ? -EOPNOTSUPP : -errno;
	if (!ioctl(fd, UFFDIO_API, &api) && (api.features & RECENT_KERNEL) && probe_works(fd))
		return fd;
	close(fd);
	return -EOPNOTSUPP;
}

int keel_uffd_read(int fd, struct keel_uffd_event *event)
{
	struct uffd_msg message;
	ssize_t len = read(fd, &message, sizeof(message));

	if (len != sizeof(message))
		return len < 0 ? -errno : -EIO;
	event->discard = message.event == UFFD_EVENT_REMOVE;
	switch (message.event) {
	case UFFD_EVENT_REMOVE:
	case UFFD_EVENT_UNMAP:
		event->range.start = message.arg.remove.start;
		event->range.end = message.arg.remove.end;
		return 0;
	case UFFD_EVENT_REMAP:
		/* With MREMAP_DONTUNMAP, no other event says that the pages have left. */
		event->range.start = message.arg.remap.from;
		event->range.end = message.arg.remap.from + message.arg.remap.len;
		return 0;
	default:
		return -EIO;
	}
}

#else /* The kernel's headers are older than Linux 5.18. */

int keel_uffd_open(void)
{
	return -EOPNOTSUPP;
}

bool keel_uffd_register(int fd, struct keel_range range)
{
	return false;
}

bool keel_uffd_unregister(int fd, struct keel_range range)
{
	return false;
}

enum keel_uffd_state keel_uffd_probe(int fd, struct keel_range range)
{
	return KEEL_UFFD_UNWATCHED;
}

int keel_uffd_read(int fd, struct keel_uffd_event *event)
{
	return -EOPNOTSUPP;
}

#endif
