# SPDX-License-Identifier: BSD-2-Clause
# Reads the public header.
# shellcheck shell=bash

# Prints its macros, enumerators and structs, but not the include guard.
header_names() {
	gcc -fpreprocessed -dD -E -P -w "$KEEL_SOURCE/include/rdma/fi_ext_keel.h" |
		sed -nE -e 's/^#define (\w+)[ (].*\S.*/\1/p' -e 's/^\s+([A-Z]\w+)( = .*)?,?$/\1/p' \
			-e 's/^struct (\w+) \{$/\1/p' | grep .
}
