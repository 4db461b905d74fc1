/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/world.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "core/release.h"
#include "core/transport.h"

/* Only what is touched takes memory, so every table has room for the most objects of any size. */
#define OBJECT_ROOM 1024
#define TABLE_SIZE ((size_t)SIM_MAX_OBJECTS * OBJECT_ROOM)
#define TABLES_OFFSET ((sizeof(struct sim_world) / SIM_PAGE_SIZE + 1) * SIM_PAGE_SIZE)
#define ARENA_OFFSET (TABLES_OFFSET + SIM_KINDS * TABLE_SIZE)
#define WORLD_SIZE (ARENA_OFFSET + (size_t)SIM_ARENA_PAGES * SIM_PAGE_SIZE)

/* About the time in which 1 MiB is copied. */
#define SPIN_MICROSECONDS 200
#define SLEEP_NANOSECONDS 10000000

static const size_t object_sizes[SIM_KINDS] = {
	[SIM_ID] = sizeof(struct sim_id),	    [SIM_QP] = sizeof(struct sim_qp),
	[SIM_AH] = sizeof(struct sim_ah),	    [SIM_SRQ] = sizeof(struct sim_srq),
	[SIM_MR] = sizeof(struct sim_mr),	    [SIM_CQ] = sizeof(struct sim_cq),
	[SIM_PD] = sizeof(struct sim_pd),	    [SIM_CHANNEL] = sizeof(struct sim_channel),
	[SIM_CONTEXT] = sizeof(struct sim_context), [SIM_PROCESS] = sizeof(struct sim_process),
	[SIM_FLOW] = sizeof(struct sim_flow),
};

_Static_assert(sizeof(struct sim_id) <= OBJECT_ROOM && sizeof(struct sim_qp) <= OBJECT_ROOM,
	       "the largest objects fit their tables");

struct sim_world *sim_world;
static sim_ref self;
static pid_t own_pid;

static int map_world(int fd)
{
	void *memory =
		mmap(NULL, WORLD_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	madvise(memory, WORLD_SIZE, MADV_DONTDUMP);
	sim_world = memory;
	return 0;
}

uint64_t sim_net_namespace(void)
{
	struct stat status;

	return stat("/proc/thread-self/ns/net", &status) ? 0 : status.st_ino;
}

int sim_world_create(void)
{
	int fd = memfd_create("keel-sim", MFD_CLOEXEC), ret;
	pthread_mutexattr_t attr;

	if (fd < 0)
		return -errno;
	ret = ftruncate(fd, WORLD_SIZE) ? -errno : map_world(fd);
	if (ret) {
		close(fd);
		return ret;
	}
	sim_world->net_namespace = sim_net_namespace();
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&sim_world->lock, &attr);
	pthread_mutexattr_destroy(&attr);
	return fd;
}

static void forget_self(void)
{
	self = 0;
	own_pid = 0;
}

pid_t sim_own_pid(void)
{
	if (!own_pid)
		own_pid = getpid();
	return own_pid;
}

static void attach_once(void)
{
	const char *path = getenv(SIM_WORLD_VARIABLE);
	int fd = path && !sim_world ? open(path, O_RDWR | O_CLOEXEC) : -1;

	if (fd < 0)
		return;
	map_world(fd);
	close(fd);
	pthread_atfork(NULL, NULL, forget_self);
}

bool sim_world_attach(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, attach_once);
	return sim_world;
}

/* Falling asleep and being woken takes longer than most calls, and would swamp every timing. */
static int spin_then_lock(void)
{
	int ret = pthread_mutex_trylock(&sim_world->lock);

	for (uint64_t until = ret == EBUSY ? sim_now() + SPIN_MICROSECONDS : 0;
	     ret == EBUSY && sim_now() < until;)
		ret = pthread_mutex_trylock(&sim_world->lock);
	/* An unlock wakes one sleeper, and the rest sleep on if that one has been stopped. */
	while (ret == EBUSY || ret == ETIMEDOUT) {
		struct timespec until;

		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_nsec += SLEEP_NANOSECONDS;
		until.tv_sec += until.tv_nsec / 1000000000;
		until.tv_nsec %= 1000000000;
		ret = pthread_mutex_timedlock(&sim_world->lock, &until);
	}
	return ret;
}

void sim_lock(void)
{
	if (spin_then_lock() != EOWNERDEAD)
		return;
	/* Its holder was killed. Tables survive that; a request that is half done does not. */
	pthread_mutex_consistent(&sim_world->lock);
	sim_world->ring_is_owed = true;
	sim_transport_abandon();
}

void sim_unlock(void)
{
	pthread_mutex_unlock(&sim_world->lock);
}

int sim_begin_call(const struct sim_object *object)
{
	struct sim_faults *faults = &sim_world->faults;

	sim_lock();
	sim_world->counts.calls++;
	if (faults->fail_call && !--faults->fail_call) {
		sim_world->counts.failed_calls++;
		return faults->fail_errno;
	}
	return object && sim_is_dead(object) ? EIO : 0;
}

