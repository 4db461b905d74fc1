/* SPDX-License-Identifier: BSD-2-Clause */
/* Findings. Each is printed at once, so that a check which hangs can be identified. */
#ifndef KEELCTL_REPORT_H
#define KEELCTL_REPORT_H

#include "json.h"
#include "keelctl.h"

enum level {
	LEVEL_OK,
	LEVEL_NOTE,
	LEVEL_WARNING, /* keel works, but not as well as it could */
	LEVEL_ERROR,   /* keel does not work, or programs will not get it */
	LEVELS
};

/* Which check made a finding, and of what. */
struct topic {
	const char *check;
	const char *device; /* NULL for the whole machine */
	uint32_t port;	    /* 0 for the whole device */
};

struct report {
	bool as_json;
	struct json json;
	bool finding_is_open, has_remedy;
	unsigned int count[LEVELS];
};

void report_begin(struct report *report, bool as_json);
PRINTF_LIKE(4)
void report_finding(struct report *report, struct topic topic, enum level level, const char *format,
		    ...);
/* Adds the fix to the last finding. Every warning and error has one. */
PRINTF_LIKE(2) void report_remedy(struct report *report, const char *format, ...);
/* Other keys may then be added to `json`. */
void report_end_findings(struct report *report);
/* Gives the verdict, which holds `where`, and returns the exit code for it. */
int report_end(struct report *report, const char *where);

#endif
