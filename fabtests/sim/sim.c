/* SPDX-License-Identifier: BSD-2-Clause */
#include "sim.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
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
		control = dlsym(RTLD_DEFAULT, "keel_connectx_control");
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

bool resumes_writes(void)
{
	const unsigned int iwarp = 2, unknown_vendor = 0xabcdef;

	return !sim("count devices-with stale_psn 1") &&
	       !sim("count devices-with link %u", iwarp) &&
	       !sim("count devices-with vendor_id %u", unknown_vendor);
}

void repeat_writes_unless_resumed(void)
{
	if (!resumes_writes())
		must(setenv("FI_KEEL_REPEAT_WRITES", "yes", 1));
}
