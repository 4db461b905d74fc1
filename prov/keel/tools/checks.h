/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's checks, in the order in which it makes them. */
#ifndef KEELCTL_CHECKS_H
#define KEELCTL_CHECKS_H

#include "machine.h"
#include "report.h"

/* Opens the fabric if keel can be loaded at all, even where other programs would not find it. */
bool check_plugin(struct report *report, struct fid_fabric **fabric);
/* False if there is no device or no rdma_cm, without which addresses mean nothing. */
bool check_devices(struct report *report, const struct machine *machine);
void check_ports(struct report *report, const struct machine *machine);
void check_choice(struct report *report, const struct machine *machine);
/* The same as a key of the report's JSON. */
void write_choice(struct json *json, const struct machine *machine);
void check_arp(struct report *report, const struct machine *machine);
void check_locked_memory(struct report *report);
/* Reports nothing if no domain can be opened, which the other checks explain. */
void check_registration_cache(struct report *report);
void check_device_memory(struct report *report, const struct machine *machine);
/* Call it after a fabric has been opened, which is when keel has done what it can. */
void check_fork(struct report *report);
/* True if shared memory carried its messages. Reports nothing if a job would get no port. */
bool check_shared_memory(struct report *report, const struct machine *machine, int64_t timeout_ms);
void check_single_copy(struct report *report);

#endif
