/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The headers in front of a checksummed datagram: Ethernet's or IPoIB's, then IPv4 and UDP.
 * This knows no device, and takes any bytes as input.
 */
#ifndef KEEL_DGRAM_FRAME_H
#define KEEL_DGRAM_FRAME_H

#include <net/ethernet.h>
#include <netinet/in.h>
#include <rdma/fi_ext_keel.h>
#include <stdbool.h>
#include <sys/uio.h>

/* Each is the length of its header. */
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
	KEEL_FRAME_CHECKED,
	KEEL_FRAME_TRUNCATED,
	KEEL_FRAME_FRAGMENT,
	KEEL_FRAME_FOREIGN,
};

struct keel_frame {
	enum keel_frame_status status;
	/* The rest is for one that is judged. The payload lies within the frame in any case. */
	enum fi_keel_verdict verdict;
	bool wrong_length, has_options;
	size_t offset, len;
	struct keel_frame_end source; /* zeros unless the IP header is good */
};

static inline size_t keel_frame_header_size(enum keel_framing framing)
{
	return framing ? framing + KEEL_IP_UDP_HEADERS : 0;
}

/* With `payload` NULL the sums are left for the adapter. */
void keel_frame_write(void *header, enum keel_framing framing, const struct keel_frame_end *from,
		      const struct keel_frame_end *to, const struct iovec *payload, size_t count,
		      size_t len);

/* Judges the first `len` bytes of a vector. `verified` is the adapter's word for both sums. */
struct keel_frame keel_frame_read(enum keel_framing framing, const struct keel_frame_end *self,
				  const struct iovec *iov, size_t count, size_t len, bool verified);

#endif
