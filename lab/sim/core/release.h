/* SPDX-License-Identifier: BSD-2-Clause */
/* Freeing objects: for their owner, or as a kernel does when it closes a context or exits. */
#ifndef KEEL_SIM_CORE_RELEASE_H
#define KEEL_SIM_CORE_RELEASE_H

#include "core/world.h"

void sim_release(enum sim_kind kind, struct sim_object *object);
/* All that belongs to a context, but for its channels, which have descriptors. */
void sim_release_context(const struct sim_context *context);
void sim_release_process(struct sim_process *process);
/* For a caller that may know of a death before the launcher does: it has waited for its child. */
void sim_release_the_dead(void);

#endif
