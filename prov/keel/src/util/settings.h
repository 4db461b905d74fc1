/* SPDX-License-Identifier: BSD-2-Clause */
/* The FI_KEEL_* variables. Each fi_getinfo() and each domain takes its own snapshot. */
#ifndef KEEL_UTIL_SETTINGS_H
#define KEEL_UTIL_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

/* A setting that is left to keel, or to the network's own configuration. */
#define KEEL_AUTO UINT64_MAX
#define KEEL_SETTING_TEXT 256

struct keel_settings {
	uint64_t inline_size;
	uint64_t eager_size;
	uint64_t peer_timeout;	/* microseconds */
	uint64_t close_timeout; /* microseconds, or KEEL_AUTO for no limit */
	uint64_t allow_layering;
	uint64_t shm;
	uint64_t direct;
	uint64_t stats;
	uint64_t ip_csum;
	uint64_t cache_size;
	uint64_t cache_count, cache_is_monitored; /* from libfabric's FI_MR_CACHE_* variables */
	uint64_t copy_size;
	uint64_t relaxed_ordering; /* or KEEL_AUTO */
	uint64_t repeat_writes;
	uint64_t unexpected_limit;
	char interfaces[KEEL_SETTING_TEXT];
	uint64_t pkey; /* or KEEL_AUTO */
	uint64_t failover;
	char failover_interfaces[KEEL_SETTING_TEXT];
	uint64_t rails; /* or KEEL_AUTO */
	uint64_t qps_per_rail;
	uint64_t retry_count;
	uint64_t ack_timeout;		       /* microseconds */
	uint64_t traffic_class, service_level; /* or KEEL_AUTO */
	uint64_t given;			       /* for keel_setting_is_given() */
};

/* Makes the variables known to libfabric, and so to `fi_info -e`. */
void keel_settings_define(void);

/* A value that is not understood gives the default, and one warning in the life of the process. */
void keel_settings_read(struct keel_settings *settings);

/* Whether this field of `settings` holds the user's value, and not the default. */
bool keel_setting_is_given(const struct keel_settings *settings, const void *field);

/* These take what people type, and leave `value` alone when they return false. */
bool keel_parse_size(const char *text, uint64_t *value);
bool keel_parse_duration(const char *text, uint64_t *value);
bool keel_parse_switch(const char *text, uint64_t *value);
/* Decimal, or hexadecimal after 0x; and the same or "auto". */
bool keel_parse_number(const char *text, uint64_t *value);
bool keel_parse_number_or_auto(const char *text, uint64_t *value);

#endif
