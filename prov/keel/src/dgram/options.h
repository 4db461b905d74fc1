/* SPDX-License-Identifier: BSD-2-Clause */
/* A datagram endpoint's options and totals, as fi_ext_keel.h names them. */
#ifndef KEEL_DGRAM_OPTIONS_H
#define KEEL_DGRAM_OPTIONS_H

#include "dgram/ep.h"

int keel_dgram_get_option(struct fid *fid, int level, int name, void *value, size_t *len);
int keel_dgram_set_option(struct fid *fid, int level, int name, const void *value, size_t len);
int keel_dgram_get_value(struct keel_ep *ep, const struct fi_fid_var *var);

/* What the options come to. */
enum fi_keel_csum keel_dgram_csum(const struct keel_dgram *dgram);
size_t keel_dgram_max_payload(const struct keel_dgram *dgram);

#endif
