# SPDX-License-Identifier: BSD-2-Clause
# What a message, a poll and a peer cost on the simulator, in counts. counts.sh has MPI's shapes.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/counts.sh"

guard() { # NAME CONDITION FUNCTION STACK ARGUMENT...
	check_on mlx5 "counts/$1" require_counts "${@:2}"
}

in_all_threads() { # FUNCTION ARGUMENT...
	all_threads=yes "$@"
}

# So that few bytes land on a lane while the benchmark polls for a message that has passed them.
on_slow_port() { # FUNCTION ARGUMENT...
	local with_library=("${with_library[@]}" bash -c 'keel-sim ctl slow sim0:1 64 && exec "$@"' -)

	"$@"
}

under_low_limit() { # FUNCTION ARGUMENT...
	local with_library=("${with_library[@]}" prlimit --memlock=1048576)

	((EUID)) || with_library+=(setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
	"$@"
}

guard instructions/lone-message 'f("message-own") | about(378)' counted rdm:keel cost
guard instructions/msg '(f("message-own") | about(216)) and (f("empty-poll-own") | about(51))' counted msg:keel cost
guard instructions/10000-posted 'f("posted-own"; 10000) | about(417)' counted rdm:keel --crowd 10000 posted
guard instructions/10000-unexpected 'f("unexpected-own"; 10000) | about(927)' counted rdm:keel --crowd 10000 unexpected
guard instructions/empty-poll-with-100-peers '[f("idle-poll-own"; 1, 100)] | all(about(52))' \
	counted rdm:keel --crowd 100 peers
FI_KEEL_SHM=yes guard instructions/empty-poll-with-100-local-peers '[f("idle-poll-own"; 1, 100)] | all(about(52))' \
	counted rdm:keel --crowd 100 peers
guard growth/matching '[flat("open-mpi-posted", "open-mpi-unexpected", "mpich-posted", "mpich-unexpected", "claim",
	"masks", "untagged", "cancel")] | all' counted rdm:keel --crowd 256 matching
guard growth/tables '[flat("av", "av-duplicates", "av-endpoints", "mr")] | all' counted rdm:keel --crowd 260 tables
# In a longer burst more messages are unexpected, and more are sent before they have locked memory.
# Receives beyond 128 are hashed and indexed, which adds a fixed amount to each.
guard growth/bursts-under-a-low-memory-limit 'flat("rendezvous"; 2) and flat("fence"; 1.4) and flat("window"; 1.6)' \
	under_low_limit counted rdm:keel --crowd 128 bursts
# A walk of the 50,000 would take 15 instructions or more for each.
guard growth/background 'f("sweep-own"; 50000) < 100000 and f("restart-own"; 50000) < 600000' \
	in_all_threads counted rdm:keel --crowd 50000 background
guard doorbells 'f("more-doorbells") == 1 and f("work-requests"; 8) == 1 and f("work-requests"; 4096) == 1
	and f("work-requests"; 65536) == 4 and f("work-requests"; 1048576) == 4' alone rdm:keel doorbells
skip=$(unless_may_lock 16) guard doorbells/16-kib 'f("work-requests"; 16384) == 1' alone rdm:keel doorbells

beside_idle_peers='flat("inject-batch") and flat("send-batch") and flat("receive-batch"; 1.13)'
skip=$(unless_may_lock 1024) guard growth/512-peers "$beside_idle_peers" counted rdm:keel --crowd 512 crowd
! full || skip=$(unless_may_lock 8192) guard growth/4000-peers "$beside_idle_peers" counted rdm:keel --crowd 4000 crowd
! full || skip=$(unless_may_lock 1024) guard growth/bursts 'flat("rendezvous"; 2)' counted rdm:keel --crowd 2000 bursts
check_on irdma counts/doorbells/16-kib-with-no-srq \
	require_counts 'f("work-requests"; 16384) >= 3' alone rdm:keel doorbells
guard av '(f("av-bytes") | within(8; 64)) and f("av-connections") == 0' alone rdm:keel --crowd 1000000 av
guard overtaking '[f("wait-behind"), f("wait-against")] | all(within(1; 1024))' \
	on_slow_port alone rdm:keel overtaking
guard threads/rdm 'f("shared-lines") == 0' alone rdm:keel threads
guard threads/contexts 'f("shared-lines") == 0' alone contexts:keel threads
FI_KEEL_SHM=yes guard threads/contexts-in-shared-memory 'f("shared-lines") == 0' alone contexts:keel threads
guard threads/msg 'f("shared-lines") == 0' alone msg:keel threads
