/* SPDX-License-Identifier: BSD-2-Clause */
/* Logging through libfabric, so that FI_LOG_LEVEL and FI_LOG_PROV apply. */
#ifndef KEEL_UTIL_LOG_H
#define KEEL_UTIL_LOG_H

#include <errno.h>
#include <rdma/providers/fi_log.h>

/* libfabric keys logs and settings on this. provider.c fills in the entry points. */
extern struct fi_provider keel_provider;

/* `subsystem` is the end of an FI_LOG_* name, such as EP_CTRL. */
#define keel_warn(subsystem, format, ...) \
	FI_WARN(&keel_provider, FI_LOG_##subsystem, format "\n", ##__VA_ARGS__)
#define keel_info(subsystem, format, ...) \
	FI_INFO(&keel_provider, FI_LOG_##subsystem, format "\n", ##__VA_ARGS__)

/* The failure of a call that reports through errno, as a negative code that is never 0. */
static inline int keel_errno(void)
{
	int code = -errno;

	return code < 0 ? code : -FI_EIO;
}

#endif
