/* SPDX-License-Identifier: BSD-2-Clause */
/* A copy of what keel knows of the machine: its devices, their ports, and the ports' addresses. */
#ifndef KEELCTL_MACHINE_H
#define KEELCTL_MACHINE_H

#include <rdma/fi_ext_keel.h>
#include <stdbool.h>
#include <sys/socket.h>

struct machine {
	struct fi_keel_device *devices;
	struct fi_keel_port *ports;
	struct fi_keel_gid *gids;
	size_t device_count, port_count, gid_count;
};

/* On failure it prints the reason, and leaves nothing to free. */
bool machine_read(struct machine *machine, struct fid_fabric *fabric);
void machine_free(struct machine *machine);

bool device_works(const struct fi_keel_device *device);
bool port_is_of(const struct fi_keel_port *port, const struct fi_keel_device *device);
bool gid_is_of(const struct fi_keel_gid *gid, const struct fi_keel_port *port);
/* Whether fi_getinfo() should list the port. */
bool port_is_usable(const struct machine *machine, const struct fi_keel_port *port);
/* Fills in `raw`, and makes the type FI_KEEL_GID_IP. False for a family that keel does not use. */
bool address_import(struct fi_keel_address *address, const struct sockaddr *from);
bool address_same_host(const struct fi_keel_address *a, const struct fi_keel_address *b);

#endif
