/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/settings.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/clock.h"
#include "util/compiler.h"
#include "util/log.h"

struct word {
	const char *text;
	uint64_t value;
};

struct setting {
	const char *name; /* after FI_KEEL_, or in full for a variable of libfabric's core */
	size_t offset;
	bool (*parse)(const char *text, uint64_t *value); /* NULL for one that stays text */
	const char *preset;
	uint64_t min, max;
	const char *allowed;
	const char *help; /* NULL for a variable of libfabric's core */
};

#define FIELD(name) offsetof(struct keel_settings, name)
#define DAY (86400 * KEEL_SECOND)
#define A_LIST "a list of up to 255 characters, such as eth2,mlx5_1:2,ib*"

static bool parse_duration_or_auto(const char *text, uint64_t *value);
static bool parse_switch_or_auto(const char *text, uint64_t *value);
static bool parse_monitor(const char *text, uint64_t *value);

static const struct setting table[] = {
	{ "INLINE_SIZE", FIELD(inline_size), keel_parse_size, "256", 0, KEEL_GIB,
	  "a size up to 1G, such as 64 or 1k",
	  "Most bytes to place in a work request itself. Lowered to what the device takes" },
	{ "EAGER_SIZE", FIELD(eager_size), keel_parse_size, "16k", 0, 256 * KEEL_KIB,
	  "a size up to 256k, such as 4096 or 16k",
	  "Largest message that FI_EP_RDM copies. Larger ones move between the callers' buffers" },
	{ "UNEXPECTED_LIMIT", FIELD(unexpected_limit), keel_parse_size, "1G", 64 * KEEL_KIB,
	  UINT64_MAX, "a size of 64k or more, such as 256M",
	  "Memory for messages that wait for their receive, above which senders keep the "
	  "payloads" },
	{ "PEER_TIMEOUT", FIELD(peer_timeout), keel_parse_duration, "60", KEEL_MILLISECOND,
	  365 * DAY, "a time from 1ms to a year, such as 30, 500ms or 5min",
	  "Seconds for which a peer may be unreachable before operations for it fail" },
	{ "CLOSE_TIMEOUT", FIELD(close_timeout), parse_duration_or_auto, "auto", 0, DAY,
	  "a time up to a day, such as 10, 500ms or 1min, or auto",
	  "Seconds after which closing an endpoint gives up on sends that make no progress" },
	{ "ALLOW_LAYERING", FIELD(allow_layering), keel_parse_switch, "no", 0, 1, "yes or no",
	  "Let utility providers such as ofi_rxm run on top of keel" },
	{ "SHM", FIELD(shm), keel_parse_switch, "yes", 0, 1, "yes or no",
	  "Use shared memory between FI_EP_RDM endpoints on one host" },
	{ "DIRECT", FIELD(direct), keel_parse_switch, "yes", 0, 1, "yes or no",
	  "On mlx5, write work requests and read completions without libmlx5" },
	{ "STATS", FIELD(stats), keel_parse_switch, "no", 0, 1, "yes or no",
	  "Print one line on standard error as the process exits, with what it has used" },
	{ "IP_CSUM", FIELD(ip_csum), keel_parse_switch, "no", 0, 1, "yes or no",
	  "Give datagrams on UD IPv4 and UDP checksums. Both ends must agree" },
	{ "CACHE_SIZE", FIELD(cache_size), keel_parse_size, "1G", 0, UINT64_MAX,
	  "a size, such as 256M, or 0 for no cache",
	  "Most memory that each domain keeps registered after transfers, for use again" },
	{ "COPY_SIZE", FIELD(copy_size), keel_parse_size, "128k", 0, KEEL_GIB,
	  "a size up to 1G, such as 256k, or 0 to always register",
	  "Largest transfer that is copied, and not registered, if it has no descriptor and the "
	  "domain has no cache" },
	{ "RELAXED_ORDERING", FIELD(relaxed_ordering), parse_switch_or_auto, "auto", 0, 1,
	  "yes or no, or auto",
	  "Use PCIe relaxed ordering where a completion proves that data has arrived. "
	  "With auto, on AMD Zen processors" },
	{ "REPEAT_WRITES", FIELD(repeat_writes), keel_parse_switch, "no", 0, 1, "yes or no",
	  "Repeat an RMA write that may have landed before a connection broke, and do not fail it. "
	  "Both ends must agree" },
	{ "INTERFACES", FIELD(interfaces), NULL, "auto", 0, KEEL_SETTING_TEXT - 1, A_LIST,
	  "The interfaces, devices or ports that keel offers. With auto, the fastest" },
	{ "PKEY", FIELD(pkey), keel_parse_number_or_auto, "auto", 1, UINT16_MAX,
	  "a number from 1 to 0xffff, such as 0x8001, or auto",
	  "The InfiniBand partition to use, with AF_IB addresses" },
	{ "FAILOVER", FIELD(failover), keel_parse_switch, "yes", 0, 1, "yes or no",
	  "Move FI_EP_RDM traffic to another adapter or port while its own path is down" },
	{ "FAILOVER_INTERFACES", FIELD(failover_interfaces), NULL, "FI_KEEL_INTERFACES", 0,
	  KEEL_SETTING_TEXT - 1, A_LIST,
	  "The interfaces, devices or ports that traffic may move to" },
	{ "RAILS", FIELD(rails), keel_parse_number_or_auto, "auto", 1, 8,
	  "a number from 1 to 8, or auto",
	  "Most ports that one large transfer on FI_EP_RDM is striped over. 1 turns striping off" },
	{ "QPS_PER_RAIL", FIELD(qps_per_rail), keel_parse_number, "1", 1, 8, "a number from 1 to 8",
	  "QPs on each port that share a large transfer, for bonds and ECMP" },
	{ "RETRY_COUNT", FIELD(retry_count), keel_parse_number, "6", 0, 7, "a number from 0 to 7",
	  "How often an adapter repeats a packet before the connection counts as lost" },
	{ "ACK_TIMEOUT", FIELD(ack_timeout), keel_parse_duration, "500ms", KEEL_MILLISECOND,
	  3600 * KEEL_SECOND, "a time from 1ms to an hour, such as 100ms or 2",
	  "Seconds for which an adapter waits before it repeats a packet" },
	{ "TRAFFIC_CLASS", FIELD(traffic_class), keel_parse_number_or_auto, "auto", 0, UINT8_MAX,
	  "a number from 0 to 255, such as 106 or 0x6a, or auto",
	  "The traffic class of packets; on RoCE and iWARP, the IP header's DSCP and ECN bits" },
	{ "SERVICE_LEVEL", FIELD(service_level), keel_parse_number_or_auto, "auto", 0, 15,
	  "a number from 0 to 15, or auto", "The service level of packets" },
	{ "FI_MR_CACHE_MAX_COUNT", FIELD(cache_count), keel_parse_size, "1024", 0, UINT64_MAX,
	  .allowed = "a count, such as 4096 or 4k, or 0 for no cache" },
	{ "FI_MR_CACHE_MONITOR", FIELD(cache_is_monitored), parse_monitor, "userfaultfd", 0, 1,
	  .allowed = "disabled, or one of libfabric's monitors, such as userfaultfd" },
};

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Finds `text`, in any case and between any spaces, in a table that ends with NULL. */
static bool parse_word(const char *text, const struct word *words, uint64_t *value)
{
	text = skip_spaces(text);
	for (; words->text; words++) {
		size_t len = strlen(words->text);

		if (!strncasecmp(text, words->text, len) && !*skip_spaces(text + len)) {
			*value = words->value;
			return true;
		}
	}
	return false;
}

