/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/uffd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "mem/pinning.h"
#include "util/compiler.h"

#define EVENTS (UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP)

/* What came after Linux 4.18, whichever headers keel is built with. */
struct continue_request {
	struct uffdio_range range;
	uint64_t mode;
	int64_t mapped;
};

#define NEW_DESCRIPTOR_REQUEST _IO(UFFDIO, 0x00)
#define CONTINUE_REQUEST _IOWR(UFFDIO, 0x07, struct continue_request)

enum {
	USER_MODE_ONLY = 1,
	CONTINUE_DONTWAKE = 1,
	FEATURE_EXACT_ADDRESS = 1 << 11,
};

static atomic_bool is_old;
/* On an old kernel, a page with no rights. It is never unmapped. */
static void *unreadable_page = MAP_FAILED;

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
static enum keel_uffd_state probe_by_continuing(int fd, struct keel_range range)
{
	struct continue_request request = { .range = { range.start, range.end - range.start },
					    .mode = CONTINUE_DONTWAKE };

	if (!ioctl(fd, CONTINUE_REQUEST, &request))
		return KEEL_UFFD_UNWATCHED;
	if (errno == EAGAIN)
		return KEEL_UFFD_CHANGING;
	/* The field is written only once the kernel has looked at the mapping. */
	return request.mapped == -EINVAL ? KEEL_UFFD_WATCHED : KEEL_UFFD_UNWATCHED;
}

/*
 * Without that call, a copy that cannot read its first page does the same, at the cost of a fault.
 * It would take shared memory for anonymous, but such kernels watch none in write-protect mode.
 */
static KEEL_NOINLINE enum keel_uffd_state probe_by_copying(int fd, struct keel_range range)
{
	struct uffdio_copy request = { .dst = range.start,
				       .src = (uintptr_t)unreadable_page,
				       .len = range.end - range.start,
				       .mode = UFFDIO_COPY_MODE_DONTWAKE };

	if (ioctl(fd, UFFDIO_COPY, &request) && errno == EAGAIN)
		return KEEL_UFFD_CHANGING;
	return request.copy == -EFAULT || request.copy == -EEXIST ? KEEL_UFFD_WATCHED
								  : KEEL_UFFD_UNWATCHED;
}

enum keel_uffd_state keel_uffd_probe(int fd, struct keel_range range)
{
	return is_old ? probe_by_copying(fd, range) : probe_by_continuing(fd, range);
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

/* The feature is not used. It came with Linux 5.18, and RHEL 9.2 has it with 5.19's mends. */
static bool is_recent(uint64_t features)
{
	struct utsname system;

	return (features & FEATURE_EXACT_ADDRESS) && !uname(&system) &&
	       strncmp(system.release, "5.18.", strlen("5.18.")) != 0;
}

static bool is_fit(int fd)
{
	struct uffdio_api api = { .api = UFFD_API, .features = EVENTS };

	if (ioctl(fd, UFFDIO_API, &api))
		return false;
	is_old = !is_recent(api.features);
	if (is_old && unreadable_page == MAP_FAILED)
		unreadable_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (is_old && (unreadable_page == MAP_FAILED || !keel_pinned_pages_stay()))
		return false;
	return probe_works(fd);
}

/* Linux 6.1 added it. It serves where the system call is unknown, as it is to valgrind 3.19. */
static int create_through_device(void)
{
	int refusal = errno, fd = -1;
	int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);

	if (device >= 0) {
		fd = ioctl(device, NEW_DESCRIPTOR_REQUEST, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);
		close(device);
	}
	errno = refusal;
	return fd;
}

int keel_uffd_open(void)
{
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);

	/* The flag only spares a privilege, which older kernels do not ask for. */
	if (fd < 0 && errno == EINVAL)
		fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 && errno == ENOSYS)
		fd = create_through_device();
	if (fd < 0)
		return -errno;
	if (is_fit(fd))
		return fd;
	close(fd);
	return -EOPNOTSUPP;
}

bool keel_uffd_is_old(void)
{
	return is_old;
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
