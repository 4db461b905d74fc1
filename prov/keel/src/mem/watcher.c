/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/watcher.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mem/grace.h"
#include "mem/journal.h"
#include "util/child.h"
#include "util/clock.h"
#include "util/compiler.h"
#include "util/log.h"
#include "util/proc.h"
#include "util/thread.h"

enum {
	/* The mappings are counted after so many additions, or after a quarter of their number. */
	CENSUS_INTERVAL = 256,
	CENSUS_FRACTION = 4,
	/*
	 * Looking at the threads for an old kernel's sake may take one part in so many of the time.
	 */
	CONFIRMING_FRACTION = 8,
};

/* How long stopping competes with threads that keep changing watched mappings. */
#define UNWATCH_LIMIT KEEL_SECOND

static struct {
	pthread_mutex_t lock;
	uint64_t settled; /* the discards before this position have been carried out */
	uint64_t awaited; /* and so have those before this one, when the grace period ends */
	struct keel_grace grace;
} discards = { .lock = PTHREAD_MUTEX_INITIALIZER };

/*
 * On an old kernel, a thread whose event has been read hides any other that is unread. One grace
 * period lets that thread finish. A second, in which no event is read, shows that it hid none.
 */
static struct {
	pthread_mutex_t lock;
	uint64_t events_read; /* when the first period began */
	int periods_begun;
	bool confirmed; /* both have ended */
	uint64_t next_try;
	struct keel_grace grace;
} unhidden = { .lock = PTHREAD_MUTEX_INITIALIZER, .confirmed = true };

static struct {
	atomic_int uffd; /* negative once the thread has ended */
	int stop_fd, event_fd;
	pthread_t thread;
	pid_t process; /* that has the thread, or 0; a raw clone's child finds its parent here */
	bool kernel_is_old;
	bool needs_child; /* the thread leaves the reading to a child process */
	atomic_bool halting;
	atomic_uint registering; /* threads that may have found `halting` false */
	_Atomic pid_t thread_id;
	atomic_long until_census; /* additions */
	atomic_bool mappings_are_scarce;
} watcher = { .uffd = -1, .stop_fd = -1, .event_fd = -1, .until_census = CENSUS_INTERVAL };

static bool record_event(int uffd)
{
	int ret = keel_journal_read_event(uffd);

	if (!ret)
		eventfd_write(watcher.event_fd, 1);
	return !ret || ret == -EAGAIN || ret == -EINTR;
}

static void close_uffd(void)
{
	int uffd = atomic_exchange(&watcher.uffd, -1);

	if (uffd >= 0)
		close(uffd);
}

static void record_events(void)
{
	struct pollfd fds[] = { { .fd = watcher.uffd, .events = POLLIN },
				{ .fd = watcher.stop_fd, .events = POLLIN } };

	do {
		if (poll(fds, KEEL_ARRAY_SIZE(fds), -1) < 0 && errno != EINTR)
			break;
	} while (!fds[1].revents && record_event(fds[0].fd));
	eventfd_write(watcher.stop_fd, 1);
}

static void record_events_in_child(void)
{
	const int fds[] = { watcher.uffd, watcher.stop_fd, watcher.event_fd };
	pid_t child = keel_child_start(record_events, fds, KEEL_ARRAY_SIZE(fds));
	eventfd_t count;

	if (child < 0)
		return;
	while (eventfd_read(watcher.stop_fd, &count) && errno == EINTR)
		;
	keel_journal_kill_writer(child);
}

/* It runs no other thread while one is in munmap(), which waits there for its event to be read. */
static bool is_under_valgrind(void)
{
	const char *libraries = getenv("LD_PRELOAD");

	return libraries && strstr(libraries, "vgpreload_core");
}

static void *run(void *unused)
{
	watcher.thread_id = (pid_t)syscall(SYS_gettid);
	if (watcher.needs_child)
		record_events_in_child();
	else
		record_events();
	/* After an error, this is what releases the threads that wait for an event to be read. */
	close_uffd();
	return NULL;
}

static void close_descriptors(void)
{
	close_uffd();
	if (watcher.stop_fd >= 0)
		close(watcher.stop_fd);
	if (watcher.event_fd >= 0)
		close(watcher.event_fd);
	watcher.stop_fd = watcher.event_fd = -1;
}

int keel_watcher_start(void)
{
	int ret;

	watcher.halting = false;
	if (watcher.process)
		return watcher.event_fd;
	watcher.needs_child = is_under_valgrind();
	ret = watcher.needs_child ? keel_journal_share() : 0;
	if (ret)
		return ret;
	ret = access("/proc/self/maps", R_OK) ? keel_errno() : keel_uffd_open();
	if (ret < 0)
		return ret;
	watcher.uffd = ret;
	watcher.kernel_is_old = keel_uffd_is_old();
	watcher.thread_id = 0;
	watcher.stop_fd = eventfd(0, EFD_CLOEXEC);
	watcher.event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	ret = watcher.stop_fd < 0 || watcher.event_fd < 0
		      ? keel_errno()
		      : keel_thread_start(&watcher.thread, "keel-watcher", run);
	watcher.process = ret ? 0 : getpid();
	if (ret)
		close_descriptors();
	return ret ? ret : watcher.event_fd;
}

