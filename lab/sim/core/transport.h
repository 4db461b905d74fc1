/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When work is carried out: in order, late unless it is inline, and again while the peer is not
 * ready. With `late_reads`, a read steps aside and is answered one run later. Any process does it
 * for any other, so no process has to make a call to get its work done.
 */
#ifndef KEEL_SIM_CORE_TRANSPORT_H
#define KEEL_SIM_CORE_TRANSPORT_H

#include "core/world.h"

/* After a post: does what needs no buffer of the poster's, and leaves the rest for later. */
void sim_transport_kick(struct sim_qp *qp);
/* Does all that was left for later. */
void sim_transport_run(void);
/* Makes work that waits for a receive or a path due again. */
void sim_transport_retry(void);

/* A break that waits for more requests strikes now; or only if its QP has waited long enough. */
void sim_transport_end_break(void);
void sim_transport_end_overdue_break(void);

/* Fails both ends of the request that a killed process was carrying out, so it is not repeated. */
void sim_transport_abandon(void);

/* Puts a QP in error. On iWARP its connection ends with it. */
void sim_qp_fail(struct sim_qp *qp);
/* Fails the QP, with an event, if it is in use and a CQ or the SRQ that it needs has failed. */
void sim_qp_check_queues(struct sim_qp *qp);
/* The QP, if there is one, has taken a step towards its connection, and may be doomed to fail. */
void sim_qp_note_handshake(struct sim_qp *qp);

#endif
