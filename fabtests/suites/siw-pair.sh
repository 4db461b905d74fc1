# SPDX-License-Identifier: BSD-2-Clause
# MPICH across two guests on Soft-iWARP, undisturbed and while its TCP connections are reset.
# shellcheck shell=bash disable=SC2154 # variables are shared with lib/
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rails.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rounds.sh"

readonly RESETS=3

# The launcher's connections are on another network, and stay.
outlives_resets() { # GUEST
	local n reset hit

	for ((n = 0; n < RESETS; n++)); do
		hit=$(now_ms)
		reset=$(in_guest "$1" "ss -K -Htn state established dst 192.0.2.$((3 - $1))")
		[[ $reset ]] || fail "guest $1 had no connection to reset"
		require_resumed "$hit" "the reset of: $reset"
	done
}

# TCP then still has packets when siw reports them as sent.
mpi_on_a_slow_wire() {
	tc qdisc add dev r0 root netem delay 10ms
	trap 'tc qdisc del dev r0 root' EXIT
	# Whether a buffer is reused in that time depends on the scheduler.
	for _ in 1 2 3 4; do
		(mpi_tests=sizes_around_the_eager_limit mpi mpich 2 guest1:1,guest2:1)
	done
}

full || exit 0
skip=$KEEL_NO_CONDA check siw-pair/mpich/2-ranks mpi mpich 2 guest1:1,guest2:1
skip=$KEEL_NO_CONDA check siw-pair/mpich/on-a-slow-wire mpi_on_a_slow_wire

[[ $listing ]] || hurry_scripts
# siw cannot tell what has landed, so a reset in the middle of an MPI_Put would fail it.
export FI_KEEL_REPEAT_WRITES=yes
job_suite=siw-pair next_job mpich-resets mpich 2
check_job in-guest-1 outlives_resets 1
check_job in-guest-2 outlives_resets 2
end_job
