/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void cx_report(const char *format, ...)
{
	va_list arguments;
	char line[256];

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "keel-connectx: %s\n", line);
}
