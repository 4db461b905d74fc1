/* SPDX-License-Identifier: BSD-2-Clause */
/* A second thread changes mappings while the first transfers. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "old_kernel.h"
#include "spy.h"
#include "transfer.h"

#define ROUNDS 100

struct race {
	struct buffer buf, other;
	atomic_bool started, over;
	bool discard;
	int channel[2];
};

static pthread_t start(void *(*run)(void *), struct race *race)
{
	pthread_t thread;

	must(pthread_create(&thread, NULL, run, race));
	return thread;
}

static bool is_mapped(struct buffer buf)
{
	unsigned char resident;

	return !mincore(buf.data, 1, &resident);
}

/* These bypass the sanitizers, whose own records cannot follow such a race. */
static void *unmap(void *arg)
{
	struct race *race = arg;

	must(syscall(SYS_munmap, race->buf.data, race->buf.len));
	return NULL;
}

static void *move_other_over(void *arg)
{
	struct race *race = arg;

	require_eq(syscall(SYS_mremap, race->other.data, race->other.len, race->buf.len,
			   MREMAP_MAYMOVE | MREMAP_FIXED, race->buf.data),
		   (uintptr_t)race->buf.data);
	return NULL;
}

/* Nothing else may unmap while the watcher is held, so the buffers are mapped apart. */
static struct buffer map_lone_area(void)
{
	struct buffer area = map_distant_area(3 * AREA_LEN);

	must(mprotect(area.data, AREA_LEN, PROT_NONE));
	must(mprotect(area.data + 2 * AREA_LEN, AREA_LEN, PROT_NONE));
	return slot(area, 1, AREA_LEN);
}

static struct rig open_rig_with_own_mapping(void)
{
	struct rig rig = open_cached_rig(AREA_LEN);

	rig.far = map_lone_area();
	return rig;
}

TEST(races, an_address_that_is_mapped_again_before_the_unmapping_is_reported_gets_its_new_pages)
{
	struct rig rig = open_rig_with_own_mapping();
	struct race race = { .buf = map_lone_area() };
	pthread_t thread;

	spin_until(cost_of(&rig, SENT, race.buf) == 0);
	hold_watcher(true);
	thread = start(unmap, &race);
	spin_until(!is_mapped(race.buf));
	map_area(race.buf.data, AREA_LEN, MAP_FIXED_NOREPLACE);
	require_eq(cost_of(&rig, SENT, race.buf), 1);
	require_eq(pthread_tryjoin_np(thread, NULL), EBUSY);
	hold_watcher(false);
	must(pthread_join(thread, NULL));
}

/* The address is watched before and after, so only the unread event shows the change. */
TEST(races, a_watched_mapping_that_is_moved_over_a_buffer_is_used_before_that_is_reported)
{
	struct rig rig = open_rig_with_own_mapping();
	struct race race = { .buf = map_lone_area(), .other = map_lone_area() };
	pthread_t thread;

	spin_until(cost_of(&rig, SENT, race.other) == 0);
	spin_until(cost_of(&rig, SENT, race.buf) == 0);
	hold_watcher(true);
	thread = start(move_other_over, &race);
	spin_until(!is_mapped(race.other));
	require_eq(cost_of(&rig, SENT, race.buf), 1);
	require_eq(pthread_tryjoin_np(thread, NULL), EBUSY);
	hold_watcher(false);
	must(pthread_join(thread, NULL));
}

/* Growing raises no event, and leaves the address watched. The discard is the event that hides. */
TEST(races, on_rhel_8_a_mapping_that_grows_over_a_buffer_is_used_while_one_event_hides_another)
{
	struct buffer area = map_distant_area(2 * AREA_LEN);
	struct race race = { .buf = slot(area, 1, AREA_LEN) };
	pthread_t thread;
	struct rig rig;

	old_kernel.is_rhel_8 = true;
	rig = open_cached_rig(AREA_LEN);
	spin_until(cost_of(&rig, WRITTEN_FROM, race.buf) == 0);
	must(madvise(area.data, AREA_LEN, MADV_DONTNEED));
	hold_watcher(true);
	old_kernel.hides_events = true;
	thread = start(unmap, &race);
	spin_until(!is_mapped(race.buf));
	require_eq(syscall(SYS_mremap, area.data, AREA_LEN, area.len, 0), (uintptr_t)area.data);
	for (int i = 0; i < 3; i++)
		require_eq(cost_of(&rig, WRITTEN_FROM, race.buf), 1);
	require_eq(pthread_tryjoin_np(thread, NULL), EBUSY);
	old_kernel.hides_events = false;
	hold_watcher(false);
	must(pthread_join(thread, NULL));
	spin_until(cost_of(&rig, WRITTEN_FROM, race.buf) == 0);
}

