# SPDX-License-Identifier: BSD-2-Clause
# keelctl ping between two guests, on healthy rails and on faulty ones.
# shellcheck shell=bash disable=SC2154 # variables are shared with lib/
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/keelctl.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ping.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rails.sh"

unset FI_KEEL_SHM

# Guest 2 is the client, and its report is in `out`.
ping_ends_with() { # STATUS
	start_ping_listener guest1
	exits_with "$1" lab-rsh guest2 "$(declare -p "${!FI_@}");" \
		"$KEEL_PREFIX/bin/keelctl" ping guest1 --port "$port" --json 2\>/dev/null
	ping_listener_ends_with "$1"
}

healthy() {
	ping_ends_with 0
	ping_paths_work 2
	ping_finds path note 'no route, from the network 192.0.2.0/24 to 198.51.100.0/24'
	ping_finds exact_replay ok
	holds '.warnings == 0 and .together.ok and (.together.ports | length == 2)'
}

port_has_mtu() { # GUEST BYTES
	in_guest "$1" 'ibv_devinfo -d rxe1' | grep -q "active_mtu:.*$2"
}

unequal_mtus() {
	ip link set r1 mtu 700
	eventually port_has_mtu 1 512
	FI_KEEL_INTERFACES=r1 ping_ends_with 0
	ip link set r1 mtu 1500
	ping_finds mtu warning 'the MTUs differ: 1024 bytes here, and 512 '
	ping_paths_work 1
}

# As behind a switch with a smaller MTU than the ports have.
long_packets_are_dropped() {
	tc qdisc add dev r1 root handle 1: prio
	tc qdisc add dev r1 parent 1:3 netem loss 100%
	# An IP length of 1024 bytes or more, up to the MTU.
	tc filter add dev r1 parent 1: protocol ip u32 match u16 0x400 0x400 at 2 flowid 1:3
	FI_KEEL_INTERFACES=r1 ping_ends_with 1
	tc qdisc del dev r1 root
	ping_finds path error "'messages' failed" 'raise the MTU of the switches'
}

silent_rail() {
	silence r1
	FI_KEEL_INTERFACES=r1 ping_ends_with 1
	end_silence r1
	ping_finds path error "'connect' failed" 'nothing crosses this rail'
}

cut_rail() {
	lab-cable r1 out
	eventually grep -q DOWN /sys/class/infiniband/rxe1/ports/1/state
	ping_ends_with 1
	ping_finds port error "the peer's rxe1 port 1 .198.51.100.1. is down" cable
	ping_paths_work 1
}

full || exit 0
check ping-pair/passes-on-two-rails in_scratch healthy
check ping-pair/names-unequal-mtus in_scratch unequal_mtus
check ping-pair/names-a-switch-that-drops-long-packets in_scratch long_packets_are_dropped
check ping-pair/names-a-silent-rail in_scratch silent_rail
check ping-pair/names-a-cut-rail in_scratch cut_rail
