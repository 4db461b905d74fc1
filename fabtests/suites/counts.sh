# SPDX-License-Identifier: BSD-2-Clause
# keel's instructions for each operation in MPI's shapes, on the software ConnectX; and ./dev bench.
# Counts repeat, so they are tests; times and ratios are not. A change that lowers a count lowers
# its bound too.
# shellcheck shell=bash disable=SC2016,SC2034 # conditions are jq's; variables are shared with lib/counts.sh
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/counts.sh"

# The guarded figures. docs/performance.md has the same instructions.
# They include libfabric's and libmlx5's share, so they hold for conda-forge's pinned builds.
readonly INSTRUCTIONS='
test           figure                     keel   keel-no-direct
shapes         shape/send                  669   1083
shapes         shape/inject                549    979
shapes         shape/1-kib                 977   1333
shapes         shape/64-kib               3948   4949
shapes         shape/64-kib-uncached    141788 141788
shapes         shape/any-tag               668   1104
shapes         shape/unexpected            794   1269
shapes         shape/put                   297    514
shapes         shape/get                   437    692
shapes         shape/fetch-add            1500   2223
thread-safe    shape/send-thread-safe      669   1083
thread-safe    shape/send-second-thread   1100   1527
64-idle-peers  shape/send-idle-peers       659      -
64-idle-peers  shape/inject-idle-peers     540      -
rdm            message                     671   1137
rdm            empty-poll                   59    157
msg            message                     647   1028
msg            empty-poll                   59    157'

# The most for each operation, at both ends together. Only the atomic instructions differ between the
# two paths. A timer may add a system call to a round of 32.
readonly HIDDEN='
figure            wqe-blocks  doorbells  send-cqes  syscalls  keel-atomics  keel-no-direct-atomics
shape/send              1.03       1.03       0.13      0.03          0        0.23
shape/inject            1          1          0.06      0.03          0        0.13
shape/1-kib             1.03       1.03       0.13      0.03          0        0.23
shape/64-kib            7          3          1.19      2.22          8        8.74
shape/any-tag           1.03       1.03       0.13      0.03          0        0.23
shape/unexpected        1.03       1.03       0.13      0.03          0        0.56
shape/put               1          1          0.09      0.03          0        0.06
shape/get               1          1          1         0.03          0        0.13
shape/fetch-add         3          2          0.13      0.03          1        1.25'

# Prints those columns of a table, without its heading.
columns() { # TABLE NAME...
	awk -v names="${*:2}" 'NR == 2 { for (i = 1; i <= NF; i++) column[$i] = i; count = split(names, wanted) }
		NR > 2 { for (i = 1; i <= count; i++) printf "%s%s", $column[wanted[i]], i < count ? " " : "\n" }' <<<"$1"
}

# These print conditions, each followed by a comma. Where userfaultfd is refused keel has no
# registration cache, and the benchmark has 64-kib-uncached, which is a copy, in place of 64-kib.
condition() { # FIGURE CONDITION BOUND
	local other=''

	[[ $1 != shape/64-kib* ]] || other=shape/64-kib-uncached
	[[ $1 != shape/64-kib-uncached ]] || other=shape/64-kib
	[[ -z $other ]] || printf 'any(.figure | IN("%s", "%s-posts")) or ' "$other" "$other"
	echo "hold(\"$1\"; $2; $3),"
}

instruction_bounds() { # TEST PROVIDER
	local test figure count

	while read -r test figure count; do
		[[ $test != "$1" ]] || condition "$figure" "about($count)" "$count"
	done < <(columns "$INSTRUCTIONS" test figure "$2")
}

# The room is for one more event in a round of 32.
hidden_bounds() { # EVENT [COLUMN]
	local figure most

	while read -r figure most; do
		condition "$figure-$1" ". <= $most * \$margin + 0.04" "$most"
	done < <(columns "$HIDDEN" figure "${2:-$1}")
}

