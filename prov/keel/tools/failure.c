/* SPDX-License-Identifier: BSD-2-Clause */
#include "failure.h"

const char *failure_remedy(const struct failure *failure)
{
	switch (failure->error) {
	case FI_ENOMEM:
	case FI_EPERM:
		return "run again with FI_LOG_LEVEL=warn, which names the limit; most often it is "
		       "`ulimit -l`";
	case FI_ETIMEDOUT:
		return "allow more time with --timeout; if that does not help, see dmesg, and "
		       "run again with FI_LOG_LEVEL=info";
	default:
		return "see dmesg, and run again with FI_LOG_LEVEL=info for the cause";
	}
}
