# SPDX-License-Identifier: BSD-2-Clause
# fi_pingpong over keel, on every profile.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

pingpong_with_format() { # ADDRESS_FORMAT OPTION...
	address_format=$1 pingpong 127.0.0.1 "${@:2}"
}

for type in msg rdm; do
	for world in "${KNOWN_PROFILES[@]}" unknown unknown,max_inline=0; do
		check_on "$world" "pingpong/$type" pingpong 127.0.0.1 -e "$type"
	done
	check_on mlx4,ip=0 "pingpong/$type-af_ib" pingpong_with_format FI_SOCKADDR_IB -e "$type"
done
