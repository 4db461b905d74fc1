# SPDX-License-Identifier: BSD-2-Clause
# The check of includes in `./dev lint`: it fails a copy of the tree that has one wrong line.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"

readonly CHECKER=$KEEL_SOURCE/scripts/includes.sh SRC=prov/keel/src

refuses() { # FILE LINE COMPLAINT
	local output

	copy=$(mktemp -d)
	trap 'rm -rf "$copy"' EXIT
	(cd "$KEEL_SOURCE" && find examples fabtests include lab prov -name '*.[ch]' | tar -cT -) |
		tar -xC "$copy"
	mkdir -p "$copy/${1%/*}"
	echo "$2" >>"$copy/$1"
	! output=$("$CHECKER" "$copy" 2>&1) || fail "$2 was accepted in $1"
	[[ $output == *"$1"* && $output == *"$3"* ]] || fail "the complaint is: $output"
}

full || exit 0
check includes/refuses-upward refuses $SRC/nic/qp.c '#include "mem/reg.h"' 'nic may not'
check includes/refuses-sideways refuses $SRC/msg/ep.c '#include "../rdm/ep.h"' 'msg may not'
check includes/refuses-a-new-layer refuses $SRC/extra/new.c 'int unused;' 'no place'
check includes/refuses-verbs-in-util refuses $SRC/util/log.c '#include <infiniband/verbs.h>' 'no verbs'
check includes/refuses-a-fid-in-nic refuses $SRC/nic/qp.h 'struct fid_ep *owner;' 'no fid'
check includes/refuses-the-lab refuses $SRC/provider.c '#include "lab/sim/control.h"' 'provider may not'
check includes/refuses-private-headers refuses fabtests/common/node.c '#include <core/ep.h>' 'public API'
check includes/refuses-a-cycle refuses $SRC/util/list.h '#include "util/hash.h"' 'cycle'
