# SPDX-License-Identifier: BSD-2-Clause
# Striping over the two rails between a pair of guests.
# shellcheck shell=bash disable=SC2154 # variables are shared with lib/
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rails.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rxe.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sides.sh"

# In Mbit/s, and far below what emulated guests can move.
readonly RATE=12

# Leaves a line "WAY N kB/s" in /tmp/NAME for messages, reads and writes.
measure() { # NAME FIRST_MBIT SECOND_MBIT
	[[ -s /tmp/$1 ]] || rates="$2 $3" both_sides bandwidth >"/tmp/$1"
	sed "s/^/$1: /" "/tmp/$1"
}

gains() { # FIRST_MBIT SECOND_MBIT LEAST_PERCENT_OF_THE_SUM
	FI_KEEL_RAILS=1 measure alone "$RATE" "$RATE"
	measure "$1-and-$2" "$1" "$2"
	awk -v rails="$(($1 + $2))" -v rate="$RATE" -v least="$3" '
		$3 != "kB/s" { next }
		FILENAME == "/tmp/alone" { alone[$1] = $2; next }
		{
			percent = 100 * $2 / (alone[$1] * rails / rate)
			printf "%s: %.1f%% of the sum\n", $1, percent
			passed += percent >= least
		}
		END { exit passed != 3 }' /tmp/alone "/tmp/$1-and-$2" || fail "that is less than $3%"
}

pingpong_takes_both() {
	local first second

	mend_rails
	with_library+=("${UNHURRIED[@]}")
	first=$(packets_received rxe0) second=$(packets_received rxe1)
	pingpong_once guest1 -e rdm -S $((4 << 20)) -I 20
	first=$(($(packets_received rxe0) - first)) second=$(($(packets_received rxe1) - second))
	echo "rxe0 received $first packets, and rxe1 $second"
	((first * 10 >= (first + second) * 3 && second * 10 >= (first + second) * 3)) ||
		fail "a rail carried less than 30%"
}

full || exit 0
[[ $listing ]] || hurry_scripts
use_libfabric system
check stripe-pair/pingpong-takes-both-rails pingpong_takes_both
check stripe-pair/equal-rails-add-up gains "$RATE" "$RATE" 90
check stripe-pair/a-slow-first-rail gains $((RATE / 2)) $((RATE * 3 / 2)) 90
check stripe-pair/a-slow-second-rail gains $((RATE * 3 / 2)) $((RATE / 2)) 90
check stripe-pair/either-rail-may-fail both_sides striped-outages silence-second mend-1 silence-first mend-2
