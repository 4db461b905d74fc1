/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The headers in front of a checksummed datagram: Ethernet or IPoIB, then IPv4 and UDP. This module
 * uses no device, and is safe on any input.
 */
#ifndef KEEL_DGRAM_FRAME_H
#define KEEL_DGRAM_FRAME_H

#include <net/ethernet.h>
#include <netinet/in.h>
#include <rdma/fi_ext_keel.h>
#include <stdbool.h>
#include <sys/uio.h>

/* Each value is the length of that link header. */
enum keel_framing {
	KEEL_FRAMING_NONE = 0,
	KEEL_FRAMING_IPOIB = 4, /* what mlx4 expects in front of the IP header on UD */
	KEEL_FRAMING_ETHERNET = ETH_HLEN,
};

#define KEEL_IP_UDP_HEADERS 28

/* One end of a datagram. The port and the host are in network order. */
struct keel_frame_end {
	uint8_t mac[ETH_ALEN];
	in_port_t port;
	in_addr_t host;
};

enum keel_frame_status {
	KEEL_FRAME_CHECKED, /* it has a verdict, good or bad */
	KEEL_FRAME_TRUNCATED,
	KEEL_FRAME_FRAGMENT, /* an IP fragment */
	KEEL_FRAME_FOREIGN,  /* for another protocol, host or port */
};

struct keel_frame {
	enum keel_frame_status status;
	/* The rest is valid for KEEL_FRAME_CHECKED. The payload always lies within the frame. */
	enum fi_keel_verdict verdict;
	bool wrong_length, has_options; /* a length field is impossible; it has IP options */
	size_t offset, len;		/* of the payload */
	struct keel_frame_end source;	/* zeros unless the IP header is good */
};

static inline size_t keel_frame_header_size(enum keel_framing framing)
{
	return framing ? framing + KEEL_IP_UDP_HEADERS : 0;
}

/* With `payload` NULL the checksums are left to the adapter. */
void keel_frame_write(void *header, enum keel_framing framing, const struct keel_frame_end *from,
		      const struct keel_frame_end *to, const struct iovec *payload, size_t count,
		      size_t len);

/* Parses the first `len` bytes of a vector. `verified`: the adapter has checked both checksums. */
struct keel_frame keel_frame_read(enum keel_framing framing, const struct keel_frame_end *self,
				  const struct iovec *iov, size_t count, size_t len, bool verified);

#endif