struct unwatching {
	uint64_t deadline;
	bool found; /* a mapping that is watched, or may be */
};

/* Waits until no event is unread, or until the deadline. */
static enum keel_uffd_state probe_when_quiet(struct keel_range range, uint64_t deadline)
{
	enum keel_uffd_state state;

	while ((state = keel_uffd_probe(watcher.uffd, range)) == KEEL_UFFD_CHANGING &&
	       keel_now() < deadline)
		sched_yield();
	return state;
}

/* Only the first page is probed: the mapping may have been split since it was listed. */
static void unwatch_mapping(struct keel_range mapping, void *argument)
{
	const struct keel_range page = { mapping.start, mapping.start + sysconf(_SC_PAGESIZE) };
	struct unwatching *unwatching = argument;
	enum keel_uffd_state state = probe_when_quiet(page, unwatching->deadline);

	if (state == KEEL_UFFD_CHANGING)
		unwatching->found = true;
	/* Registering fails if it is the application's userfaultfd that watches. */
	if (state == KEEL_UFFD_WATCHED && keel_uffd_register(watcher.uffd, mapping)) {
		keel_uffd_unregister(watcher.uffd, mapping);
		unwatching->found = true;
	}
}

/*
 * Watched mappings grow with no event, so all mappings are searched. One that moves meanwhile may
 * be missed, so the search is repeated until it has found nothing and there was no event.
 */
static bool unwatch_all(void)
{
	const uintptr_t page_size = sysconf(_SC_PAGESIZE);
	const uintptr_t any_page = (uintptr_t)&watcher / page_size * page_size;
	struct unwatching unwatching = { .deadline = keel_now() + UNWATCH_LIMIT };

	for (int searches = 0; searches < 2 || keel_now() < unwatching.deadline; searches++) {
		uint64_t position = keel_journal_position();

		unwatching.found = watcher.registering;
		if (!keel_mappings_visit(unwatch_mapping, &unwatching))
			return false;
		if (!unwatching.found &&
		    probe_when_quiet((struct keel_range){ any_page, any_page + page_size },
				     unwatching.deadline) != KEEL_UFFD_CHANGING &&
		    keel_journal_position() == position)
			return true;
	}
	return false;
}

/*
 * Closing the descriptor does not end the watching while a child has a copy, as one from a raw
 * clone() does. So the thread stays, to read events, unless every mapping has been unregistered.
 */
void keel_watcher_halt(void)
{
	if (watcher.process != getpid())
		return;
	watcher.halting = true;
	if (watcher.uffd >= 0 && !unwatch_all())
		return;
	eventfd_write(watcher.stop_fd, 1);
	pthread_join(watcher.thread, NULL);
	watcher.process = 0;
}

void keel_watcher_stop(void)
{
	keel_watcher_halt();
	if (!watcher.process)
		close_descriptors();
	keel_grace_abandon(&discards.grace);
	discards.awaited = discards.settled;
	keel_grace_abandon(&unhidden.grace);
	unhidden.periods_begun = 0;
}

/* The inherited descriptor refers to the parent's memory, and would keep that watched. */
void keel_watcher_forget_in_child(void)
{
	close_descriptors();
	watcher.process = 0;
	watcher.registering = 0;
	keel_journal_reset_in_child();
	pthread_mutex_init(&discards.lock, NULL);
	discards.grace = (struct keel_grace){ 0 };
	discards.awaited = discards.settled = keel_journal_position();
	pthread_mutex_init(&unhidden.lock, NULL);
	unhidden.grace = (struct keel_grace){ 0 };
	unhidden.periods_begun = 0;
}

/* An old kernel gives the child a share in a pinned page that it is just trying to migrate. */
void keel_watcher_note_fork(void)
{
	if (keel_uffd_is_old())
		keel_journal_add((struct keel_range){ 0, UINTPTR_MAX });
}

static enum keel_uffd_state probe_span(const struct keel_span *span)
{
	enum keel_uffd_state state = KEEL_UFFD_WATCHED;

	for (size_t i = 0; i < span->pieces && state == KEEL_UFFD_WATCHED; i++)
		state = keel_uffd_probe(watcher.uffd,
					(struct keel_range){ span->edge[i], span->edge[i + 1] });
	return state;
}

bool keel_watcher_covers(const struct keel_span *span)
{
	return probe_span(span) == KEEL_UFFD_WATCHED;
}

