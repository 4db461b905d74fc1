# SPDX-License-Identifier: BSD-2-Clause
# Runs one job of ./dev test: the tests of SUITE that FOLDER/plan names. It leaves `log`, `tap` and
# `seconds` in FOLDER. `tap` ends up with a line for each planned test, whatever became of the job.
#   job.sh SUITE PLACE DEVICE CORES SECONDS FOLDER
# shellcheck shell=bash disable=SC2034 # lab_options is for target.sh
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

suite=$1 place=$2 limit=$5 folder=$6 start=${EPOCHREALTIME/[.,]/}
lab_options=(--device "$3")
[[ $place == pair ]] || lab_options+=(--cpus "$4")
echo "1..$(wc -l <"$folder/plan")" >"$folder/tap"

if [[ $KEEL_NO_LAB ]] && needs_guest "$place"; then
	sed "s/.*/ok - & # SKIP $KEEL_NO_LAB/" "$folder/plan" >>"$folder/tap"
else
	run_at "$place" "$limit" "$folder" bash "$KEEL_SOURCE/fabtests/suites/$suite.sh" &>"$folder/log" ||
		echo "not ok - $suite (the job ended with status $?)" >>"$folder/tap"
fi
mapfile -t missing < <(sed -nE 's/^(not )?ok - ([^ ]+).*/\2/p' "$folder/tap" | grep -vxFf - "$folder/plan")
((${#missing[@]} == 0)) || printf 'not ok - %s (did not run)\n' "${missing[@]}" >>"$folder/tap"
tenths=$(((${EPOCHREALTIME/[.,]/} - start) / 100000))
echo "$((tenths / 10)).$((tenths % 10))" >"$folder/seconds"

# One write, so that the reports of two jobs do not mix.
if grep -q '^not ok' "$folder/tap"; then
	report=$(grep -v '^ok - \|^running ' "$folder/log" | tail -n 60 | sed 's/^/    /') || true
	printf 'FAIL %6s s  %s\n%s\n' "$(<"$folder/seconds")" "$folder" "$report"
else
	printf 'ok   %6s s  %s\n' "$(<"$folder/seconds")" "${folder##*/}"
fi
