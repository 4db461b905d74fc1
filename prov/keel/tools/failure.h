/* SPDX-License-Identifier: BSD-2-Clause */
/* What went wrong in a transfer, in words for a finding. */
#ifndef KEELCTL_FAILURE_H
#define KEELCTL_FAILURE_H

#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdio.h>

struct failure {
	int32_t error; /* a positive FI_E* code, or 0 */
	char text[508];
};

static inline bool fail(struct failure *failure, const char *what, int error, const char *reason)
{
	failure->error = error;
	snprintf(failure->text, sizeof(failure->text), "%s: %s", what, reason);
	return false;
}

/* `ret` is what a call of libfabric has returned. */
static inline bool succeeds(struct failure *failure, const char *call, ssize_t ret)
{
	return ret >= 0 || fail(failure, call, (int)-ret, fi_strerror((int)-ret));
}

/* Takes the CQ's error entry. */
static inline bool fail_with_cq_error(struct failure *failure, const char *what, struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };
	char text[256];

	return succeeds(failure, "fi_cq_readerr", fi_cq_readerr(cq, &error, 0)) &&
	       fail(failure, what, error.err,
		    fi_cq_strerror(cq, error.prov_errno, error.err_data, text, sizeof(text)));
}

/* What the user can do about it, if nothing more is known. */
const char *failure_remedy(const struct failure *failure);

#endif
