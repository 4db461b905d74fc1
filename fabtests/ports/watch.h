/* SPDX-License-Identifier: BSD-2-Clause */
/* Subscribing to port events, and reading them. */
#ifndef FABTESTS_WATCH_H
#define FABTESTS_WATCH_H

#include <rdma/fi_ext_keel.h>

#include "../common/fixture.h"
#include "../common/log.h"
#include "cable.h"

/* Longer than keel's slow timer, so that whatever it could still find has been reported. */
#define SETTLE_MS 1300

#define SUB_LINK (FI_KEEL_SUB(FI_KEEL_PORT_DOWN) | FI_KEEL_SUB(FI_KEEL_PORT_UP))

/* A fabric that needs no usable port. The caller closes it. */
struct fid_fabric *bare_fabric(void *context);
void subscribe(struct fid_eq *eq, uint64_t mask);
/* A subscribed EQ on a fabric of its own. */
struct fid_eq *watch(uint64_t mask);

/* The next entry is of this kind. A failure is reported at the caller's line. */
#define await_entry(eq, event) await_entry_at(__FILE__, __LINE__, eq, event)
/* The next entries are a down and an up of the cable's port, so many times. */
#define await_flaps(eq, times) await_flaps_at(__FILE__, __LINE__, eq, times)
#define require_no_entry(eq, ms) require_no_entry_at(__FILE__, __LINE__, eq, ms)

struct fi_keel_port_entry await_entry_at(const char *file, int line, struct fid_eq *eq,
					 uint32_t event);
void await_flaps_at(const char *file, int line, struct fid_eq *eq, int times);
void require_no_entry_at(const char *file, int line, struct fid_eq *eq, int ms);

/* Flaps the carrier, and waits for the entry of each change before making the next. */
void flap_in_step(struct fid_eq *eq, int times);

bool has_entry(struct fid_eq *eq);
/* A client that comes before the listener is back is refused, and another tries. */
struct pair connect_when_listening(struct listener *listener);
/* The cable's port, as fi_get_val() gives it. */
struct fi_keel_port port_now(struct fid *fid);
bool is_gid(struct fi_keel_address address, union ibv_gid gid);
/* On the clock of an entry's time. */
int64_t wall_ns(void);

#endif
