/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/locality.h"

#include <hwloc.h>
#include <hwloc/linux.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/compiler.h"

struct keel_locality {
	hwloc_topology_t topology;
	hwloc_cpuset_t own_cpus;
};

/* For a topology from a file, as launchers pass them, hwloc's usual call answers "all CPUs". */
static int read_own_cpus(struct keel_locality *locality)
{
	if (!hwloc_topology_is_thissystem(locality->topology))
		return hwloc_linux_get_tid_cpubind(locality->topology, getpid(),
						   locality->own_cpus);
	return hwloc_get_cpubind(locality->topology, locality->own_cpus, HWLOC_CPUBIND_PROCESS);
}

/*
 * Linux's own files place an adapter. The other sources start GPU runtimes, connect to X servers,
 * or move the calling thread to each CPU in turn. hwloc refuses a name that it does not have.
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

struct keel_locality *keel_locality_open(void)
{
	struct keel_locality *locality = calloc(1, sizeof(*locality));

	if (!locality)
		return NULL;
	if (hwloc_topology_init(&locality->topology)) {
		free(locality);
		return NULL;
	}
	skip_needless_sources(locality->topology);
	locality->own_cpus = hwloc_bitmap_alloc();
	if (!locality->own_cpus ||
	    hwloc_topology_set_io_types_filter(locality->topology,
					       HWLOC_TYPE_FILTER_KEEP_IMPORTANT) ||
	    hwloc_topology_load(locality->topology) || read_own_cpus(locality)) {
		keel_locality_close(locality);
		return NULL;
	}
	return locality;
}

void keel_locality_close(struct keel_locality *locality)
{
	if (!locality)
		return;
	hwloc_bitmap_free(locality->own_cpus);
	hwloc_topology_destroy(locality->topology);
	free(locality);
}

int keel_locality_distance(const struct keel_locality *locality, const char *device_name)
{
	hwloc_obj_t place = NULL, root = hwloc_get_root_obj(locality->topology);

	do {
		place = hwloc_get_next_osdev(locality->topology, place);
	} while (place && (!place->name || strcmp(place->name, device_name) != 0));
	if (!place)
		return hwloc_bitmap_weight(root->complete_cpuset) + 1;
	place = hwloc_get_non_io_ancestor_obj(locality->topology, place);
	if (hwloc_bitmap_intersects(place->cpuset, locality->own_cpus))
		return 0;
	while (place != root && !hwloc_bitmap_intersects(place->cpuset, locality->own_cpus))
		place = place->parent;
	return hwloc_bitmap_weight(place->complete_cpuset);
}