int sim_end_call(int result)
{
	sim_unlock();
	if (result)
		errno = result;
	return result;
}

void *sim_at(enum sim_kind kind, uint32_t place)
{
	return (char *)sim_world + TABLES_OFFSET + kind * TABLE_SIZE + place * object_sizes[kind];
}

static struct sim_object *take_place(enum sim_kind kind)
{
	uint32_t place =
		sim_world->tables[kind].first_free ? sim_world->tables[kind].first_free : 1;
	struct sim_object *object;
	uint8_t generation;

	while (place < SIM_MAX_OBJECTS && ((struct sim_object *)sim_at(kind, place))->ref)
		place++;
	if (place == SIM_MAX_OBJECTS)
		return NULL;
	object = sim_at(kind, place);
	/* Never 0, which keeps QP numbers clear of the special ones. */
	generation = object->generation % UINT8_MAX + 1;
	memset(object, 0, object_sizes[kind]);
	object->generation = generation;
	object->ref = generation * SIM_MAX_OBJECTS + place;
	sim_world->tables[kind].first_free = place + 1;
	if (sim_world->tables[kind].end <= place)
		sim_world->tables[kind].end = place + 1;
	return object;
}

/* The caller's process, which is entered on first use. 0 if there is no room. */
static sim_ref own_process(void)
{
	struct sim_process *process;

	if (self)
		return self;
	/* exec() keeps the pid, and closes every descriptor. */
	sim_for_each(SIM_PROCESS, process) {
		if (process->pid == getpid())
			sim_release_process(process);
	}
	process = (struct sim_process *)take_place(SIM_PROCESS);
	if (!process)
		return 0;
	/* Where Yama is in force, siblings may not otherwise reach each other's memory. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	process->pid = getpid();
	self = process->object.ref;
	return self;
}

void *sim_create(enum sim_kind kind, const struct sim_object *parent)
{
	sim_ref process = parent ? parent->process : own_process();
	struct sim_object *object = process ? take_place(kind) : NULL;

	if (!object)
		return NULL;
	object->process = process;
	if (parent) {
		object->device = parent->device;
		object->context = parent->context;
	}
	return object;
}

void sim_forget(enum sim_kind kind, struct sim_object *object)
{
	struct sim_object *process =
		kind == SIM_PROCESS ? NULL : sim_get(SIM_PROCESS, object->process);
	uint32_t place = sim_place(object->ref);

	if (process)
		process->pinned -= object->pinned;
	object->ref = 0;
	if (sim_world->tables[kind].first_free > place)
		sim_world->tables[kind].first_free = place;
}

void *sim_get(enum sim_kind kind, sim_ref ref)
{
	struct sim_object *object = sim_at(kind, sim_place(ref));

	return ref && sim_place(ref) < sim_world->tables[kind].end && object->ref == ref ? object
											 : NULL;
}

void *sim_next(enum sim_kind kind, const void *object)
{
	const char *start = sim_at(kind, 0);
	size_t place = object ? (size_t)((const char *)object - start) / object_sizes[kind] : 0;

	while (++place < sim_world->tables[kind].end) {
		struct sim_object *next = sim_at(kind, place);

		if (next->ref)
			return next;
	}
	return NULL;
}

pid_t sim_pid_of(const struct sim_object *object)
{
	const struct sim_process *process = sim_get(SIM_PROCESS, object->process);

	return process && !process->powered_off ? process->pid : 0;
}

bool sim_block_allocate(struct sim_block *block, size_t size)
{
	size_t count = size / SIM_PAGE_SIZE + 1, run = 0;
	uint32_t page;

	while (sim_world->first_free_page < SIM_ARENA_PAGES &&
	       sim_world->page_used[sim_world->first_free_page])
		sim_world->first_free_page++;
	for (page = sim_world->first_free_page; page < SIM_ARENA_PAGES && run < count; page++)
		run = sim_world->page_used[page] ? 0 : run + 1;
	if (run < count)
		return false;
	*block = (struct sim_block){ page - count, count };
	memset(&sim_world->page_used[block->first], true, count);
	return true;
}

void sim_block_free(struct sim_block *block)
{
	struct sim_block freed = *block;

	*block = (struct sim_block){ 0 };
	memset(&sim_world->page_used[freed.first], false, freed.count);
	if (freed.count && sim_world->first_free_page > freed.first)
		sim_world->first_free_page = freed.first;
}

void *sim_block_data(const struct sim_block *block)
{
	return (char *)sim_world + ARENA_OFFSET + (size_t)block->first * SIM_PAGE_SIZE;
}

void sim_log(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sim_world->log[sim_world->log_count % SIM_LOG_LINES], sizeof(sim_world->log[0]),
		  format, arguments);
	va_end(arguments);
	sim_world->log_count++;
}

uint64_t sim_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
