/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers that hold recognisable data, registered only where the provider's modes demand it. */
#ifndef FABTESTS_BUFFER_H
#define FABTESTS_BUFFER_H

#include <sys/uio.h>

#include "node.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Where keel's RDM changes protocol by default, and a length that is typical of each protocol. */
#define INJECT_LIMIT (8 * KIB) /* eager on any device, and before a connection is made */
#define EAGER_LIMIT (16 * KIB)
#define CHUNK_LEN MIB
#define TINY_LEN ((size_t)16)
#define EAGER_LEN (2 * KIB)
#define RENDEZVOUS_LEN (40 * KIB)
/* Above 128 KiB a send waits for its receive. */
#define UNBUFFERED_LEN (132 * KIB)

#define MAX_PIECES 64

/* A test sets the first five fields, and new_buffer() the rest. */
struct buffer {
	size_t len;
	unsigned int seed; /* selects the first contents; 0 means zeros */
	size_t pieces;	   /* above 1, the bytes lie in that many pieces with gaps between them */
	uint64_t access;   /* remote rights */

	bool on_host;	/* even if its node has device memory */
	ptrdiff_t view; /* from `data` to where the test can read and write the bytes */
	uint8_t *data;
	struct fid_mr *mr;
	void *desc;
	uint64_t addr; /* the RMA address of the first byte */
	uint64_t key;
};

#define new_buffer(node, ...) buffer_new(node, (struct buffer){ __VA_ARGS__ })
#define new_region(node, ...) \
	new_buffer(node, .access = FI_REMOTE_READ | FI_REMOTE_WRITE, __VA_ARGS__)
struct buffer buffer_new(struct node *node, struct buffer buf);

/* The same bytes as host memory with no descriptor, for calls that cannot take a device's. */
static inline struct buffer host_view(struct buffer buf)
{
	if (buf.view)
		buf.desc = NULL;
	buf.data += buf.view;
	buf.view = 0;
	return buf;
}

/* Part of a buffer of one piece. Its pattern starts at its own first byte. */
struct buffer slice(struct buffer buf, size_t offset, size_t len);

/* The index-th of the slices of that length. */
struct buffer slot(struct buffer buf, size_t index, size_t len);

/* Returns the number of pieces. */
size_t buffer_iov(struct buffer buf, struct iovec iov[MAX_PIECES]);

struct buffer fill(struct buffer buf, unsigned int seed);
bool holds(struct buffer buf, unsigned int seed);

#endif
