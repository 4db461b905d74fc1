# SPDX-License-Identifier: BSD-2-Clause
# fi_pingpong over keel, on each vendor's habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

pingpong_with_format() { # ADDRESS_FORMAT OPTION...
	address_format=$1 pingpong 127.0.0.1 "${@:2}"
}

worlds=(cxgb4)
! full || worlds=("${KNOWN_PROFILES[@]}" unknown 'unknown,max_inline=0')

for type in msg rdm; do
	for world in "${worlds[@]}"; do
		check_on "$world" "pingpong/$type" pingpong 127.0.0.1 -e "$type"
	done
	check_on mlx4,ip=0 "pingpong/$type-af_ib" pingpong_with_format FI_SOCKADDR_IB -e "$type"
done

under_conda() { # COMMAND...
	use_libfabric conda
	loads_conda_libfabric "$(command -v fi_pingpong)"
	"$@"
}

for mode in msg tagged; do
	for shared in 0 1; do
		name=ofi_rxm-$mode
		((!shared)) || name+=-srx
		full || [[ $name == ofi_rxm-tagged-srx ]] || continue
		check_on mlx5 "pingpong/$name" layered_pingpong "$shared" -m "$mode"
		! full || skip=$KEEL_NO_CONDA check_on mlx5 "pingpong-2.6/$name" \
			under_conda layered_pingpong "$shared" -m "$mode"
	done
done
