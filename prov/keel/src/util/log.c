/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/log.h"

struct fi_provider keel_provider = { .name = "keel" };
