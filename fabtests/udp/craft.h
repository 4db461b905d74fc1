/* SPDX-License-Identifier: BSD-2-Clause */
/* Frames from the far socket's address to keel's, which no socket would send. */
#ifndef FABTESTS_UDP_CRAFT_H
#define FABTESTS_UDP_CRAFT_H

#include "talk.h"

/* Zeros make a sound frame. The sums are right for the fields as they are set here. */
struct flaws {
	size_t options;		   /* bytes of IP options */
	uint16_t fragment;	   /* IP's flags and offset */
	int ip_length, udp_length; /* added to the true ones */
	uint16_t ip_sum, udp_sum;  /* bits to flip afterwards */
	bool no_sum;
	size_t cut, trailer; /* bytes that the frame lacks, or has too many */
};

void send_crafted(struct talk talk, struct buffer payload, struct flaws flaws);
/* Sets the first two bytes of the payload so that the UDP sum is 0xffff. */
void even_out_sum(struct talk talk, struct buffer payload);

#endif
