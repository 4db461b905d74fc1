/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells the user which ports fi_getinfo() has left out. */
#ifndef KEEL_NIC_CHOICE_LOG_H
#define KEEL_NIC_CHOICE_LOG_H

#include "nic/choice.h"

/* An MPI asks several times as it starts, so only the first choice that omits a port is logged. */
void keel_choice_log(const struct keel_choice *choice, const struct keel_port_addrs *port_addrs);

#endif
