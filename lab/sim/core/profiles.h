/* SPDX-License-Identifier: BSD-2-Clause */
/* What a simulated device is like. Every property is a number, which `--set` can change. */
#ifndef KEEL_SIM_CORE_PROFILES_H
#define KEEL_SIM_CORE_PROFILES_H

#include <stddef.h>
#include <stdint.h>

enum sim_link {
	SIM_ROCE,
	SIM_INFINIBAND,
	SIM_IWARP,
};

/* What creating a QP writes back as its inline size. */
enum sim_grant {
	SIM_GRANT_AS_ASKED,
	SIM_GRANT_LIMIT,
	SIM_GRANT_LOWERED,	/* a request above the limit succeeds, and gets the limit */
	SIM_GRANT_MULTIPLE,	/* the work request is filled up to a multiple of 64 bytes */
	SIM_GRANT_POWER_OF_TWO, /* or to a power of two */
};

/* Where the adapter computes and checks IP sums. The last two advertise the same. */
enum sim_csum {
	SIM_CSUM_NONE,
	SIM_CSUM_RAW,		/* UD ignores the flag */
	SIM_CSUM_RAW_AND_IPOIB, /* UD on Ethernet refuses it */
};

/* What becomes of work that is posted to a QP in error. */
enum sim_late_post {
	SIM_LATE_FLUSHED,
	SIM_LATE_REFUSED,
	SIM_LATE_IGNORED, /* the call succeeds, and there is never a completion */
};

/* Name, and what it means. */
#define SIM_PROPERTIES(X)                                                                     \
	X(vendor_id, "as ibv_query_device reports it")                                        \
	X(vendor_part_id, "the same")                                                         \
	X(link, "0 RoCE, 1 InfiniBand, 2 iWARP")                                              \
	X(ports, "1 or 2")                                                                    \
	X(absent, "1 if it is missing until the command add")                                 \
	X(ip, "1 if the ports start with IP addresses")                                       \
	X(speed, "of the ports, in Gb/s")                                                     \
	X(pci, "its PCI bus, or 0 for none")                                                  \
	X(numa, "the socket that its PCI bus is on, from 0")                                  \
	X(subnet, "InfiniBand ports reach only those with the same number")                   \
	X(pkey, "the first partition key of an InfiniBand port")                              \
	X(max_inline, "inline bytes on RC")                                                   \
	X(max_inline_ud, "the same on UD; 0 for max_inline")                                  \
	X(inline_grant, "0 as asked, 1 the limit, 2 lowered, 3 and 4 rounded up")             \
	X(inline_errno, "for a QP that asks for more")                                        \
	X(inline_post_errno, "for a send that holds more")                                    \
	X(negative_post_errno, "1 if a refused send returns a negative errno")                \
	X(query_shows_limit, "1 if ibv_query_qp gives the device's inline limit")             \
	X(max_sge, "segments in a work request")                                              \
	X(max_sge_rd, "segments in a read")                                                   \
	X(max_reads, "reads in flight on a QP")                                               \
	X(max_qp, "QPs on the device, of all processes together")                             \
	X(qp_delay, "milliseconds that creating a QP takes")                                  \
	X(mtu, "of its ports, in bytes")                                                      \
	X(ece, "the options that it can agree on in a handshake, as bits")                    \
	X(max_qp_wr, "depth of a queue")                                                      \
	X(max_cqe, "entries in a CQ")                                                         \
	X(max_msg_size, "bytes in a message")                                                 \
	X(max_sq_bytes, "in a send queue, laid out as on mlx5; 0 for any")                    \
	X(vectors, "completion vectors")                                                      \
	X(lmc, "a path starts at the last of 2 to this power LIDs")                           \
	X(pins_memory, "1 if regions count against ulimit -l, 2 if queues do too")            \
	X(ignores_inline, "1 if it grants inline space, and ignores the flag")                \
	X(blames_oldest, "1 if errors go to older work, 2 also to signalled work")            \
	X(frees_slots_early, "1 if a send frees its slot without being polled")               \
	X(dmabuf, "1 if it registers a dmabuf, for which a memfd stands")                     \
	X(peer_memory, "1 if it registers a shared mapping that the CPU may not touch")       \
	X(no_srq, "1 if it has no shared receive queues")                                     \
	X(no_ud, "1 if it has no datagram QPs")                                               \
	X(raw_packets, "1 if it has raw-packet QPs and flow steering")                        \
	X(csum, "offload: 0 none, 1 on raw-packet QPs, 2 also on InfiniBand UD")              \
	X(no_csum, "1 if the driver has that, and this adapter does not")                     \
	X(no_atomics, "1 if it has no atomics")                                               \
	X(no_send_imm, "1 if a send cannot carry immediate data")                             \
	X(no_write_imm, "1 if a write cannot either")                                         \
	X(no_empty_read, "1 if a read of no bytes can end the connection")                    \
	X(no_empty_recv, "1 if a receive needs a segment")                                    \
	X(no_fenced_read, "1 if a read with a fence is refused")                              \
	X(late_reads, "1 if later sends and writes complete before a read")                   \
	X(late_writes, "1 if a write is acknowledged before the CPU can see it")              \
	X(stale_psn, "1 if ibv_query_qp gives the first rq_psn for ever")                     \
	X(flushes_refused, "1 if a read that the target refuses is only flushed")             \
	X(late_posts, "to a QP in error: 0 flushed, 1 refused, 2 ignored")                    \
	X(posts_need_rts, "1 if a QP that failed before RTS refuses sends")                   \
	X(no_last_wqe_event, "1 if a failed QP with an SRQ raises no event")                  \
	X(connects_in_call, "1 if rdma_connect fails at once where nobody listens")           \
	X(resets_rejected, "1 if a rejection is ECONNRESET, and fails the QP")                \
	X(destroy_awaits_answer, "1 if rdma_destroy_id waits out a request that has arrived") \
	X(no_windows, "1 if it has no memory windows, 2 if it advertises them all the same")  \
	X(no_type_2_flag, "1 if it does not advertise windows of type 2")                     \
	X(no_window_pd_check, "1 if binding a window ignores protection domains")             \
	X(discards_completions, "1 if destroying a QP removes its unpolled completions")      \
	X(loses_first_down, "1 if the first port-down raises no event")                       \
	X(no_carrier_events, "1 if only administrative changes raise port events")            \
	X(no_port_events, "1 if none do")

struct sim_profile {
	char name[16];
#define SIM_DECLARE(property, help) uint32_t property;
	SIM_PROPERTIES(SIM_DECLARE)
#undef SIM_DECLARE
};

/* The table ends with an empty name. Zeros in it stand for defaults. */
extern const struct sim_profile sim_profiles[];

/* These return 0, or a negative errno. */
int sim_profile_load(struct sim_profile *profile, const char *name);
int sim_profile_set(struct sim_profile *profile, const char *assignment);

#endif
