#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: cycles.sh TREE BUILD
# Checks that the provider's files do not call one another in a cycle, and prints each cycle found.
# It reads the symbols of the objects in BUILD, because a forward declaration needs no include.
set -euo pipefail
export LC_ALL=C
readonly TREE=${1:?usage: cycles.sh TREE BUILD} BUILD=${2:?usage: cycles.sh TREE BUILD}

# Prints "FILE SYMBOL TYPE". It starts from the sources, so a deleted file's object does not count.
list_symbols() {
	local file name

	find "$TREE/prov/keel/src" -name '*.c' -printf '%P\n' | sort | while read -r file; do
		name=$(basename "$file" .c)
		nm -gP "$BUILD/prov/keel/src/$(dirname "$file")"/.libs/*_la-"$name.o" |
			sed "s|^|$file |" || exit
	done
}

# Prints "USER DEFINER SYMBOL..." for each file that uses functions or data of another.
list_uses() {
	list_symbols | awk '
		$3 ~ /^[Uvw]$/ { used[$1, $2]; next }
		{ definer[$2] = $1 }
		END {
			for (use in used) {
				split(use, part, SUBSEP)
				if (!(part[2] in definer))
					continue
				pair = part[1] " " definer[part[2]]
				uses[pair] = uses[pair] " " part[2]
			}
			for (pair in uses)
				print pair uses[pair]
		}' | sort
}

uses=$(list_uses)
loops=$(cut -d ' ' -f 1,2 <<<"$uses" | tsort 2>&1 >/dev/null) && exit 0

# For each loop, tsort prints a heading and then one file a line. The last heading is added here.
awk '
	NR == FNR { uses[$1, $2] = $0; next }
	!/contains a loop/ { files[++count] = $2; next }
	count {
		print "these files call one another in a cycle:"
		for (i = 1; i <= count; i++) {
			line = uses[files[i], files[i % count + 1]]
			sub(/ [^ ]+/, " ->&:", line)
			print "  " line
		}
		count = 0
	}' <(echo "$uses") <(printf '%s\n' "$loops" 'contains a loop') >&2
exit 1
