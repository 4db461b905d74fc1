/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints an EQ entry as one line of stdout. */
#ifndef KEELCTL_ENTRY_H
#define KEELCTL_ENTRY_H

#include <rdma/fi_ext_keel.h>

void entry_print_text(uint32_t event, const struct fi_keel_port_entry *entry);
void entry_print_json(uint32_t event, const struct fi_keel_port_entry *entry);

#endif