/* A decimal number and a unit. strtod() would follow the locale, and take "nan" and "-1". */
static bool parse_quantity(const char *text, const struct word *units, uint64_t *value)
{
	uint64_t digits = 0, divisor = 1, unit, scaled;
	bool any_digit = false, in_fraction = false;

	for (text = skip_spaces(text);; text++) {
		if (*text == '.' && !in_fraction) {
			in_fraction = true;
			continue;
		}
		if (!isdigit((unsigned char)*text))
			break;
		if (__builtin_mul_overflow(digits, 10, &digits) ||
		    __builtin_add_overflow(digits, *text - '0', &digits) ||
		    (in_fraction && __builtin_mul_overflow(divisor, 10, &divisor)))
			return false;
		any_digit = true;
	}
	if (!any_digit || !parse_word(text, units, &unit) ||
	    __builtin_mul_overflow(digits, unit, &scaled))
		return false;
	/* 0.1G is rounded down, but 1.5 is no count, and nothing is rounded to 0. */
	if (scaled % divisor && (unit == 1 || scaled < divisor))
		return false;
	*value = scaled / divisor;
	return true;
}

bool keel_parse_size(const char *text, uint64_t *value)
{
	static const struct word units[] = {
		{ "", 1 },	     { "b", 1 },	 { "k", KEEL_KIB },   { "kb", KEEL_KIB },
		{ "kib", KEEL_KIB }, { "m", KEEL_MIB },	 { "mb", KEEL_MIB },  { "mib", KEEL_MIB },
		{ "g", KEEL_GIB },   { "gb", KEEL_GIB }, { "gib", KEEL_GIB }, { NULL, 0 },
	};

	return parse_quantity(text, units, value);
}

