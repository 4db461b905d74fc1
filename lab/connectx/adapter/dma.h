/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's access to rings and doorbell records, in the process that owns an object. */
#ifndef KEEL_CONNECTX_ADAPTER_DMA_H
#define KEEL_CONNECTX_ADAPTER_DMA_H

#include "core/world.h"

/* All return false if the process or its memory has gone. */
bool cx_dma_read(const struct sim_object *owner, uint64_t from, void *to, size_t len);
bool cx_dma_write(const struct sim_object *owner, uint64_t to, const void *from, size_t len);
/* One big-endian word of a doorbell record. */
bool cx_read_record(const struct sim_object *owner, uint64_t record, unsigned int word,
		    uint32_t *value);

#endif
