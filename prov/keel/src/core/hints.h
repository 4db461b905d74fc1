/* SPDX-License-Identifier: BSD-2-Clause */
/* Matching a caller's hints against an offer: an fi_info with the most that keel can do. */
#ifndef KEEL_CORE_HINTS_H
#define KEEL_CORE_HINTS_H

#include "core/kind.h"

/* Private names for values that libfabric 2 deprecates, or that 1.17 lacks. */
#define KEEL_MR_BASIC 1
#define KEEL_MR_SCALABLE 2
#define KEEL_LOCAL_MR (1ULL << 55)
#define KEEL_PROGRESS_CONTROL_UNIFIED 3
#define KEEL_SOCKADDR_IP 17

/* What RMA on verbs needs of a caller. */
#define KEEL_MR_FOR_RMA (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

#define KEEL_RMA_MODIFIERS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

#define KEEL_ATOMIC_ORDERS \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

struct keel_hints {
	struct fi_info info; /* a shallow copy, in which each missing part asks for nothing */
	uint32_t version;
	bool are_given;
	bool adds_hmem; /* to the entry for no hints */
};

struct keel_refusal {
	char text[256];
};

/* Sets the refusal's text, and returns false. */
__attribute__((format(printf, 2, 3))) bool keel_refuse(struct keel_refusal *why, const char *format,
						       ...);

/* `hints` may be NULL. */
struct keel_hints keel_hints_complete(const struct fi_info *hints, uint32_t version);

/* Checks the fields that libfabric 1.17's headers lack, in the caller's own `hints` or NULL. */
bool keel_hints_check_newer(const struct fi_info *hints, uint32_t version,
			    struct keel_refusal *why);

/* Narrows `offer` to `hints`, or says which it cannot meet. Addresses are ignored. */
bool keel_hints_apply(struct fi_info *offer, const struct keel_kind *kind,
		      const struct keel_hints *hints, struct keel_refusal *why);

#endif