bool keel_parse_duration(const char *text, uint64_t *value)
{
	static const struct word units[] = {
		{ "", KEEL_SECOND },	     { "s", KEEL_SECOND },
		{ "sec", KEEL_SECOND },	     { "ms", KEEL_MILLISECOND },
		{ "m", 60 * KEEL_SECOND },   { "min", 60 * KEEL_SECOND },
		{ "h", 3600 * KEEL_SECOND }, { NULL, 0 },
	};

	return parse_quantity(text, units, value);
}

bool keel_parse_switch(const char *text, uint64_t *value)
{
	static const struct word words[] = {
		{ "1", 1 }, { "y", 1 },	 { "yes", 1 }, { "on", 1 },    { "true", 1 }, { "0", 0 },
		{ "n", 0 }, { "no", 0 }, { "off", 0 }, { "false", 0 }, { NULL, 0 },
	};

	return parse_word(text, words, value);
}

bool keel_parse_number(const char *text, uint64_t *value)
{
	static const struct word no_unit[] = { { "", 1 }, { NULL, 0 } };
	uint64_t number;
	char *end;

	text = skip_spaces(text);
	if (strncasecmp(text, "0x", 2) != 0)
		return parse_quantity(text, no_unit, value);
	number = strtoull(text, &end, 16);
	if (*skip_spaces(end) || number == UINT64_MAX)
		return false;
	*value = number;
	return true;
}

static bool parse_auto(const char *text, uint64_t *value)
{
	static const struct word words[] = { { "auto", KEEL_AUTO },
					     { "default", KEEL_AUTO },
					     { NULL, 0 } };

	return parse_word(text, words, value);
}

bool keel_parse_number_or_auto(const char *text, uint64_t *value)
{
	return parse_auto(text, value) || keel_parse_number(text, value);
}

static bool parse_duration_or_auto(const char *text, uint64_t *value)
{
	return parse_auto(text, value) || keel_parse_duration(text, value);
}

static bool parse_switch_or_auto(const char *text, uint64_t *value)
{
	return parse_auto(text, value) || keel_parse_switch(text, value);
}

void keel_settings_define(void)
{
	/* All are strings to libfabric, whose own parser reads "64k" as 64 and "many" as 0. */
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(table); i++) {
		if (table[i].help)
			fi_param_define(&keel_provider, table[i].name, FI_PARAM_STRING,
					"%s. Takes %s. (default: %s)", table[i].help,
					table[i].allowed, table[i].preset);
	}
}

/* NULL if unset or blank. libfabric does not let a provider ask for the core's variables. */
static const char *given_text(const struct setting *setting)
{
	char *text = NULL;

	if (!setting->help)
		text = getenv(setting->name);
	else if (fi_param_get_str(&keel_provider, setting->name, &text))
		return NULL;
	return text && *skip_spaces(text) ? text : NULL;
}

bool keel_setting_is_given(const struct keel_settings *settings, const void *field)
{
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(table); i++) {
		if ((const char *)settings + table[i].offset == field)
			return settings->given >> i & 1;
	}
	return false;
}

/* False if the setting does not take this text. */
static bool store(struct keel_settings *settings, const struct setting *setting, const char *text)
{
	char *field = (char *)settings + setting->offset;
	uint64_t value;

	if (!setting->parse)
		return (size_t)snprintf(field, setting->max + 1, "%s", text) <= setting->max;
	if (!setting->parse(text, &value))
		return false;
	memcpy(field, &value, sizeof(value));
	return (value >= setting->min && value <= setting->max) || parse_auto(text, &value);
}

/* keel has one memory monitor, and uses it whichever monitor is named. */
static bool parse_monitor(const char *text, uint64_t *value)
{
	static const struct word words[] = {
		{ "disabled", 0 }, { "userfaultfd", 1 }, { "uffd", 1 },	   { "memhooks", 1 },
		{ "kdreg2", 1 },   { "import", 1 },	 { "default", 1 }, { NULL, 0 },
	};

	return parse_word(text, words, value);
}

void keel_settings_read(struct keel_settings *settings)
{
	static atomic_bool warned[KEEL_ARRAY_SIZE(table)];

	settings->given = 0;
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(table); i++) {
		const struct setting *setting = &table[i];
		const char *text = given_text(setting);

		if (text && store(settings, setting, text)) {
			settings->given |= UINT64_C(1) << i;
			continue;
		}
		if (text && !atomic_exchange(&warned[i], true))
			keel_warn(CORE, "%s%s=\"%s\" is ignored: it takes %s; using %s",
				  setting->help ? "FI_KEEL_" : "", setting->name, text,
				  setting->allowed, setting->preset);
		store(settings, setting, setting->preset);
	}
	/* By default, failover must not use an interface that FI_KEEL_INTERFACES excludes. */
	if (!keel_setting_is_given(settings, settings->failover_interfaces))
		memcpy(settings->failover_interfaces, settings->interfaces, KEEL_SETTING_TEXT);
	if (!settings->cache_is_monitored)
		settings->cache_count = 0;
}
