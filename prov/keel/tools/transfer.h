/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends checked messages between two RDM endpoints of this process, through one port. */
#ifndef KEELCTL_TRANSFER_H
#define KEELCTL_TRANSFER_H

#include "machine.h"

enum {
	/* A size that keel copies, and a size that it registers. */
	TRANSFER_SMALL = 64,
	TRANSFER_LARGE = 1 << 20,
};

struct transfer_failure {
	int error; /* a positive FI_E* code */
	char text[512];
};

bool transfer_try(const char *device, const struct fi_keel_address *address, int64_t timeout_ms,
		  struct transfer_failure *failure);

#endif
