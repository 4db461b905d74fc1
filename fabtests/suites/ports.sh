# SPDX-License-Identifier: BSD-2-Clause
# Port events and address changes on rxe. It changes interfaces, so it runs only in a guest.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rxe.sh"

readonly RDMA_CM_DIED=99 TRIES=3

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
	recreate_rxe0 || return
	return "$RDMA_CM_DIED"
}

# A new MAC takes the GID from under whatever rdma_cm has queued, and no program can prevent that.
# The prefix keeps a void try in the log and out of the results.
again_if_rdma_cm_dies() { # COMMAND...
	local try output status

	for ((try = 1; try < TRIES; try++)); do
		output=$(sparing_rdma_cm "$@" 2>&1)
		status=$?
		if ((status != RDMA_CM_DIED)); then
			echo "$output"
			return "$status"
		fi
		echo "void try $try: ${output//$'\n'/$'\n'void try $try: }"
	done
	sparing_rdma_cm "$@"
}

with_library=(again_if_rdma_cm_dies)
criterion_each ports keel_ports address

with_library=(sparing_rdma_cm)
criterion_each ports keel_ports 'link|burst|(msg|rdm)_address|msg_route|nic'
criterion_each ports/dgram keel_dgram_faults moves
! full || criterion_each ports keel_ports 'neighbour|log|queue|threads'

# Last, because rxe's rdma_cm does not recover from it.
with_library=(on_rxe)
criterion_each ports keel_ports admin
