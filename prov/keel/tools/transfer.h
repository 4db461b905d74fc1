/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends checked messages between two RDM endpoints of this process, and says what carried them. */
#ifndef KEELCTL_TRANSFER_H
#define KEELCTL_TRANSFER_H

#include "failure.h"
#include "machine.h"

enum {
	/* A size that keel copies, and a size that it moves between the callers' buffers. */
	TRANSFER_SMALL = 64,
	TRANSFER_LARGE = 1 << 20,
};

struct transfer {
	const char *device;
	const struct fi_keel_address *address;
	int64_t timeout_ms;
	bool permits_shm; /* otherwise the transfer fails unless the adapter carries it */
};

enum transfer_path {
	TRANSFER_BY_ADAPTER,
	TRANSFER_BY_SHM,     /* all of it, and with no QP */
	TRANSFER_SHM_IS_OFF, /* by a setting, so nothing was sent */
};

struct transfer_result {
	enum transfer_path path; /* after a success */
	struct failure failure;
};

bool transfer_try(const struct transfer *transfer, struct transfer_result *result);

#endif
