/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/locality.h"

#include <hwloc.h>
#include <hwloc/linux.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/compiler.h"

enum {
	REMEMBERED_DEVICES = 32
};

struct locality {
	bool tried, loaded;
	hwloc_topology_t topology;
	hwloc_cpuset_t own_cpus;
	cpu_set_t allowed; /* empty if it cannot be read, and then nothing is remembered */
};

/* Loading takes tens of milliseconds, and an MPI library calls fi_getinfo() many times. */
static struct {
	pthread_mutex_t lock; /* only trylock, so a forked child cannot deadlock */
	cpu_set_t allowed;
	size_t count;
	struct {
		char name[IBV_SYSFS_NAME_MAX];
		int distance;
	} device[REMEMBERED_DEVICES];
} memo = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* For a topology from a file, as launchers pass them, hwloc's usual call answers "all CPUs". */
static int read_own_cpus(struct locality *locality)
{
	if (!hwloc_topology_is_thissystem(locality->topology))
		return hwloc_linux_get_tid_cpubind(locality->topology, getpid(),
						   locality->own_cpus);
	return hwloc_get_cpubind(locality->topology, locality->own_cpus, HWLOC_CPUBIND_PROCESS);
}

/*
 * sysfs is enough to locate an adapter. The other sources start GPU runtimes, connect to X servers,
 * or move the calling thread to each CPU in turn. hwloc refuses an unknown name.
 */
static void skip_needless_sources(hwloc_topology_t topology)
{
#if HWLOC_API_VERSION >= 0x00020100
	static const char *const names[] = { "cuda",   "gl",   "levelzero", "nvml",
					     "opencl", "rsmi", "x86" };

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(names); i++)
		hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
					      names[i]);
#endif
}

static bool load(struct locality *locality)
{
	if (hwloc_topology_init(&locality->topology))
		return false;
	skip_needless_sources(locality->topology);
	locality->own_cpus = hwloc_bitmap_alloc();
	return locality->own_cpus &&
	       !hwloc_topology_set_io_types_filter(locality->topology,
						   HWLOC_TYPE_FILTER_KEEP_IMPORTANT) &&
	       !hwloc_topology_load(locality->topology) && !read_own_cpus(locality);
}

static int measure(const struct locality *locality, const char *device_name)
{
	hwloc_obj_t object = NULL, root = hwloc_get_root_obj(locality->topology);

	do {
		object = hwloc_get_next_osdev(locality->topology, object);
	} while (object && (!object->name || strcmp(object->name, device_name) != 0));
	if (!object)
		return hwloc_bitmap_weight(root->complete_cpuset) + 1;
	object = hwloc_get_non_io_ancestor_obj(locality->topology, object);
	if (hwloc_bitmap_intersects(object->cpuset, locality->own_cpus))
		return 0;
	while (object != root && !hwloc_bitmap_intersects(object->cpuset, locality->own_cpus))
		object = object->parent;
	return hwloc_bitmap_weight(object->complete_cpuset);
}

static bool recall(const struct locality *locality, const char *device_name, int *distance)
{
	bool found = false;

	if (pthread_mutex_trylock(&memo.lock))
		return false;
	for (size_t i = 0; i < memo.count && !found; i++) {
		found = CPU_EQUAL(&memo.allowed, &locality->allowed) &&
			!strcmp(memo.device[i].name, device_name);
		*distance = memo.device[i].distance;
	}
	pthread_mutex_unlock(&memo.lock);
	return found;
}

static void remember(const struct locality *locality, const char *device_name, int distance)
{
	if (!CPU_COUNT(&locality->allowed) || pthread_mutex_trylock(&memo.lock))
		return;
	if (!CPU_EQUAL(&memo.allowed, &locality->allowed) || memo.count == REMEMBERED_DEVICES)
		memo.count = 0;
	memo.allowed = locality->allowed;
	snprintf(memo.device[memo.count].name, IBV_SYSFS_NAME_MAX, "%s", device_name);
	memo.device[memo.count++].distance = distance;
	pthread_mutex_unlock(&memo.lock);
}

static int find_distance(struct locality *locality, const char *device_name)
{
	int distance;

	if (recall(locality, device_name, &distance))
		return distance;
	if (!locality->tried)
		locality->loaded = load(locality);
	locality->tried = true;
	if (!locality->loaded)
		return 0;
	distance = measure(locality, device_name);
	remember(locality, device_name, distance);
	return distance;
}

void keel_locality_measure(struct keel_port_addr *port_addr, size_t count)
{
	struct locality locality = { 0 };

	sched_getaffinity(getpid(), sizeof(locality.allowed), &locality.allowed);
	for (size_t i = 0; i < count; i++)
		port_addr[i].distance = find_distance(&locality, port_addr[i].caps.name);
	hwloc_bitmap_free(locality.own_cpus);
	if (locality.topology)
		hwloc_topology_destroy(locality.topology);
}
