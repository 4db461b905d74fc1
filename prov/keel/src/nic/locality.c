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
};

/* Loading takes tens of milliseconds, and an MPI library calls fi_getinfo() many times. */
struct memo {
	cpu_set_t allowed; /* the CPUs for which the distances hold */
	size_t count;
	struct {
		char name[IBV_SYSFS_NAME_MAX];
		int distance;
	} device[REMEMBERED_DEVICES];
};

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

/* A topology that was saved without OS devices, or in a container, has only the PCI function. */
static hwloc_obj_t find_device(hwloc_topology_t topology, const struct keel_port_addr *port_addr)
{
	const struct fi_pci_attr *pci = &port_addr->identity.pci;
	hwloc_obj_t object = NULL;

	do {
		object = hwloc_get_next_osdev(topology, object);
	} while (object && (!object->name || strcmp(object->name, port_addr->caps.name) != 0));
	if (object || !port_addr->identity.on_pci)
		return object;
	return hwloc_get_pcidev_by_busid(topology, pci->domain_id, pci->bus_id, pci->device_id,
					 pci->function_id);
}

static int measure(const struct locality *locality, const struct keel_port_addr *port_addr)
{
	hwloc_obj_t object = find_device(locality->topology, port_addr);
	hwloc_obj_t root = hwloc_get_root_obj(locality->topology);

	if (!object)
		return hwloc_bitmap_weight(root->complete_cpuset) + 1;
	object = hwloc_get_non_io_ancestor_obj(locality->topology, object);
	if (hwloc_bitmap_intersects(object->cpuset, locality->own_cpus))
		return 0;
	while (object != root && !hwloc_bitmap_intersects(object->cpuset, locality->own_cpus))
		object = object->parent;
	return hwloc_bitmap_weight(object->complete_cpuset);
}

static int find_distance(struct locality *locality, struct memo *memo,
			 const struct keel_port_addr *port_addr)
{
	const char *device_name = port_addr->caps.name;

	for (size_t i = 0; i < memo->count; i++) {
		if (!strcmp(memo->device[i].name, device_name))
			return memo->device[i].distance;
	}
	if (!locality->tried)
		locality->loaded = load(locality);
	locality->tried = true;
	if (!locality->loaded)
		return 0;
	if (memo->count == REMEMBERED_DEVICES)
		memo->count = 0;
	snprintf(memo->device[memo->count].name, IBV_SYSFS_NAME_MAX, "%s", device_name);
	memo->device[memo->count].distance = measure(locality, port_addr);
	return memo->device[memo->count++].distance;
}

static void measure_all(struct keel_port_addr *const *port_addr, size_t count)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct memo shared;
	struct locality locality = { 0 };
	struct memo own = { 0 };
	/* Only trylock, so that a forked child cannot deadlock. */
	bool locked = !sched_getaffinity(getpid(), sizeof(own.allowed), &own.allowed) &&
		      !pthread_mutex_trylock(&lock);

	if (locked && !CPU_EQUAL(&shared.allowed, &own.allowed))
		shared = own;
	for (size_t i = 0; i < count; i++)
		port_addr[i]->distance =
			find_distance(&locality, locked ? &shared : &own, port_addr[i]);
	if (locked)
		pthread_mutex_unlock(&lock);
	hwloc_bitmap_free(locality.own_cpus);
	if (locality.topology)
		hwloc_topology_destroy(locality.topology);
}

void keel_locality_measure(struct keel_port_addr *const *port_addr, size_t count)
{
	/* The topology takes long to load, and matters only if there is a choice of device. */
	for (size_t i = 1; i < count; i++) {
		if (strcmp(port_addr[i]->caps.name, port_addr[0]->caps.name) != 0) {
			measure_all(port_addr, count);
			return;
		}
	}
}
