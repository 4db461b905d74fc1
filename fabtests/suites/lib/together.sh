# SPDX-License-Identifier: BSD-2-Clause
# Runs tests that mostly sleep side by side, as one job. It builds on programs.sh and sim.sh.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with programs.sh

# `at_once` may lower the number of commands that run together.
in_background() { # COMMAND...
	while (($(jobs -pr | wc -l) >= ${at_once:-40})); do
		wait -n
	done
	"$@" &
}

# Like each_test, so on the simulator each test has a world of its own.
together() { # PREFIX PROGRAM [SUITES]
	local names chosen name

	choose_tests "$1" "$KEEL_BUILD/fabtests/$2" "${@:3}"
	for name in "${chosen[@]}"; do
		in_background run_program "$1" "$KEEL_BUILD/fabtests/$2" --filter "$name"
	done
	wait
}

together_on() ( # WORLD NAME PROGRAM [SUITES]
	use_world "$1"
	together "sim/$1/$2" "${@:3}"
)

# Like check_on, as a part of that job. The suite ends with `wait`.
check_together_on() { # JOB WORLD NAME COMMAND...
	! selected "sim/$2/$3" "$1" || in_background check_on "${@:2}"
}
