/* SPDX-License-Identifier: BSD-2-Clause */
/* The pairs of rails that a ping tries, and what it says of each. */
#ifndef KEELCTL_PING_PATHS_H
#define KEELCTL_PING_PATHS_H

#include "ping_steps.h"

/* Both sides call it. It ends the findings, and in JSON adds "paths" and "together". */
void ping_try_paths(struct report *report, struct ping_session *session,
		    const struct ping_host *own, const struct ping_host *peer);

#endif
