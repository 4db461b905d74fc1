# SPDX-License-Identifier: BSD-2-Clause
# What each figure means, in the order of the report; and the order of the stacks.

# These make one table, of instructions for each operation.
def shapes: {
	"shape/send": "8 bytes",
	"shape/inject": "8 bytes, injected",
	"shape/1-kib": "1 KiB",
	"shape/64-kib": "64 KiB, by rendezvous",
	"shape/64-kib-uncached": "64 KiB, with no MR cache",
	"shape/any-tag": "8 bytes, any tag",
	"shape/unexpected": "8 bytes, unexpected",
	"shape/send-thread-safe": "8 bytes, FI_THREAD_SAFE",
	"shape/send-second-thread": "The same, after a second thread",
	"shape/send-idle-peers": "8 bytes, 64 idle peers",
	"shape/inject-idle-peers": "Injected, 64 idle peers",
	"shape/put": "Put",
	"shape/get": "Get",
	"shape/fetch-add": "Fetch and add"
};

# The columns of the table of what instructions hide. A figure's name is its shape's, a dash, and the key.
def hidden: {
	"wqe-blocks": "WQE blocks",
	"doorbells": "Doorbells",
	"send-cqes": "Signalled",
	"scattered-cqes": "Data in CQE",
	"atomics": "Atomics",
	"syscalls": "System calls",
	"lines": "Cache lines"
};

# These make a table for each size, of instructions for each message.
def mpi_calls: {
	"mpi/irecv": "MPI_Irecv",
	"mpi/isend": "MPI_Isend",
	"mpi/waitall-recv": "MPI_Waitall, receiver",
	"mpi/waitall-send": "MPI_Waitall, sender"
};

# The report adds how much these grow, from their smallest number to their largest.
def grows: IN("posted", "unexpected", "idle-poll-time", "av-time");

def titles: {
	"message": "Instructions for a lone 8-byte message",
	"message-own": "Of those, between the application and the verbs driver",
	"empty-poll": "Instructions for an empty poll",
	"posted": "Instructions for a message, by receives posted",
	"unexpected": "Instructions for an unexpected message, by how many wait",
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
	"mpi-allreduce": "MPI allreduce in µs",
	"local-latency": "Within a host: latency in µs",
	"local-latency-touched": "The same, with each message written and read",
	"local-rate": "Within a host: millions of 8-byte messages a second",
	"local-rate-touched": "The same, with each message written and read",
	"local-bandwidth": "Within a host: bandwidth in MB/s",
	"local-bandwidth-touched": "The same, with each message written and read",
	"local-mpi-latency": "Within a host: MPI ping-pong in µs",
	"local-mpi-allreduce": "Within a host: MPI allreduce in µs"
};

def stacks:
	map(.stack) | unique
	| sort_by([IN("raw", "bare"), startswith("msg"), startswith("ucx"), (contains(":keel") | not)]);
