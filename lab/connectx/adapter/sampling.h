/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Doorbell pages that are plain memory. One doorbell may overwrite another before it is seen, so
 * any doorbell stands for every QP or CQ on its page, and is not checked.
 */
#ifndef KEEL_CONNECTX_ADAPTER_SAMPLING_H
#define KEEL_CONNECTX_ADAPTER_SAMPLING_H

#include <sys/types.h>

/* All pages but those of the process `except`, which may be 0. */
void cx_sample_pages(pid_t except);

#endif
