# SPDX-License-Identifier: BSD-2-Clause
# fi_pingpong across a cable between two guests, over IPv4 and then over IPv6.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

packets_received() { # DEVICE
	cat "/sys/class/infiniband/$1/ports/1/hw_counters/rcvd_pkts"
}

pingpong_on_second_rail() {
	local first second

	first=$(packets_received rxe0) second=$(packets_received rxe1)
	FI_KEEL_INTERFACES=r1 pingpong_once guest1 -e rdm -S 64 -I 100
	(($(packets_received rxe1) - second >= 100)) || fail "rxe1 did not carry the messages"
	(($(packets_received rxe0) - first < 100)) || fail "rxe0 carried them"
}

# fi_pingpong's -6 affects only its control socket, so the adapters must be left no other choice.
pingpong_over_ipv6() { # OPTION...
	local flush='ip -4 address flush dev r0 && ip -4 address flush dev r1'

	lab-rsh guest1 "$flush"
	lab-rsh guest2 "$flush"
	pingpong guest1 "$@"
}

full || exit 0
use_libfabric system
check_each_endpoint pingpong-pair guest1
check pingpong-pair/on-a-chosen-interface pingpong_on_second_rail
check pingpong-pair/rdm-tagged-ipv6 pingpong_over_ipv6 -e rdm -m tagged
