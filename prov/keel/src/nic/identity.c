/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/identity.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/compiler.h"

/* The last part of the path that a link in the device's folder leads to; empty if there is none. */
static const char *follow(const struct ibv_device *device, const char *link, char *target)
{
	char path[PATH_MAX];
	ssize_t len;

	snprintf(path, sizeof(path), "%s/%s", device->ibdev_path, link);
	len = *device->ibdev_path ? readlink(path, target, PATH_MAX - 1) : 0;
	target[len > 0 ? len : 0] = '\0';
	return basename(target);
}

/* As in 0000:3b:00.1. */
static bool parse_pci(struct fi_pci_attr *pci, const char *text)
{
	static const char separators[] = "::.";
	unsigned long field[sizeof(separators)];

	for (size_t i = 0; i < sizeof(separators); i++) {
		char *end;

		field[i] = strtoul(text, &end, 16);
		if (end == text || *end != separators[i])
			return false;
		text = end + 1;
	}
	*pci = (struct fi_pci_attr){ field[0], field[1], field[2], field[3] };
	return true;
}

static int read_numa_node(const struct ibv_device *device)
{
	char path[PATH_MAX], line[16];
	FILE *file;
	int node;

	snprintf(path, sizeof(path), "%s/device/numa_node", device->ibdev_path);
	file = *device->ibdev_path ? fopen(path, "re") : NULL;
	if (!file)
		return -1;
	node = fgets(line, sizeof(line), file) ? (int)strtol(line, NULL, 10) : -1;
	fclose(file);
	return node;
}

void keel_identity_read(struct keel_identity *identity, const struct ibv_device *device,
			const struct keel_nic_caps *caps)
{
	char target[PATH_MAX];
	const char *driver;

	*identity = (struct keel_identity){ .numa_node = read_numa_node(device) };
	identity->on_pci = parse_pci(&identity->pci, follow(device, "device", target));
	driver = follow(device, "device/driver", target);
	snprintf(identity->driver, sizeof(identity->driver), "%.*s", FI_KEEL_NAME_MAX - 1,
		 *driver ? driver : caps->family);
}

uint64_t keel_port_speed(unsigned int width_bit, unsigned int speed_bit)
{
	static const uint8_t lanes[] = { 1, 4, 8, 12, 2 };
	static const uint32_t megabits[] = { 2500,  5000,  10000,  10000,  14000,
					     25000, 50000, 100000, 200000, 400000 };
	size_t width = ffs((int)width_bit), speed = ffs((int)speed_bit);

	if (!width || width > KEEL_ARRAY_SIZE(lanes) || !speed)
		return 0;
	/* A speed that is newer than this table is no slower than its last. */
	speed = keel_min(speed, KEEL_ARRAY_SIZE(megabits));
	return 1000000ULL * megabits[speed - 1] * lanes[width - 1];
}

/*
 * XDR shows as NDR except in active_speed_ex, which older headers lack. libibverbs fills in as much
 * of the struct as it knows, so the field is read at its offset, whatever keel was built with.
 */
int keel_port_query(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		    uint64_t *speed)
{
	struct verbs_context *verbs = verbs_get_ctx_op(context, query_port);
	union {
		struct ibv_port_attr attr;
		struct {
			char older_fields[offsetof(struct ibv_port_attr, port_cap_flags2) + 2];
			uint32_t active_speed_ex;
		};
	} wide;
	int ret;

	memset(&wide, 0, sizeof(wide));
	ret = verbs ? verbs->query_port(context, port, &wide.attr, sizeof(wide))
		    : ibv_query_port(context, port, &wide.attr);
	if (ret)
		return -abs(ret);
	*attr = wide.attr;
	*speed = keel_port_speed(attr->active_width,
				 wide.active_speed_ex ? wide.active_speed_ex : attr->active_speed);
	/* Drivers make a speed up for a port that is down. */
	if (attr->state == IBV_PORT_DOWN)
		*speed = 0;
	return 0;
}
