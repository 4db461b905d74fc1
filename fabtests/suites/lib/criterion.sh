# SPDX-License-Identifier: BSD-2-Clause
# Runs a Criterion program, and records each of its tests as PREFIX/SUITE/TEST.
# shellcheck shell=bash disable=SC2154 # variables are shared with suite.sh

criterion_list() { # PROGRAM
	"$1" --list | awk '/^[^ ]+: [0-9]+ tests?$/ { suite = $1; sub(/:$/, "", suite); next }
			   { print suite "/" $2 }' | grep .
}

# Reads the running commentary, not a report, which a hang or a crash of the runner would lose.
# Succeeds if it recorded a failure.
criterion_record() { # PREFIX [ONLY_TEST]
	local verdict='^\[(PASS|FAIL|SKIP)\] ([^ :]+)::([^ :]+):? *(.*)$' line name detail='' status=1

	while IFS= read -r line; do
		if [[ $line == '[RUN ]'* ]]; then
			detail=''
		elif [[ $line =~ $verdict ]]; then
			name=$1/${BASH_REMATCH[2]}/${BASH_REMATCH[3]}
			[[ -z $2 || $name == "$1/$2" ]] || continue
			if [[ ${BASH_REMATCH[1]} == FAIL ]]; then
				printf '%s' "$detail"
				status=0
			fi
			record "${BASH_REMATCH[1],,}" "$name" "${BASH_REMATCH[4]//[()]/}"
		elif [[ $line == *'Warning! The test'* ]]; then
			# Criterion has already passed a test that then crashes in its teardown.
			record fail "$1" "${line#*Warning! }"
			status=0
		else
			detail+="    $line"$'\n'
		fi
	done
	return "$status"
}

criterion_run() { # PREFIX PROGRAM [OPTION]...
	local log=${1//\//.}.log statuses

	"${with_library[@]}" "${@:2}" --verbose --color=never --jobs 1 2>&1 |
		tee -a "$KEEL_SHARE/$log" | criterion_record "$1" "${4:-}"
	statuses=("${PIPESTATUS[@]}")
	if ((statuses[0] != 0 && statuses[2] != 0)); then
		record fail "$1" "ended with status ${statuses[0]}; see $log"
	fi
}

# Tests whose names match the pattern in `unfit`, if that is set, are left out.
criterion() { # PREFIX PROGRAM
	local names name chosen=() all=yes

	names=$(criterion_list "$2") || exit
	for name in $names; do
		if [[ ! ${unfit:-} || ! $name =~ $unfit ]] && selected "$1/$name"; then
			chosen+=("$name")
		else
			all=''
		fi
	done
	if [[ $all ]]; then
		criterion_run "$1" "$2"
		return
	fi
	# One run for each, because Criterion aborts on a filter with many alternatives.
	for name in "${chosen[@]}"; do
		criterion_run "$1" "$2" --filter "$name"
	done
}

# Each test has a run of its own, and so on the simulator a world that it may leave broken.
# PROGRAM is in fabtests. SUITES is a regular expression for the names of Criterion's suites.
criterion_each() { # PREFIX PROGRAM SUITES
	local program=$KEEL_BUILD/fabtests/$2 names name

	names=$(criterion_list "$program" | grep -E "^($3)/") || exit
	for name in $names; do
		! selected "$1/$name" || criterion_run "$1" "$program" --filter "$name"
	done
}
