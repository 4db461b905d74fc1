/* SPDX-License-Identifier: BSD-2-Clause */
#include "report.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

enum {
	/* A finding may hold two paths. */
	TEXT_MAX = 3 * PATH_MAX
};

static const char *const level_names[LEVELS] = { "ok", "note", "warning", "error" };

void report_begin(struct report *report, bool as_json)
{
	*report = (struct report){ .as_json = as_json };
	if (as_json) {
		json_open(&report->json, NULL, '{');
		json_open(&report->json, "findings", '[');
	}
}

static void close_finding(struct report *report)
{
	if (!report->finding_is_open)
		return;
	if (!report->has_remedy)
		json_string(&report->json, "remedy", NULL);
	json_close(&report->json, '}');
}

static void write_finding(struct report *report, struct topic topic, enum level level,
			  const char *message)
{
	struct json *json = &report->json;

	close_finding(report);
	json_open(json, NULL, '{');
	json_string(json, "check", topic.check);
	json_string(json, "status", level_names[level]);
	json_string(json, "device", topic.device);
	json_number_or_null(json, "port", topic.port, topic.port);
	json_string(json, "message", message);
	report->finding_is_open = true;
	report->has_remedy = false;
}

static void print_finding(struct topic topic, enum level level, const char *message)
{
	printf("%-8s ", level_names[level]);
	if (topic.port)
		printf("%s port %u: ", topic.device, topic.port);
	else if (topic.device)
		printf("%s: ", topic.device);
	puts(message);
	fflush(stdout);
}

void report_finding(struct report *report, struct topic topic, enum level level, const char *format,
		    ...)
{
	char message[TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	report->count[level]++;
	if (report->as_json)
		write_finding(report, topic, level, message);
	else
		print_finding(topic, level, message);
}

void report_remedy(struct report *report, const char *format, ...)
{
	char remedy[TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(remedy, sizeof(remedy), format, arguments);
	va_end(arguments);
	report->has_remedy = true;
	if (report->as_json) {
		json_string(&report->json, "remedy", remedy);
	} else {
		printf("%-8s remedy: %s\n", "", remedy);
		fflush(stdout);
	}
}

void report_end_findings(struct report *report)
{
	if (!report->as_json)
		return;
	close_finding(report);
	json_close(&report->json, ']');
}

int report_end(struct report *report, const char *where)
{
	unsigned int errors = report->count[LEVEL_ERROR], warnings = report->count[LEVEL_WARNING];

	if (report->as_json) {
		json_number(&report->json, "errors", errors);
		json_number(&report->json, "warnings", warnings);
		json_bool(&report->json, "ok", !errors);
		json_close(&report->json, '}');
	} else {
		printf("\nkeel %s %s: %u error%s, %u warning%s\n",
		       errors ? "is not ready" : "works", where, errors, errors == 1 ? "" : "s",
		       warnings, warnings == 1 ? "" : "s");
	}
	return errors ? STATUS_NO : STATUS_YES;
}
