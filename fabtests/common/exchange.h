/* SPDX-License-Identifier: BSD-2-Clause */
/* Whole transfers that check their data. They expect no other completion to be waiting. */
#ifndef FABTESTS_EXCHANGE_H
#define FABTESTS_EXCHANGE_H

#include "completion.h"
#include "pair.h"

/* Sends one untagged message, and returns the receiver's completion. */
struct completion exchange(struct node *from, struct node *to, size_t len);

/* Injects a message of the sender's full inject_size, and overwrites its source at once. */
void exchange_largest_inject(struct node *from, struct node *to);

/* Writes to the other node's memory, and reads it back. */
void write_and_read(struct node *from, struct node *to, size_t len);

/* Needs tags. Returns once everything sent so far has reached the receiver's matching. */
void await_arrival(struct node *from, struct node *to);

/* An open pair that has carried a message each way, so that its connection is up. */
#define open_warm_pair(...) pair_warm(open_pair(__VA_ARGS__))
struct pair pair_warm(struct pair pair);

#endif
