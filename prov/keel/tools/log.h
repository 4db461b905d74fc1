/* SPDX-License-Identifier: BSD-2-Clause */
/* Collects libfabric's warnings, for a cause that keel gives only in its log. */
#ifndef KEELCTL_LOG_H
#define KEELCTL_LOG_H

#include <stdbool.h>

/* Until log_end_capture(), libfabric prints nothing. False if libfabric refuses. */
bool log_begin_capture(void);
/* Returns the warnings, a line for each, as far as they fit. Valid until the next capture. */
const char *log_end_capture(void);

#endif
