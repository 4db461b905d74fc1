#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Generates the configure script.
set -e
cd "$(dirname "$0")"

lacks='' debian='' fedora=''
require() { # PROGRAM DEBIAN_PACKAGE FEDORA_PACKAGE
	command -v "$1" >/dev/null || lacks="${lacks:+$lacks, }$1" debian="$debian $2" fedora="$fedora $3"
}

require autoreconf autoconf autoconf
require automake automake automake
require libtoolize libtool libtool
require pkg-config pkg-config pkgconf-pkg-config
if [ -n "$lacks" ]; then
	printf 'autogen.sh: not found: %s\n  Debian: apt-get install%s\n  Fedora: dnf install%s\n' \
		"$lacks" "$debian" "$fedora" >&2
	exit 1
fi

mkdir -p config
exec autoreconf --install
