# SPDX-License-Identifier: BSD-2-Clause
# Runs the cases in KEEL_SHARE/plan, each behind the words of WRAPPER, and writes KEEL_SHARE/results.
#
#   run.sh PROGRAMS ADDRESS SECONDS [WRAPPER]...
#
# shellcheck shell=bash
set -uo pipefail

programs=$1 address=$2 limit=$3 wrapper=("${@:4}") number=0

while IFS=$'\t' read -r kind command; do
	read -ra words <<<"$command"
	printf -v name %03d-%s $((++number)) "${words[0]}"
	start=$SECONDS
	if problem=$("${wrapper[@]}" bash "$KEEL_SOURCE/fabtests/upstream/case.sh" "$kind" "$address" "$limit" \
		"$KEEL_SHARE/$name" "$programs/${words[0]}" "${words[@]:1}" </dev/null); then
		result="PASS $command ($((SECONDS - start)) s)"
	else
		result="FAIL $command (${problem:-could not be started}; see $name.*.log)"
	fi
	echo "$result" | tee -a "$KEEL_SHARE/results"
done <"$KEEL_SHARE/plan"