static bool pass_two_grace_periods(void)
{
	while (!unhidden.periods_begun || keel_grace_is_over(&unhidden.grace)) {
		if (unhidden.periods_begun == 2)
			return true;
		if (!keel_grace_begin(&unhidden.grace, watcher.thread_id))
			return false;
		unhidden.periods_begun++;
	}
	return false;
}

/* Whether the kernel hides no event, for as long as no more than `events_read` have been read. */
static bool confirm_none_hidden(uint64_t events_read)
{
	uint64_t start = keel_now();
	bool confirmed;

	pthread_mutex_lock(&unhidden.lock);
	if (unhidden.events_read < events_read) {
		unhidden.events_read = events_read;
		unhidden.periods_begun = 0;
		unhidden.confirmed = false;
	}
	if (!unhidden.confirmed && start >= unhidden.next_try) {
		unhidden.confirmed = pass_two_grace_periods();
		unhidden.next_try = start + (keel_now() - start) * CONFIRMING_FRACTION;
	}
	confirmed = unhidden.confirmed;
	pthread_mutex_unlock(&unhidden.lock);
	return confirmed;
}

static KEEL_NOINLINE enum keel_uffd_state check_on_old_kernel(const struct keel_span *span)
{
	uint64_t events_read = keel_journal_events_read();
	enum keel_uffd_state state;

	if (!confirm_none_hidden(events_read))
		return KEEL_UFFD_CHANGING;
	state = probe_span(span);
	return keel_journal_events_read() == events_read ? state : KEEL_UFFD_CHANGING;
}

enum keel_uffd_state keel_watcher_check(const struct keel_span *span)
{
	if (unlikely(watcher.kernel_is_old))
		return check_on_old_kernel(span);
	if (unlikely(span->pieces > 1))
		return probe_span(span);
	return keel_uffd_probe(watcher.uffd, (struct keel_range){ span->edge[0], span->edge[1] });
}

/* A watched mapping does not merge with later neighbours, so watching uses mappings up. */
static bool may_watch_more(void)
{
	if (--watcher.until_census <= 0) {
		size_t count = keel_mapping_count();

		watcher.mappings_are_scarce = !count || count > keel_mapping_limit() / 2;
		watcher.until_census = (long)keel_max(count / CENSUS_FRACTION, CENSUS_INTERVAL);
	}
	return !watcher.mappings_are_scarce;
}

/* shmat() replaces a watched mapping with no event, and older entries must not revive with it. */
static void record_unwatched(const struct keel_span *span)
{
	for (size_t i = 0; i < span->pieces; i++) {
		const struct keel_range mapping = { span->edge[i], span->edge[i + 1] };

		if (keel_uffd_probe(watcher.uffd, mapping) != KEEL_UFFD_WATCHED)
			keel_journal_add(mapping);
	}
}

static bool register_unless_halting(struct keel_range range)
{
	bool registered;

	watcher.registering++;
	registered = !watcher.halting && keel_uffd_register(watcher.uffd, range);
	watcher.registering--;
	return registered;
}

/* Whole mappings, because watching a part splits one, and the application's mremap() then fails. */
static int add_mappings(struct keel_range pages, struct keel_span *span,
			struct keel_range *uncacheable)
{
	int ret = may_watch_more() ? keel_mappings_find(pages, span, uncacheable) : -EINVAL;

	if (ret)
		return ret;
	record_unwatched(span);
	if (!register_unless_halting(
		    (struct keel_range){ span->edge[0], span->edge[span->pieces] }))
		return -EINVAL;
	span->edge[0] = pages.start;
	span->edge[span->pieces] = pages.end;
	return 0;
}

int keel_watcher_add(struct keel_range pages, struct keel_span *span,
		     struct keel_range *uncacheable)
{
	*span = (struct keel_span){ .edge = { pages.start, pages.end }, .pieces = 1 };
	*uncacheable = pages;
	switch (probe_span(span)) {
	case KEEL_UFFD_WATCHED:
		/* It may be the application's userfaultfd that watches. */
		return register_unless_halting(pages) ? 0 : -EINVAL;
	case KEEL_UFFD_UNWATCHED:
		return add_mappings(pages, span, uncacheable);
	default:
		return -EAGAIN;
	}
}

/* Begins a grace period unless one is running, and returns whether it has ended. */
static bool settle(void)
{
	if (discards.awaited == discards.settled) {
		uint64_t end = keel_journal_position();

		if (!keel_grace_begin(&discards.grace, watcher.thread_id))
			return false;
		discards.awaited = end;
	}
	if (!keel_grace_is_over(&discards.grace))
		return false;
	discards.settled = discards.awaited;
	return true;
}

bool keel_watcher_is_settled(struct keel_range pages)
{
	/* One grace period may be running from before the discard, and the next one covers it. */
	int periods = 2;
	bool settled;

	pthread_mutex_lock(&discards.lock);
	do
		settled = !keel_journal_has_discard(discards.settled, pages);
	while (!settled && periods-- && settle());
	pthread_mutex_unlock(&discards.lock);
	return settled;
}