on_pinned_libraries() { # CONDITIONS FUNCTION STACK ARGUMENT...
	local address=127.43.0.1 valgrind=$KEEL_CONDA/bin/valgrind claim='the tables in fabtests/suites/counts.sh hold'

	use_libfabric conda
	with_library=("$KEEL_CONNECTX" -- "${with_library[@]}")
	require_counts "[${1%,}] | report_breaches" "${@:2}"
}

instructions() { # PROVIDER TEST rdm|msg ARGUMENT...
	on_pinned_libraries "$(instruction_bounds "$2" "$1")" counted "$3:$1" --wire-us 1 "${@:4}"
}

shapes() { # PROVIDER
	on_pinned_libraries "$(instruction_bounds shapes "$1" && hidden_bounds syscalls &&
		hidden_bounds atomics "$1-atomics")" counted_with_atomics_and_syscalls "rdm:$1" --wire-us 1 shapes
}

# FI_HMEM may add 5% to what a host buffer costs.
shapes_with_hmem() {
	on_pinned_libraries "$(instruction_bounds shapes keel | sed -E 's/about\(([0-9]+)\)/. <= 1.05 * \1/')" \
		counted rdm:keel --hmem --wire-us 1 shapes
}

# In the first shape every WQE, whether a message with a tag and CQ data or an ack, is one block, and
# every message arrives inside its CQE.
adapter() { # PROVIDER
	on_pinned_libraries "$(hidden_bounds wqe-blocks && hidden_bounds doorbells && hidden_bounds send-cqes)"'
		(f("shape/send-posts") as $posts | hold("shape/send-wqe-blocks"; . == $posts; $posts)),
		hold("shape/send-scattered-cqes"; . >= 1; 1)' adapter_work "rdm:$1"
}

guard() { # NAME FUNCTION ARGUMENT...
	skip=$KEEL_NO_CONDA check "connectx/counts/$1" "${@:2}"
}

bench() { # OUT ARGUMENT...
	timeout 600 "$KEEL_SOURCE/dev" bench --out "$@"
}

bench_reports_and_plots() {
	local out=$KEEL_SHARE/bench report

	report=$(bench "$out" --connectx '^(thread-safe|mpi-calls)$')
	echo "$report"
	grep -E 'rdm:keel +rdm:keel-no-direct +rdm:verbs;ofi_rxm +ucx:rc_mlx5 +ucx:rc_verbs' <<<"$report"
	grep -E 'FI_THREAD_SAFE( +[1-9][0-9]+ ±[0-9]+%){5}( +[0-9.]+){2}$' <<<"$report"
	grep -E 'second thread +rdm:keel( +-){4}( +[0-9.]+){3}$' <<<"$report"
	grep -E 'Together( +[1-9][0-9]+){4}( +[0-9.]+){2}$' <<<"$report"

	bench "$out" --profile mlx5 --rounds 2 --sizes 8,65536 '^(latency|start)$'
	jq -e '[.figures[] | select(.figure == "latency" and (.stack | test("keel|raw")) and .median > 0
		and (.samples | length) == 2)] | length == 6' "$out/results.json"
	grep -q 'rdm:keel' "$out/simulator.svg"

	bench "$out" --connectx --rounds 1 '^local'
	jq -e '[.figures[] | select((.stack | test("keel")) and .median > 0)] | length >= 8' "$out/results.json"
}

guard shapes-with-hmem shapes_with_hmem
for way in keel keel-no-direct; do
	suffix=${way#keel}
	guard "shapes$suffix" shapes "$way"
	guard "thread-safe$suffix" instructions "$way" thread-safe rdm thread-safe
	guard "rdm$suffix" instructions "$way" rdm rdm cost
	[[ $way == keel ]] || full || continue
	guard "adapter$suffix" adapter "$way"
	guard "msg$suffix" instructions "$way" msg msg cost
done
guard 64-idle-peers instructions keel 64-idle-peers rdm --crowd 64 idle-peers

! full || skip=$KEEL_NO_CONDA check connectx/counts/bench-reports-and-plots bench_reports_and_plots
