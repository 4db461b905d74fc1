/* SPDX-License-Identifier: BSD-2-Clause */
/* What each side of a ping tells the other of its ports, and the findings that need no traffic. */
#ifndef KEELCTL_PING_HOST_H
#define KEELCTL_PING_HOST_H

#include "machine.h"
#include "report.h"

enum {
	PING_MAX_RAILS = 32
};

/* These two structs cross the socket as they are. */
struct ping_rail {
	struct fi_keel_port port;
	struct fi_keel_address address;	  /* the one that a job would have there */
	char network[FI_KEEL_FABRIC_MAX]; /* empty unless the rail can be used */
	struct fi_keel_data_path data_path;
};

struct ping_host {
	uint32_t rail_count, rails_left_out;
	struct ping_rail rails[PING_MAX_RAILS];
};

struct rail_text {
	char text[FI_KEEL_NAME_MAX + 96];
};

/* False, with the reason printed, if keel cannot be loaded or asked. */
bool ping_host_read(struct ping_host *host);
/* Makes one that the peer has sent safe to use. */
void ping_host_clean(struct ping_host *host);
/* Reports the ports that are down, and the self-tests. */
void ping_host_report(struct report *report, const struct ping_host *host, bool is_peer);

/* As in "mlx5_0 port 1 (192.0.2.1)". */
struct rail_text ping_rail_text(const struct ping_rail *rail);
void ping_rail_write(struct json *json, const char *key, const struct ping_rail *rail);

static inline bool ping_rail_is_usable(const struct ping_rail *rail)
{
	return *rail->network;
}

#endif
