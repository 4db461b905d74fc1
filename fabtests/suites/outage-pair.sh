# SPDX-License-Identifier: BSD-2-Clause
# Jobs that outlive faults on the rails between two guests, and failures that arrive in time.
# keel must suspend a peer at each fault, and no round may take more than 10 s once a path is there.
# The devices' packet counters tell which rail carries the traffic, and the logs have each wait.
# shellcheck shell=bash disable=SC2154 # variables are shared with lib/
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rails.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rxe.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rounds.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sides.sh"

readonly SUSPENDED='peer [^ ]* is suspended' MOVED='peer [^ ]* has moved'

# Runs a command that breaks the first rail, and waits until keel has lost a connection to it.
hit_first_rail() { # COMMAND...
	local suspensions

	await "traffic on the first rail" is_carried_by rxe0 rxe1
	suspensions=$(logged "$SUSPENDED") hit=$(now_ms)
	"$@"
	await "a peer to be suspended" logged_more "$SUSPENDED" "$suspensions"
}

require_failover() {
	require_resumed "$hit" "the fault, on the second rail"
	is_carried_by rxe1 rxe0 || fail "the second rail does not carry the traffic"
}

require_return() {
	await "traffic to return" is_carried_by rxe0 rxe1
	echo "back on the first rail within $((flowing - mended)) ms"
}

blackout() {
	local start

	hit_first_rail silence r0 r1
	start=$(now_ms)
	sleep $((20 - (start - silent) / 1000))
	(($(rounds_between "$start" "$(now_ms)") == 0)) || fail "the job did not stall"
	end_silence r0 r1
	echo "no packet passed for $((mended - silent)) ms"
	require_resumed "$mended" "the rails' return"
}

mac_changes() { # GUEST
	hit_first_rail in_guest "$1" "ip link set r0 address 52:54:00:00:ff:0$1"
	require_resumed "$hit" "the change"
	# A handshake that is under way when the MAC changes would kill rxe's rdma_cm.
	await "traffic to return" is_carried_by rxe0 rxe1
	mend_in_guest "$1" "ip link set r0 address $(first_mac "$1")"
	require_resumed "$mended" "the MAC's return"
	require_return
}

# The kernel gives a new address the lowest free index, so a stand-in takes the old one.
address_moves() { # GUEST
	local address=192.0.2.$1/24 stand_in=192.0.2.10$1/32 before after

	before=$(gid_index "$1")
	hit_first_rail in_guest "$1" "ip address del $address dev r0"
	[[ ${FI_KEEL_FAILOVER:-} == 0 ]] || require_failover
	in_guest "$1" "ip address add $stand_in dev r0"
	mend_in_guest "$1" "ip address add $address dev r0"
	require_resumed "$mended" "the address's return"
	after=$(gid_index "$1")
	in_guest "$1" "ip address del $stand_in dev r0"
	echo "the GID's index was $before, and is $after"
	((after != before)) || fail "the index did not change"
	require_return
}

rail_returns() {
	hit_first_rail silence r0
	require_failover
	end_silence r0
	require_return
}

rail_is_lost() {
	local moves

	moves=$(logged "$MOVED")
	hit_first_rail lab-cable r0 out
	require_failover
	await "the move to be logged" logged_more "$MOVED" "$moves"
}

# The two pairs that have never talked know only each other's addresses on the rail that is lost.
new_pairs_connect() {
	local asked before after

	before=$(connections_to 192.0.2.2)
	rail_is_lost
	asked=$(now_ms)
	touch "$JOB/mingle"
	require_resumed "$asked" "the new pairs' first sends"
	after=$(connections_to 198.51.100.2)
	echo "the first rail had $before connections, and the second has $after"
	((after == before + 2)) || fail "the new pairs did not add one each"
}

# The spare rail is silent, so that the traffic between the guests has to stall. It is needed
# afterwards, because a pull at the wrong instant ends rxe's rdma_cm on that port.
local_pairs_go_on() {
	local start end pause

	silence r1
	hit_first_rail lab-cable r0 out
	# Messages that have arrived, and wait for their receives, can still end a round.
	sleep 2
	start=$(now_ms)
	sleep 6
	end=$(now_ms)
	lab-cable r0 in
	end_silence r1
	(($(rounds_between "$start" "$end") == 0)) || fail "the traffic between the guests did not stall"
	require_resumed "$mended" "the cable's return"
	pause=$(longest_pause "$hit" local-rounds)
	echo "the local pair made $(rounds_between "$start" "$end" local-rounds) rounds with the cable out," \
		"and waited $pause ms at most"
	((pause < 1500)) || fail "the local pair has noticed"
}

# Each round breaks two connections.
lose_acks() { # ROUNDS
	local round actions=()

	for ((round = 1; round <= $1; round++)); do
		actions+=("drop-acks-$round" "pass-acks-$round")
	done
	FABTESTS_ROUNDS=$1 both_sides lost-acks "${actions[@]}"
}

[[ $listing ]] || hurry_scripts

next_job mpich mpich 2
check_job mac-changes mac_changes 1
if full; then
	check_job address-moves address_moves 2
	check_job rail-returns rail_returns
	check_job blackout blackout
fi
check_job rail-is-lost rail_is_lost
end_job

if full; then
	next_job openmpi-no-failover openmpi 2
	export FI_KEEL_FAILOVER=0
	check_job mac-changes mac_changes 2
	check_job address-moves address_moves 1
	check_job blackout blackout
	end_job
	unset FI_KEEL_FAILOVER

	next_job openmpi-4-ranks openmpi 4
	# Or else the ranks of a guest take the two rails in turn.
	export FI_KEEL_INTERFACES=rxe0 FI_KEEL_FAILOVER_INTERFACES='rxe*'
	one_sided=yes check_job rail-is-lost new_pairs_connect
	one_sided=yes end_job
	unset FI_KEEL_INTERFACES FI_KEEL_FAILOVER_INTERFACES

	for mpi in openmpi mpich; do
		next_job "$mpi-shared-memory" "$mpi" 4 mpi_mixed
		export FI_KEEL_SHM=yes FI_KEEL_INTERFACES=rxe0 FI_KEEL_FAILOVER_INTERFACES='rxe*'
		check_job local-pairs-go-on local_pairs_go_on
		end_job
		FI_KEEL_SHM=no
		unset FI_KEEL_INTERFACES FI_KEEL_FAILOVER_INTERFACES
	done

	for type in rdm msg; do
		check "outage-pair/$type/traffic-class" both_sides "$type-traffic-class"
		check "outage-pair/$type/dead-path" both_sides "$type-dead-path" silence-all mend
		# rxe never gives up on a count of 7, so keel has to lower it.
		FI_KEEL_RETRY_COUNT=7 check "outage-pair/$type/dead-path-7-retries" \
			both_sides "$type-dead-path" silence-all mend
	done
	check outage-pair/rdm/keys both_sides keys silence-first mend
fi
check outage-pair/rdm/lost-acks lose_acks "$(full && echo 18 || echo 1)"
# Last, because guest 2 does not come back.
check outage-pair/rdm/power-off both_sides power-off power-off
