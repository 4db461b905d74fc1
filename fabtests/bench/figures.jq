# SPDX-License-Identifier: BSD-2-Clause
# What each figure means, in the order of the report; and the order of the stacks.

def titles: {
	"message": "Instructions for an 8-byte message",
	"message-own": "Of those, between the application and the verbs driver",
	"empty-poll": "Instructions for an empty poll",
	"posted-own": "The stack's own instructions for a message, by receives posted",
	"unexpected-own": "The stack's own instructions for an unexpected message, by how many wait",
	"first-peer": "Resident KiB with one peer",
	"first-peer-pinned": "Pinned KiB with one peer",
	"further-peer": "Resident KiB for each further peer",
	"further-peer-pinned": "Pinned KiB for each further peer",
	"idle-poll-time": "An empty poll in ns, by idle peers",
	"av-time": "Inserting an address in ns, by the AV's size",
	"av-bytes": "Bytes for each address",
	"more-doorbells": "Doorbells for 32 sends with FI_MORE",
	"work-requests": "Work requests for a message, by bytes",
	"wait-behind": "KiB of a 64 MiB message that a small one waits for, in the same direction",
	"wait-against": "The same, in the other direction",
	"shared-lines": "Cache lines that several of four threads write",
	"getinfo": "fi_getinfo in ms",
	"first-message": "From there to a first message, in ms",
	"rate": "Millions of 8-byte messages a second",
	"latency": "Latency in µs",
	"bandwidth": "Bandwidth in MB/s",
	"both-ways": "Bandwidth both ways at once, in MB/s",
	"fi_pingpong": "fi_pingpong in µs",
	"mpi-latency": "MPI ping-pong in µs",
	"mpi-allreduce": "MPI allreduce in µs"
};

def stacks:
	map(.stack) | unique
	| sort_by([startswith("raw"), startswith("msg"), . == "ucx", (endswith(":keel") | not)]);
