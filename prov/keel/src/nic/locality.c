/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/locality.h"

#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

struct keel_locality {
	hwloc_topology_t topology;
	hwloc_cpuset_t own_cpus;
};

struct keel_locality *keel_locality_open(void)
{
	struct keel_locality *locality = calloc(1, sizeof(*locality));

	if (!locality)
		return NULL;
	if (hwloc_topology_init(&locality->topology)) {
		free(locality);
		return NULL;
	}
	locality->own_cpus = hwloc_bitmap_alloc();
	if (!locality->own_cpus ||
	    hwloc_topology_set_io_types_filter(locality->topology,
					       HWLOC_TYPE_FILTER_KEEP_IMPORTANT) ||
	    hwloc_topology_load(locality->topology) ||
	    hwloc_get_cpubind(locality->topology, locality->own_cpus, HWLOC_CPUBIND_PROCESS)) {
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
	hwloc_obj_t device = NULL;

	while ((device = hwloc_get_next_osdev(locality->topology, device))) {
		if (device->name && !strcmp(device->name, device_name)) {
			hwloc_obj_t home =
				hwloc_get_non_io_ancestor_obj(locality->topology, device);

			return !hwloc_bitmap_intersects(home->cpuset, locality->own_cpus);
		}
	}
	return 0;
}
