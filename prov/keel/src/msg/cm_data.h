/* SPDX-License-Identifier: BSD-2-Clause */
/* The room for the application's data in fi_connect(), fi_accept() and fi_reject(). */
#ifndef KEEL_MSG_CM_DATA_H
#define KEEL_MSG_CM_DATA_H

#include "nic/cm_frame.h"

/* A framed endpoint's connection parameters, which follow the application's data. */
#define KEEL_FRAMED_PARAMS_SIZE 2

/* Returns 0, or -FI_EINVAL with a log line. */
int keel_cm_data_check(enum keel_service service, const void *data, size_t len);
/* FI_OPT_CM_DATA_SIZE, for fi_getopt(). */
int keel_cm_data_get_option(enum keel_service service, int level, int name, void *value,
			    size_t *len);

static inline size_t keel_cm_data_params_size(enum keel_service service)
{
	return service == KEEL_SERVICE_FRAMED ? KEEL_FRAMED_PARAMS_SIZE : 0;
}

#endif
