/* SPDX-License-Identifier: BSD-2-Clause */
#include "world.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

#include "../../control.h"

#define COMMAND_SIZE 128

static char repairs[4][COMMAND_SIZE];
static size_t repair_count;

long control(const char *format, ...)
{
	typeof(keel_sim_control) *call = dlsym(RTLD_DEFAULT, "keel_sim_control");
	char command[COMMAND_SIZE];
	va_list args;

	if (!call)
		fail_at(HERE, "this program runs only under keel-sim");
	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	return call(command);
}

void afterwards(const char *format, ...)
{
	va_list args;

	require(repair_count < COUNT_OF(repairs));
	va_start(args, format);
	vsnprintf(repairs[repair_count++], COMMAND_SIZE, format, args);
	va_end(args);
}

void world_restore(void)
{
	while (repair_count)
		control("%s", repairs[--repair_count]);
}

enum ibv_port_state port_state(struct ibv_context *context)
{
	struct ibv_port_attr port;

	must(ibv_query_port(context, PORT, &port));
	return port.state;
}
