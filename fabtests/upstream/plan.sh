# SPDX-License-Identifier: BSD-2-Clause
# Lists the cases of an installed copy of libfabric's suite, whose programs are in `programs`.
# shellcheck shell=bash disable=SC2154 # variables are shared with scripts/fabtests.sh

readonly UPSTREAM=$KEEL_SOURCE/fabtests/upstream

# The lists are arrays in runfabtests.sh. It is only read: run, it kills every process named fi_*.
read_list() { # KIND LIST
	awk -F '"' -v kind="$1" -v start="$2_tests=(" '
		index($0, start) == 1 { inside = 1 }
		inside && /^[ \t]*"/ { print kind "\t" $2; found = 1 }
		/^\)/ { inside = 0 }
		END { exit !found }' "$programs/runfabtests.sh" ||
		die "$programs/runfabtests.sh has no list of $2 tests"
}

# Prints a line for each case: how it is run (see case.sh), a tab, and its command.
list_set() { # SET
	local file

	case $1 in
	quick) read_list solo unit && read_list pair functional && read_list pair short ;;
	standard | threaded) read_list pair "$1" | sed "${iterations:+s/ -I [0-9]*//; s/\$/ -I $iterations/}" ;;
	multinode) read_list ranks multinode ;;
	ubertest)
		for file in "$UPSTREAM"/ubertest/*.test; do
			printf 'uber\tfi_ubertest -u %s\n' "${file##*/}"
		done
		;;
	*) die "unknown set '$1'; the sets are quick, standard, threaded, multinode and ubertest" ;;
	esac
}

# Prints what follows # on the first line of the table whose expression matches.
look_up() { # TABLE COMMAND
	local expression text

	while IFS='#' read -r expression text; do
		read -r expression <<<"$expression"
		read -r text <<<"$text"
		[[ $expression ]] || continue
		[[ $text ]] || die "$UPSTREAM/$1: '$expression' needs # and more after it"
		if [[ $2 =~ $expression ]]; then
			echo "$text"
			return
		fi
	done <"$UPSTREAM/$1"
}

# Like list_set, with our flags, and a third field: the reason, if the case is excluded.
plan_set() { # SET
	local cases kind command flags reason

	cases=$(list_set "$1") || exit
	while IFS=$'\t' read -r kind command; do
		flags=$(look_up flags "$command") || exit
		reason=$(look_up exclude "$command") || exit
		printf '%s\t%s\t%s\n' "$kind" "$command${flags:+ $flags}" "$reason"
	done <<<"$cases"
}
