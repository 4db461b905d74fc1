# SPDX-License-Identifier: BSD-2-Clause
# The UDP domain, with Linux at the far end of a simulated port's wire. See fabtests/udp/network.h.
# shellcheck shell=bash disable=SC2030,SC2031 # each subshell has a world of its own
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/udp.sh"

check_wired() ( # WORLD NAME COMMAND...
	use_wired_world "$1"
	check "sim/$1/udp/$2" "${with_library[@]}" bash -c "$(function_runner)" "$1" "${@:3}"
)

udp_tests() ( # WORLD adapter|software
	use_wired_world "$1"
	FABTESTS_SUMS=$2 tests "sim/$1/udp" keel_udp
)

offers_no_udp_domain() {
	local domains

	domains=$(fi_info -p keel | grep domain:)
	[[ $domains == *sim0* && $domains != *-udp* ]] || fail "keel offers $domains"
	require_equal "the count of refused raw QPs" "$(keel-sim ctl count log 'type 0x8')" 0
}

# 1 KiB is the last of fi_pingpong's sizes that fits a frame.
reaches_full_size() { # OUTPUT
	echo "$1"
	grep -q '^1k ' <<<"$1" || fail "the run did not reach 1k"
	(($(keel-sim ctl count frames-steered))) || fail "no frame reached a raw-packet QP"
}

pingpong_on_one_port() {
	local output

	output=$(pingpong_once 127.0.0.1 -e dgram -d sim0-udp -c -S all -I 10) || fail "$output"
	reaches_full_size "$output"
}

# libfabric's udp provider is a plain socket.
pingpong_with_linux() {
	local options=(-e dgram -c -S all -I 10) server output

	timeout 30 fi_pingpong -p keel -d sim0-udp -B 47600 "${options[@]}" &
	server=$!
	await_listener "$server" 47600
	output=$(far env -u FI_PROVIDER timeout 30 fi_pingpong -p udp -P 47600 "${options[@]}" 192.0.2.1)
	wait "$server"
	reaches_full_size "$output"
}

udp_tests mlx5 adapter
udp_tests mlx5,no_csum=1 software
! full || udp_tests mlx4-roce adapter

worlds=(mlx5)
! full || worlds+=('mlx5,no_csum=1' mlx4-roce)
for world in "${worlds[@]}"; do
	check_wired "$world" pingpong/on-one-port pingpong_on_one_port
	check_wired "$world" pingpong/with-a-linux-socket pingpong_with_linux
done
for world in qedr cxgb4 hns irdma bnxt_re unknown; do
	check_wired "$world" is-not-offered offers_no_udp_domain
done

# With CAP_NET_RAW, but on InfiniBand, or with no real interface.
for world in mlx4 mlx5; do
	use_world "$world"
	skip=$(why_no_namespaces) check "sim/$world/udp/is-not-offered-without-an-ethernet-interface" \
		unshare -Urn "${with_library[@]}" bash -c "$(function_runner)" "$world" offers_no_udp_domain
done
