# SPDX-License-Identifier: BSD-2-Clause
# Port events and address changes on rxe. It changes interfaces, so it runs only in a guest.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"

if [[ ! $listing ]]; then
	# The link-local address comes from the MAC, so it is made again from the one that tests expect.
	ip link set r0 address 02:42:00:00:00:01
	ip -6 address flush dev r0 scope link
	ip address add fe80::42:ff:fe00:1/64 dev r0 nodad
fi
with_library=(timeout -k 5 120 bash -ec "$(declare -f set_up_cable); set_up_cable r0 w0; exec \"\$@\"" rxe)

criterion_each ports keel_ports 'link|burst|address|(msg|rdm)_address|msg_route|nic'
criterion_each ports/dgram keel_dgram_faults moves
! full || criterion_each ports keel_ports 'neighbour|log|queue|threads'
# Last, because rxe's rdma_cm does not recover from it.
criterion_each ports keel_ports admin
