/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the two sides of a scenario, and the script that makes its faults, keep in step: by notes,
 * which are files in the folder that they all work in. No note depends on a rail.
 */
#ifndef OUTAGE_MEETING_H
#define OUTAGE_MEETING_H

#include "../common/exchange.h"
#include "../common/op.h"
#include "../common/owned.h"
#include "../common/peer_entry.h"

/* The near side runs beside the script, and accepts on MSG. */
extern bool is_near;

/* Leaves a note, and waits for the other side's of that name. */
void trade_notes(const char *name, const void *mine, void *theirs, size_t len);
void keep_step(const char *name);

/* Both sides call it. Returns once the script has done that; waiting drives every CQ. */
void ask_script(const char *action);

/* A node on the first rail that has exchanged a message each way with the other side's. */
struct node *meet(enum fi_ep_type type, uint64_t caps);

/* An RDM node that has no peer yet. */
struct node *open_on_first_rail(uint64_t caps);

/* A message each way. */
void trade_messages(struct node *node, size_t len);

/* Prints how long it has been, and fails if that is too long. */
void require_within(int64_t since, int64_t bound_ms, const char *what);

#endif
