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
	struct fi_keel_choice *choices;	      /* only after machine_read_choices() */
	struct fi_keel_data_path *data_paths; /* by port; only after machine_read_data_paths() */
	size_t device_count, port_count, gid_count, choice_count;
};

/* On failure it prints the reason, and leaves nothing to free. */
bool machine_read(struct machine *machine, struct fid_fabric *fabric);
/* They depend on the environment. On failure it prints the reason, and there are none. */
void machine_read_choices(struct machine *machine, struct fid_fabric *fabric);
/*
 * Opens a domain on each usable port, and asks it. `kind` stays 0 where there is no answer. False,
 * with the reason printed, if there is no memory.
 */
bool machine_read_data_paths(struct machine *machine);
void machine_free(struct machine *machine);

/* The port that comes first in fi_getinfo(), or NULL. */
const struct fi_keel_choice *machine_first_choice(const struct machine *machine);

bool device_works(const struct fi_keel_device *device);
bool port_is_of(const struct fi_keel_port *port, const struct fi_keel_device *device);
bool gid_is_of(const struct fi_keel_gid *gid, const struct fi_keel_port *port);
/* Whether fi_getinfo() should list the port, if asked for it. */
bool port_is_usable(const struct machine *machine, const struct fi_keel_port *port);
/* The address that a job would have there. */
const struct fi_keel_address *port_address(const struct machine *machine,
					   const struct fi_keel_port *port);
/* On rxe one message that cannot be sent ends rdma_cm on the port for good. */
bool port_has_dead_cm(const struct machine *machine, const struct fi_keel_port *port);
/* Fills in `raw`, and makes the type FI_KEEL_GID_IP. False unless it is IPv4 or IPv6. */
bool address_import(struct fi_keel_address *address, const struct sockaddr *from);
bool address_same_host(const struct fi_keel_address *a, const struct fi_keel_address *b);

#endif
