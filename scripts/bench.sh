# SPDX-License-Identifier: BSD-2-Clause
# ./dev bench: measures keel and its peers in turns, prints the figures, and draws them.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

readonly BENCH=$KEEL_SOURCE/fabtests/bench RUN_LIMIT=7200

# The KEEL_BENCH_* variables are for fabtests/bench/run.sh.
parse_options() {
	export KEEL_BENCH_ROUNDS=5 KEEL_BENCH_AGAINST='verbs;ofi_rxm' KEEL_BENCH_PATTERN=''
	export KEEL_BENCH_ADDRESS='' KEEL_BENCH_PEER='' KEEL_BENCH_RSH=ssh KEEL_BENCH_SIZES=''
	export KEEL_BENCH_LIBRARIES=conda KEEL_OPENMPI5=''
	place='' profile=mlx5 out=''
	while (($#)); do
		[[ $1 != --@(profile|address|peer|rsh|rounds|sizes|against|out) ]] || (($# > 1)) ||
			die "$1 needs a value"
		case $1 in
		--connectx) place=connectx ;;
		--soft-roce) place=guest ;;
		--pair) place=pair KEEL_BENCH_PEER=guest2 KEEL_BENCH_RSH=lab-rsh ;;
		--system-libraries) KEEL_BENCH_LIBRARIES=system ;;
		--profile) place=simulator profile=$2 && shift ;;
		--address) KEEL_BENCH_ADDRESS=$2 && shift ;;
		--peer) KEEL_BENCH_PEER=$2 && shift ;;
		--rsh) KEEL_BENCH_RSH=$2 && shift ;;
		--rounds) KEEL_BENCH_ROUNDS=$2 && shift ;;
		--sizes) KEEL_BENCH_SIZES=$2 && shift ;;
		--against) KEEL_BENCH_AGAINST=$2 && shift ;;
		--out) out=$(realpath -m "$2") && shift ;;
		-*) die "unknown option $1; try ./dev help" ;;
		*)
			[[ -z $KEEL_BENCH_PATTERN ]] || die "give one PATTERN; join several with |"
			KEEL_BENCH_PATTERN=$1
			;;
		esac
		shift
	done
	[[ $KEEL_BENCH_ROUNDS =~ ^[1-9][0-9]*$ ]] || die "--rounds takes a positive number"
	[[ $KEEL_BENCH_SIZES =~ ^([1-9][0-9]*(,[1-9][0-9]*)*)?$ ]] || die "--sizes takes bytes, with commas"
	check_pattern "$KEEL_BENCH_PATTERN"
}

choose_place() {
	[[ $place ]] || place=$(find_adapter >/dev/null && echo adapter || echo connectx)
	[[ -z $KEEL_BENCH_PEER || $place == @(adapter|pair) ]] ||
		die "--peer needs an active RDMA adapter; --pair uses two Soft-RoCE guests"
	case $place in
	adapter) where="the adapter $(find_adapter)${KEEL_BENCH_PEER:+, to $KEEL_BENCH_PEER}" ;;
	connectx) where='the software ConnectX' ;;
	simulator) where="a simulated $profile" ;;
	guest) where='Soft-RoCE in a guest' ;;
	pair) where='Soft-RoCE between two guests' ;;
	esac
	export KEEL_BENCH_PLACE=$place
}

# conda-forge's build would bring libxml2 and ICU along, and 2 MiB that are not the provider's.
keep_own_hwloc() {
	mkdir -p "$KEEL_BUILD/bench/lib"
	ldd "$KEEL_PREFIX/lib/libfabric/libkeel-fi.so" | awk '/libhwloc/ { print $3 }' |
		xargs ln -sf -t "$KEEL_BUILD/bench/lib"
}

build_mpi_counts() {
	[[ $place == connectx && $KEEL_BENCH_LIBRARIES == conda && mpi-calls =~ $KEEL_BENCH_PATTERN ]] || return 0
	need_openmpi5
	if [[ $KEEL_NO_OPENMPI5 ]]; then
		say "leaving out the counts under Open MPI 5: $KEEL_NO_OPENMPI5"
		KEEL_OPENMPI5=''
		return
	fi
	build_mpi_program openmpi5 "$KEEL_BUILD/openmpi5/mpi_counts" -D_GNU_SOURCE "$BENCH"/{mpi_counts,hold}.c
}

build_benchmarks() {
	need_packages build run count plot
	[[ $place != @(guest|pair) ]] || need_lab
	if [[ $KEEL_BENCH_LIBRARIES == conda ]]; then
		need_conda
		[[ -z $KEEL_NO_CONDA ]] || KEEL_BENCH_LIBRARIES=system
		[[ -z $KEEL_NO_CONDA ]] || say "using the system's libfabric and UCX; the newer pair $KEEL_NO_CONDA"
	fi
	build_provider
	keep_own_hwloc
	make_in "$KEEL_BUILD" bench
	if [[ $place == connectx ]]; then
		make_in "$KEEL_BUILD" connectx
	else
		build_simulator
	fi
	build_mpi_program openmpi "$KEEL_BUILD/openmpi/mpi_bench" "$BENCH/mpi_bench.c"
	build_mpi_counts
}

take_samples() {
	local run=(bash "$BENCH/run.sh")

	case $place in
	adapter) run_at host "$RUN_LIMIT" "$out" "${run[@]}" ;;
	connectx) run_at host "$RUN_LIMIT" "$out" "$KEEL_CONNECTX" -- "${run[@]}" ;;
	simulator) run_at host "$RUN_LIMIT" "$out" "$KEEL_SIM" --profile "$profile" -- "${run[@]}" ;;
	*) run_at "$place" "$RUN_LIMIT" "$out" "${run[@]}" ;;
	esac
}

write_results() {
	local processor

	processor="$(nproc) x $(sed -n '/^model name/ { s/.*: //p; q }' /proc/cpuinfo)"
	jq -s -L "$BENCH" --arg place "$place" --arg where "$where" --arg processor "$processor" \
		--arg against "$KEEL_BENCH_AGAINST" --rawfile libraries "$out/libraries" \
		'include "results"; results($ARGS.named)' "$out/samples.jsonl" >"$out/results.json"
}

draw_plots() {
	jq -r -L "$BENCH" 'include "plots"; plots' "$out/results.json" | env -C "$out" gnuplot
}

parse_options "$@"
choose_place
build_benchmarks
select_provider
unset FI_PROVIDER

: "${out:=$KEEL_BUILD/bench/$place}"
mkdir -p "$out"
rm -f "$out"/{samples.jsonl,results.json,failures.log}
say "measuring on $where; run nothing else meanwhile"
status=0
take_samples || status=$?
[[ -s $out/samples.jsonl ]] || die "nothing was measured"
write_results
draw_plots
jq -r -L "$BENCH" 'include "report"; report' "$out/results.json"
[[ $place == @(adapter|connectx) ]] || say "times on $where say nothing of an adapter's; see docs/performance.md"
say "the results are in $out"
exit "$status"
