/* SPDX-License-Identifier: BSD-2-Clause */
/* The domain's deferred work queue, as a front on core/trigger.h. */
#ifndef KEEL_CORE_WORK_QUEUE_H
#define KEEL_CORE_WORK_QUEUE_H

#include "core/domain.h"

/* FI_QUEUE_WORK, FI_CANCEL_WORK or FI_FLUSH_WORK. The caller holds no lock. */
int keel_work_queue_control(struct keel_domain *domain, int command, void *arg);

#endif
