# SPDX-License-Identifier: BSD-2-Clause
# ./dev lint: every static check. All of them run, and the failed ones are named at the end.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"

readonly LINT_BUILD=$KEEL_BUILD/lint

# Includes files that are not committed yet, and leaves out those that git ignores.
source_files() { # PATHSPEC...
	local file

	git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
		[[ ! -f $file || -L $file ]] || echo "$file"
	done
}

# Runs a tool on each file that standard input names, and fails if it names none.
# One at a time, because clang-tidy misreads va_start in every file after its first.
for_each_file() { # COMMAND...
	local files

	files=$(grep .) && xargs -d '\n' -n 1 -P "$(nproc)" "$@" <<<"$files"
}

check_format() {
	source_files '*.[ch]' | for_each_file clang-format --dry-run --Werror
}

check_includes() {
	scripts/includes.sh .
}

check_scripts() {
	{
		source_files '*.sh'
		source_files | xargs -d '\n' awk '/^#!.*sh$/ { print FILENAME } { nextfile }'
	} | sort -u | for_each_file shellcheck --external-sources --source-path="$KEEL_SOURCE"
}

build_strictly() { # NAME CONFIGURE_ARGUMENT...
	configure_in "$LINT_BUILD/$1" --enable-werror "${@:2}" &&
		make_in "$LINT_BUILD/$1" check TESTS= "${make_arguments[@]}"
}

build_mpi_strictly() { # COMPILER
	CC=$1 build_mpi_program openmpi "$LINT_BUILD/$1/keel_mpi" -Werror fabtests/mpi/*.c &&
		CC=$1 build_mpi_program openmpi "$LINT_BUILD/$1/mpi_rounds" -Werror \
			fabtests/{outage/mpi_rounds,mpi/harness}.c &&
		CC=$1 build_mpi_program openmpi "$LINT_BUILD/$1/mpi_bench" -Werror fabtests/bench/mpi_bench.c &&
		CC=$1 build_mpi_program openmpi "$LINT_BUILD/$1/mpi_ring" -Werror examples/mpi_ring.c
}

check_gcc() {
	build_strictly gcc CC=gcc && build_mpi_strictly gcc
}

# With -MJ, clang notes how it compiled each file, which is what clang-tidy needs to know.
check_clang() {
	local make_arguments=('CPPFLAGS=-MJ$@.entry')

	build_strictly clang CC=clang && build_mpi_strictly clang
}

check_other_headers() {
	[[ -f $KEEL_FABRIC_HEADERS/rdma/fabric.h ]] || die "$KEEL_FABRIC_HEADERS has no rdma/fabric.h"
	build_strictly headers CPPFLAGS="-I$KEEL_FABRIC_HEADERS"
}

# One entry a file: an earlier build may have left another, and clang-tidy would read both.
check_tidy() {
	{
		echo '['
		find "$LINT_BUILD/clang" -name '*.entry' -exec cat {} + |
			awk -F '"file": ' '{ split($2, name, ",") } !seen[name[1]]++' | sed '$ s/,$//'
		echo ']'
	} >"$LINT_BUILD/clang/compile_commands.json"
	source_files '*.c' ':!fabtests/mpi' ':!*/mpi_*' | tidy -p "$LINT_BUILD/clang"
}

check_tidy_mpi() {
	local directory flags=(-std=gnu11)

	for directory in $(openmpi_cc --showme:incdirs); do
		flags+=("-isystem$directory")
	done
	printf '%s\n' "${flags[@]}" >"$LINT_BUILD/compile_flags.txt"
	source_files 'fabtests/mpi/*.c' '*/mpi_*.c' | tidy -p "$LINT_BUILD"
}

# Even when quiet, clang-tidy counts the warnings that it hid in system headers.
tidy() { # OPTION...
	for_each_file clang-tidy --quiet "$@" 2>&1 | sed -E '/^[0-9]+ warnings? generated\.$/d'
}

(($# == 0)) || die "usage: ./dev lint"
need_packages build run test count lint
cd "$KEEL_SOURCE" || exit
mkdir -p "$LINT_BUILD"
# In a tarball, an empty repository lets git list the files by the same rules.
if [[ ! -e .git ]]; then
	git init -q --bare "$LINT_BUILD/git"
	export GIT_DIR=$LINT_BUILD/git GIT_WORK_TREE=$KEEL_SOURCE
fi

make_arguments=() failed=()
for check in format includes scripts gcc clang ${KEEL_FABRIC_HEADERS:+other_headers} tidy tidy_mpi; do
	say "checking $check"
	"check_$check" || failed+=("$check")
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "all checks passed"
