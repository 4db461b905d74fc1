/* SPDX-License-Identifier: BSD-2-Clause */
/* One input of the fuzzer: a new endpoint of keel's, and the mock that the input speaks for. */
#ifndef KEEL_TEST_TRIAL_H
#define KEEL_TEST_TRIAL_H

#include "common/owned.h"
#include "common/pair.h"
#include "foreign/local_mock.h"

#define TRIAL_OPERATIONS 64
#define TRIAL_REGION 256

/* What lasts from input to input, for one service. */
struct stage {
	char service;
	struct node *node; /* lends its domain and queues */
	struct listener *listener;
	struct mock *mock, *listening_mock;
	struct fid_mr *region;
	uint8_t *region_bytes;
	fi_addr_t mock_addr, listening_mock_addr;
};

struct operation {
	void *buf; /* allocated, so that ASan knows its bounds; freed when it completes */
	bool open, many;
};

struct trial {
	const uint8_t *input;
	size_t left;
	const struct stage *stage;
	struct mock *mock;	  /* one of the stage's two */
	struct local_mock *local; /* speaks in its name, in shared memory; or NULL */
	fi_addr_t peer;
	struct fid_ep *ep;  /* NULL on MSG until there is a request */
	struct hello hello; /* the mock's latest */
	struct operation operations[TRIAL_OPERATIONS];
	size_t operation_count;
};

/* Past its end the input is zeros. */
void take_bytes(struct trial *trial, void *bytes, size_t len);
uint8_t take_byte(struct trial *trial);

void stage_open(struct stage *stage, char service);

/* Replaces any earlier endpoint. */
void trial_open_endpoint(struct trial *trial, struct fi_info *info);
/* NULL when there have been too many. Its address is its context. */
struct operation *trial_new_operation(struct trial *trial, size_t len);
/* Lets both sides work, accepts requests, and checks that no operation completes twice. */
void trial_poll(struct trial *trial);
void trial_close_local(struct trial *trial);
void trial_end(struct trial *trial);

#endif
