/* SPDX-License-Identifier: BSD-2-Clause */
#include "sim.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../../lab/sim/control.h"
#include "../common/check.h"

bool on_simulator(void)
{
	return dlsym(RTLD_DEFAULT, "keel_sim_control");
}

long sim(const char *format, ...)
{
	__typeof__(&keel_sim_control) control = dlsym(RTLD_DEFAULT, "keel_sim_control");
	char command[128];
	va_list args;
	long result;

	if (!control)
		fail("this program runs only on the simulator; use ./dev sim");
	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	result = control(command);
	if (result < 0)
		fail("the simulator refused \"%s\": %s", command, strerror((int)-result));
	return result;
}
