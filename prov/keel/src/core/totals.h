/* SPDX-License-Identifier: BSD-2-Clause */
/* What a domain says of itself through fi_get_val(). Callers hold no lock. */
#ifndef KEEL_CORE_TOTALS_H
#define KEEL_CORE_TOTALS_H

#include "core/domain.h"

int keel_totals_get(struct keel_domain *domain, const struct fi_fid_var *var);

/* Adds the counts of all its workers to those that are there. */
void keel_totals_add(struct keel_domain *domain, struct fi_keel_domain_totals *totals);

#endif
