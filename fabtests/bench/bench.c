/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

void die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("keel_bench: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	_exit(1);
}

void require(bool succeeded, const char *step)
{
	if (!succeeded)
		die("%s failed: %s", step, strerror(errno));
}

/* Whole pages, so that no buffer shares one with a library's state. */
void *allocate(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "mmap");
	return memory;
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double status_kib(const char *field)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];

	require(status, "opening /proc/self/status");
	while (fgets(line, sizeof(line), status)) {
		if (!strncmp(line, field, strlen(field))) {
			fclose(status);
			return strtod(line + strlen(field), NULL);
		}
	}
	die("/proc/self/status has no %s", field);
}

static long lab_count(const char *control_function, const char *name)
{
	long (*control)(const char *command) = dlsym(RTLD_DEFAULT, control_function);
	char command[64];

	snprintf(command, sizeof(command), "count %s", name);
	return control ? control(command) : -1;
}

long simulator_count(const char *name)
{
	return lab_count("keel_sim_control", name);
}

long connectx_count(const char *name)
{
	return lab_count("keel_connectx_control", name);
}

void report(const char *figure, size_t at, double value)
{
	printf("{\"figure\": \"%s\", \"at\": %zu, \"value\": %.6g}\n", figure, at, value);
	fflush(stdout);
}
