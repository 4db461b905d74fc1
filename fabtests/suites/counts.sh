# SPDX-License-Identifier: BSD-2-Clause
# keel's instructions for each operation in MPI's shapes, on the software ConnectX; and ./dev bench.
# shellcheck shell=bash disable=SC2034 # variables are shared with lib/counts.sh
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/counts.sh"

# The counts include libfabric's and libmlx5's share, so they hold for conda-forge's pinned builds.
on_pinned_libraries() { # CONDITION ARGUMENT...
	local address=127.43.0.1 valgrind=$KEEL_CONDA/bin/valgrind

	use_libfabric conda
	with_library=("$KEEL_CONNECTX" -- "${with_library[@]}")
	require_counts "$1" counted rdm:keel --wire-us 1 "${@:2}"
}

guard() { # NAME CONDITION ARGUMENT...
	skip=$KEEL_NO_CONDA check "connectx/counts/$1" on_pinned_libraries "${@:2}"
}

bench() { # OUT ARGUMENT...
	timeout 600 "$KEEL_SOURCE/dev" bench --out "$@"
}

bench_reports_and_plots() {
	local out=$KEEL_SHARE/bench report

	report=$(bench "$out" --connectx '^thread-safe$')
	echo "$report"
	grep -E 'rdm:keel +rdm:verbs;ofi_rxm +ucx:rc_mlx5 +ucx:rc_verbs' <<<"$report"
	grep -E 'FI_THREAD_SAFE( +[1-9][0-9]+ ±[0-9]+%){4}( +[0-9.]+){2}$' <<<"$report"

	bench "$out" --profile mlx5 --rounds 2 --sizes 8,65536 '^(latency|start)$'
	jq -e '[.figures[] | select(.figure == "latency" and (.stack | test("keel|raw")) and .median > 0
		and (.samples | length) == 2)] | length == 6' "$out/results.json"
	grep -q 'rdm:keel' "$out/simulator.svg"
}

# Where userfaultfd is refused keel has no registration cache, and the benchmark names the figure so: it is a copy.
guard shapes '[(f("shape/send") | about(1263)),
	(f("shape/inject") | about(1069)),
	(f("shape/1-kib") | about(2184)),
	(if any(.figure == "shape/64-kib") then f("shape/64-kib") | about(7041)
		else f("shape/64-kib-uncached") | about(141788) end),
	(f("shape/any-tag") | about(1290)),
	(f("shape/unexpected") | about(1845)),
	(f("shape/put") | about(1688)),
	(f("shape/get") | about(1770)),
	(f("shape/fetch-add") | about(3812))] | all' shapes
guard thread-safe 'f("shape/send-thread-safe") | about(1595)' thread-safe
guard 64-idle-peers '(f("shape/send-idle-peers") | about(1283)) and (f("shape/inject-idle-peers") | about(1090))' \
	--crowd 64 idle-peers

! full || skip=$KEEL_NO_CONDA check connectx/counts/bench-reports-and-plots bench_reports_and_plots