/* CLONE_VFORK makes the thread wait uninterruptibly, as a stalled madvise() does. */
static void *stall_in_kernel(void *arg)
{
	struct race *race = arg;
	long child = syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0L, 0L, 0L, 0L);
	char byte = 0;

	if (!child) {
		syscall(SYS_close, race->channel[0]);
		syscall(SYS_write, race->channel[1], &byte, 1);
		syscall(SYS_read, race->channel[1], &byte, 1);
		syscall(SYS_exit, 0);
	}
	require_eq(waitpid(child, NULL, 0), child);
	return NULL;
}

TEST(races, discarded_pages_are_not_cached_while_another_thread_may_yet_be_dropping_them)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct race race = { .buf = map_lone_area(), .other = map_lone_area() };
	pthread_t thread;
	char byte;

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, race.channel));
	transfer(&rig, SENT, race.buf);
	thread = start(stall_in_kernel, &race);
	require_eq(read(race.channel[0], &byte, 1), 1);
	must(madvise(race.buf.data, AREA_LEN, MADV_DONTNEED));
	for (int i = 0; i < 3; i++)
		require_eq(cost_of(&rig, SENT, race.buf), 1);
	spin_until(cost_of(&rig, SENT, race.other) == 0);
	close(race.channel[0]);
	must(pthread_join(thread, NULL));
	spin_until(cost_of(&rig, SENT, race.buf) == 0);
}

static void *spin(void *arg)
{
	struct race *race = arg;

	race->started = true;
	while (!race->over)
		;
	return NULL;
}

TEST(races, a_thread_that_only_computes_does_not_keep_discarded_pages_from_the_cache)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct race race = { .buf = map_lone_area() };
	pthread_t thread = start(spin, &race);

	spin_until(race.started);
	transfer(&rig, SENT, race.buf);
	must(madvise(race.buf.data, AREA_LEN, MADV_DONTNEED));
	spin_until(cost_of(&rig, SENT, race.buf) == 0);
	race.over = true;
	must(pthread_join(thread, NULL));
}

static void *discard_or_replace(void *arg)
{
	struct race *race = arg;

	race->started = true;
	if (race->discard)
		must(madvise(race->buf.data, AREA_LEN, MADV_DONTNEED));
	else
		syscall(SYS_mmap, race->buf.data, AREA_LEN, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0L);
	return NULL;
}

/* The transfer that overlaps the change may carry anything; the one after it may not. */
TEST(races, a_change_during_one_transfer_leaves_nothing_stale_for_the_next)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct race race = { .buf = map_lone_area() };

	for (int round = 0; round < ROUNDS; round++) {
		pthread_t thread;

		race.started = false;
		race.discard = round % 2;
		start_recv(rig.b, .buf = rig.far, .tag = 1);
		thread = start(discard_or_replace, &race);
		spin_until(race.started || round % 4 < 2);
		start_send(rig.a, .buf = race.buf, .tag = 1);
		await_success(rig.b->rx_cq, rig.far.data);
		await_sent(rig.a, race.buf);
		must(pthread_join(thread, NULL));
		transfer(&rig, SENT, race.buf);
	}
	require(domain_totals(rig.a).cache_invalidations >= ROUNDS / 4);
}

TEST(races, more_events_than_keel_can_hold_leave_nothing_stale)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer area = map_area(NULL, 2 * AREA_LEN, 0), buf = slot(area, 0, AREA_LEN);

	spin_until(cost_of(&rig, SENT, buf) == 0);
	must(madvise(buf.data, AREA_LEN, MADV_DONTNEED));
	for (int i = 0; i < 1500; i++)
		must(madvise(area.data + AREA_LEN, AREA_LEN, MADV_DONTNEED));
	require_eq(cost_of(&rig, SENT, buf), 1);
	spin_until(cost_of(&rig, SENT, buf) == 0);
}
