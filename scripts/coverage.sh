# SPDX-License-Identifier: BSD-2-Clause
# ./dev coverage: runs tests on a provider that counts its lines, in a build directory of its own.
# shellcheck shell=bash
KEEL_BUILD=${KEEL_BUILD:-$KEEL_SOURCE/build}/coverage
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"

readonly BAR=90 SOURCES=prov/keel/src
# A guest keeps what it writes, and the sanitizers and fuzzers have builds of their own.
# The simulator's own tests do not load keel, and counting lines would add to the counted instructions.
readonly COUNTED='^(unit|sim)/'
readonly UNCOUNTED='^[^su]|^siw|/(asan|tsan|counts|bench|libfabric-verbs|verbs-rules|sim-faults|sim-packets)/|/(ibv_|rping)[^/]*$'

# Only the provider is instrumented: make then finds it up to date, and builds the rest as usual.
build_counting_provider() {
	export CC=gcc LDFLAGS=--coverage
	say "building in $KEEL_BUILD"
	configure_in "$KEEL_BUILD" --prefix="$KEEL_PREFIX" --libdir="$KEEL_PREFIX/lib"
	make_in "$KEEL_BUILD" libkeel-fi.la CFLAGS='-O0 -g --coverage -fprofile-update=atomic'
}

# Prints "FILE RUN LINES" for each source. A header's line has run if it has in any file.
count_lines() {
	find "$KEEL_BUILD/$SOURCES" -name '*.gcno' -exec env -C "$KEEL_BUILD" gcov --stdout {} + 2>/dev/null |
		awk -F : -v sources="/$SOURCES/" '
			$2 == 0 && $3 == "Source" { at = index($4, sources); file = at ? substr($4, at + length(sources)) : "" }
			file == "" || $1 !~ /^ *([0-9]+\*?|#####|=====)$/ { next }
			!((file, $2 + 0) in seen) { seen[file, $2 + 0]; lines[file]++ }
			$1 + 0 > 0 && !((file, $2 + 0) in ran) { ran[file, $2 + 0]; run[file]++ }
			END { for (file in lines) print file, run[file] + 0, lines[file] }'
}

report() {
	count_lines | sort | awk -v bar="$BAR" '
		function row(name, ran, all) { printf "%-28s %5d of %5d  %5.1f%%\n", name, ran, all, all ? 100 * ran / all : 0 }
		{ row($1, $2, $3); run += $2; lines += $3 }
		END { row("total", run, lines); exit !lines || 100 * run < bar * lines }'
}

options=() pattern=$COUNTED
for argument; do
	case $argument in
	--full) options+=("$argument") ;;
	-*) die "usage: ./dev coverage [--full] [PATTERN]" ;;
	*) pattern=$argument ;;
	esac
done

need_packages build
build_counting_provider
find "$KEEL_BUILD" -name '*.gcda' -delete
status=0
KEEL_EXCEPT=$UNCOUNTED bash "$KEEL_SOURCE/scripts/test.sh" "${options[@]}" "$pattern" || status=$?
report || die "line coverage of $SOURCES is below $BAR%"
exit "$status"
