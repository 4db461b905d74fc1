# SPDX-License-Identifier: BSD-2-Clause
# What a message, a poll and a peer cost on the simulator, in counts. counts.sh has MPI's shapes.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/counts.sh"

guard() { # NAME CONDITION FUNCTION STACK ARGUMENT...
	check_on mlx5 "counts/$1" require_counts "${@:2}"
}

guard instructions/lone-message 'f("message-own") | about(370)' counted rdm:keel cost
guard instructions/msg '(f("message-own") | about(167)) and (f("empty-poll-own") | about(31))' counted msg:keel cost
guard instructions/10000-posted 'f("posted-own"; 10000) | about(372)' counted rdm:keel --crowd 10000 posted
guard instructions/10000-unexpected 'f("unexpected-own"; 10000) | about(1016)' counted rdm:keel --crowd 10000 unexpected
guard instructions/empty-poll-with-100-peers '[f("idle-poll-own"; 1, 100)] | all(about(31))' \
	counted rdm:keel --crowd 100 peers
guard doorbells 'f("more-doorbells") == 1 and f("work-requests"; 8) == 1 and f("work-requests"; 4096) == 1
	and f("work-requests"; 65536) == 4 and f("work-requests"; 1048576) == 4' alone rdm:keel doorbells
low_limit='needs a locked-memory limit of 16 MiB'
if [[ $(ulimit -l) == unlimited ]] || (($(ulimit -l) >= 16384)) ||
	{ setpriv -d -d | grep '^Effective.*ipc_lock' && grep 4294967295 /proc/self/uid_map; } >/dev/null; then
	low_limit=''
fi
skip=$low_limit guard doorbells/16-kib 'f("work-requests"; 16384) == 1' alone rdm:keel doorbells
check_on irdma counts/doorbells/16-kib-with-no-srq \
	require_counts 'f("work-requests"; 16384) >= 3' alone rdm:keel doorbells
guard av '(f("av-bytes") | within(8; 64)) and f("av-connections") == 0' alone rdm:keel --crowd 1000000 av
guard overtaking '[f("wait-behind"), f("wait-against")] | all(within(1; 1024))' alone rdm:keel overtaking
guard threads/rdm 'f("shared-lines") == 0' alone rdm:keel threads
guard threads/msg 'f("shared-lines") == 0' alone msg:keel threads
