/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bytes that are written down as text: pairs of hex digits in wire order, and {name:length} for a
 * field that differs from run to run. A name keeps the first value that it is given, or seen with.
 */
#ifndef FABTESTS_RECORDING_H
#define FABTESTS_RECORDING_H

#include "wire.h"

#define ZERO " 0000000000000000 "

/* Little-endian. */
void let(const char *name, uint64_t number);
uint64_t value_of(const char *name);
/* Sets `name`_host, of 16 bytes, and `name`_port. */
void let_name(const char *name, struct name address);

/* Returns the length. */
size_t play(const char *recording, uint8_t *bytes, size_t room);
struct private_data play_private_data(const char *recording);

void require_recorded(const char *recording, const void *bytes, size_t len);
/* The same for private data, which may be padded. */
void require_peer_data(const struct mock *mock, const char *recording);
/* The same for the index-th packet of the mock's connection, which it waits for. */
void require_packet(struct mock *mock, uint32_t index, const char *recording);
/*
 * The connection's first packet is SETUP, from a host like this one. It sets scratch and its _rkey.
 */
void require_setup(struct mock *mock, uint32_t eager_size, uint32_t ack);

#endif
