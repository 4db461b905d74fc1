/* SPDX-License-Identifier: BSD-2-Clause */
#include "log.h"

#include <pthread.h>
#include <rdma/fi_ext.h>
#include <stdio.h>
#include <string.h>

#include "plugin.h"

/* keel's control thread logs too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_capturing;
static char warnings[8192];

static int is_enabled(const struct fi_provider *provider, enum fi_log_level level,
		      enum fi_log_subsys subsystem, uint64_t flags)
{
	return level == FI_LOG_WARN;
}

static void append(const struct fi_provider *provider, enum fi_log_level level,
		   enum fi_log_subsys subsystem, const char *function, int line, const char *text)
{
	pthread_mutex_lock(&lock);
	if (is_capturing) {
		size_t used = strlen(warnings);

		snprintf(warnings + used, sizeof(warnings) - used, "%s", text);
	}
	pthread_mutex_unlock(&lock);
}

static void set_capturing(bool value)
{
	pthread_mutex_lock(&lock);
	is_capturing = value;
	pthread_mutex_unlock(&lock);
}

static struct fi_ops_log ops = { .enabled = is_enabled, .log = append };
static struct fid_logging logging = { .ops = &ops };

bool log_begin_capture(void)
{
	warnings[0] = '\0';
	set_capturing(true);
	return !fi_import_log(API_VERSION, 0, &logging);
}

const char *log_end_capture(void)
{
	fi_close(&logging.fid);
	set_capturing(false);
	return warnings;
}
