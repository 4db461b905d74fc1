/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The limit within a host: a ring each way, with one writer, no tags and no checks. The receiver
 * takes a message that is too long for the ring from the sender's buffer, by process_vm_readv.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "port.h"

#define BODY_SIZE (4 * KIB)
/* Some CPUs fetch lines in pairs. */
#define OWN_LINES _Alignas(2 * CACHE_LINE)

enum {
	ENTRIES = 128
};

struct entry {
	_Atomic uint64_t sequence; /* from 1; written last */
	size_t len;
	union {
		char bytes[CACHE_LINE - 2 * WORD];
		const void *source;
	};
};

struct ring {
	char bodies[ENTRIES][BODY_SIZE]; /* for what does not fit in the entry of the same index */
	struct entry entries[ENTRIES];
	OWN_LINES _Atomic uint64_t consumed; /* the only field that the receiver writes */
};

struct ring_name {
	pid_t pid;
	int fd;
};

struct bare_port {
	struct port port;
	struct ring *tx, *rx;
	pid_t peer;
	uint64_t produced, known_consumed; /* of `tx` */
	uint64_t posted;
	void *receives[PORT_DEPTH];
};

static struct bare_port *bare_port_of(struct port *port)
{
	return (struct bare_port *)port;
}

static struct ring *map_ring(int fd)
{
	struct ring *ring =
		mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);

	require(ring != MAP_FAILED, "mapping a ring");
	return ring;
}

static struct port *open_port(void *memory, size_t size, struct name *name)
{
	const struct ring_name own = { getpid(), memfd_create("ring", MFD_CLOEXEC) };
	struct bare_port *port = allocate(sizeof(*port));

	require(own.fd >= 0 && !ftruncate(own.fd, sizeof(struct ring)), "making a ring");
	port->tx = map_ring(own.fd);
	memcpy(name, &own, sizeof(own));
	return &port->port;
}

static void meet(struct port *base, const struct name *peer, bool calls)
{
	struct bare_port *port = bare_port_of(base);
	struct ring_name other;
	char path[64];
	int fd;

	memcpy(&other, peer, sizeof(other));
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", other.pid, other.fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	require(fd >= 0, "opening the partner's ring");
	port->rx = map_ring(fd);
	close(fd);
	port->peer = other.pid;
	/* Yama would refuse the partner's reads. Without Yama the call fails, and is not needed. */
	prctl(PR_SET_PTRACER, other.pid);
}

static void post_recv(struct port *base, void *buf, size_t len, uint64_t tag)
{
	struct bare_port *port = bare_port_of(base);

	port->receives[port->posted++ % PORT_DEPTH] = buf;
}

/* The load takes the line from the receiver, so it is made only when the answer is needed. */
static uint64_t load_consumed(struct bare_port *port)
{
	port->known_consumed = atomic_load_explicit(&port->tx->consumed, memory_order_acquire);
	return port->known_consumed;
}

static bool send_message(struct port *base, const void *buf, size_t len, uint64_t tag)
{
	struct bare_port *port = bare_port_of(base);
	size_t index = port->produced % ENTRIES;
	struct entry *entry = &port->tx->entries[index];

	if (port->produced - port->known_consumed == ENTRIES &&
	    port->produced - load_consumed(port) == ENTRIES)
		return false;
	if (len > BODY_SIZE)
		entry->source = buf;
	else
		memcpy(len > sizeof(entry->bytes) ? port->tx->bodies[index] : entry->bytes, buf,
		       len);
	entry->len = len;
	/* Sends complete in order, so a copied one may have to wait for a long one. */
	if (len <= BODY_SIZE && base->sent == port->produced)
		base->sent++;
	atomic_store_explicit(&entry->sequence, ++port->produced, memory_order_release);
	return true;
}

static void read_peer(const struct bare_port *port, void *buf, const struct entry *entry)
{
	const struct iovec local = { buf, entry->len },
			   remote = { (void *)entry->source, entry->len };

	require(process_vm_readv(port->peer, &local, 1, &remote, 1, 0) == (ssize_t)entry->len,
		"process_vm_readv");
}

static void take_message(struct bare_port *port)
{
	uint64_t taken = port->port.received;
	const struct entry *entry = &port->rx->entries[taken % ENTRIES];
	void *buf = port->receives[taken % PORT_DEPTH];

	if (atomic_load_explicit(&entry->sequence, memory_order_acquire) != taken + 1)
		return;
	if (entry->len > BODY_SIZE)
		read_peer(port, buf, entry);
	else
		memcpy(buf,
		       entry->len > sizeof(entry->bytes) ? port->rx->bodies[taken % ENTRIES]
							 : entry->bytes,
		       entry->len);
	atomic_store_explicit(&port->rx->consumed, ++port->port.received, memory_order_release);
}

static void poll_rings(struct port *base)
{
	struct bare_port *port = bare_port_of(base);

	if (base->received < port->posted)
		take_message(port);
	if (base->sent < port->produced && load_consumed(port) > base->sent)
		base->sent = port->known_consumed;
}

const struct stack bare_stack = {
	.name = "bare",
	.open = open_port,
	.meet = meet,
	.post_recv = post_recv,
	.send = send_message,
	.poll = poll_rings,
};
