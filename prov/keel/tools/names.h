/* SPDX-License-Identifier: BSD-2-Clause */
/* The words for the API's values, in text and JSON. A value from a later keel is "unknown". */
#ifndef KEELCTL_NAMES_H
#define KEELCTL_NAMES_H

#include <netinet/in.h>
#include <rdma/fi_ext_keel.h>

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

const char *event_name(uint32_t event);
const char *state_name(uint32_t state);
const char *source_name(uint32_t source);
const char *link_name(uint32_t link);
const char *offer_name(uint32_t offer);
/* "" for 0, which stands for a data path that could not be found out. */
const char *data_path_name(uint32_t kind);
const char *replay_name(uint32_t replay);
/* These three give "" if there is no address. */
const char *gid_type_name(uint32_t type);
/* IPv4 as 192.0.2.1. */
struct address_text address_text(const struct fi_keel_address *address);
/* IPv4 as ::ffff:192.0.2.1. */
struct address_text gid_text(const struct fi_keel_address *address);

#endif
