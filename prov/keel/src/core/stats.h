/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_KEEL_STATS: one line for the process, over all its domains. Callers hold no lock. */
#ifndef KEEL_CORE_STATS_H
#define KEEL_CORE_STATS_H

#include "core/domain.h"

/* These two do nothing for a domain that was opened without the setting. */
void keel_stats_open_domain(struct keel_domain *domain);
void keel_stats_close_domain(struct keel_domain *domain);

/* As the provider is unloaded. It counts the domains that are still open too. */
void keel_stats_print(void);

#endif
