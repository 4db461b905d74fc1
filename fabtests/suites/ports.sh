# SPDX-License-Identifier: BSD-2-Clause
# Port events and address changes on rxe. It changes interfaces, so it runs only in a guest.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rxe.sh"

if [[ ! $listing ]]; then
	# The link-local address comes from the MAC, so it is made again from the one that tests expect.
	ip link set r0 address 02:42:00:00:00:01
	ip -6 address flush dev r0 scope link
	ip address add fe80::42:ff:fe00:1/64 dev r0 nodad
fi

on_rxe() { # COMMAND...
	timeout -k 5 120 bash -ec "$(declare -f set_up_cable); set_up_cable r0 w0; exec \"\$@\"" rxe "$@"
}

# A test that kills rdma_cm fails for that, and the tests after it do not.
sparing_rdma_cm() { # COMMAND...
	local status=0

	on_rxe "$@" || status=$?
	rdma_cm_is_dead || return "$status"
	recreate_rxe0 >&2
	return 1
}

with_40_port_numbers() ( # COMMAND...
	local -r range=/proc/sys/net/ipv4/ip_local_port_range
	local -r usual=$(<"$range")

	trap 'echo "$usual" >"$range"' EXIT
	echo 40000 40039 >"$range"
	"$@"
)

with_library=(with_40_port_numbers)
only=/there_can_be_more each_test ports/scale keel_scale storms

with_library=(sparing_rdma_cm)
if ! full; then
	unfit=twenty_changes each_test ports keel_ports 'link|address|rdm_address'
	exit
fi
each_test ports keel_ports 'link|burst|address|(msg|rdm)_address|msg_route|nic|neighbour|log|queue|threads'
each_test ports/dgram keel_dgram_faults moves

# Last, because rxe's rdma_cm does not recover from it.
with_library=(on_rxe)
each_test ports keel_ports admin
