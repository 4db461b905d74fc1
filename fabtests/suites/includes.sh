# SPDX-License-Identifier: BSD-2-Clause
# The checks of layers and call cycles in `./dev lint`: each refuses a tree with a planted fault.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"

readonly CHECKER=$KEEL_SOURCE/scripts/includes.sh CYCLES=$KEEL_SOURCE/scripts/cycles.sh
readonly SRC=prov/keel/src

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

# Starts an empty tree, so that only what a test plants can be the cause of a complaint.
enter_empty_tree() {
	copy=$(mktemp -d)
	trap 'rm -rf "$copy"' EXIT
	cd "$copy" || exit
	mkdir -p examples fabtests include lab prov
}

plant() { # FILE LINE...
	mkdir -p "$(dirname "$SRC/$1")"
	printf '%s\n' "${@:2}" >"$SRC/$1"
}

refuses_each() { # FILE COMPLAINT LINE...
	local line output

	enter_empty_tree
	plant link/link.h
	plant proto/op.h
	for line in "${@:3}"; do
		plant "$1" "$line"
		! output=$("$CHECKER" . 2>&1) || fail "$line was accepted in $1"
		[[ $output == *"$1:1: "*"$2"* ]] || fail "the complaint about $line is: $output"
	done
}

accepts_what_the_rules_allow() {
	enter_empty_tree
	plant nic/datapath.h 'ibv_post_send(qp, wr, &bad);' 'ibv_poll_cq(cq, 1, &wc);'
	plant nic/monitor/port.h '#include "nic/datapath.h"'
	plant transport/rc/chan.h '#include "nic/monitor/port.h"' 'struct ibv_qp *qp;'
	plant link/link.h '#include "transport/rc/chan.h"' 'chan->ops->rdma_read(chan);'
	plant proto/op.h '#include "link/link.h"' '#include <rdma/fabric.h>' \
		'#include <rdma/fi_rma.h>' 'keel_rdma_post(KEEL_RDMA_MAX_SIZE);'
	"$CHECKER" .
}

# Compiles a file with one function, to where libtool would put its object.
plant_caller() { # FILE FUNCTION CALLEE
	local folder

	folder=build/$SRC/$(dirname "$1")/.libs
	plant "$1" "void $3(void);" "void $2(void) { $3(); }"
	mkdir -p "$folder"
	"${CC:-gcc}" -c -o "$folder/libkeel_la-$(basename "$1" .c).o" "$SRC/$1"
}

plant_call_cycle() {
	enter_empty_tree
	plant_caller provider.c outside first
	plant_caller link/a.c first second
	plant_caller link/b.c second third
	plant_caller transport/rc/a.c third first
}

refuses_a_call_cycle() {
	local output

	plant_call_cycle
	! output=$("$CYCLES" . build 2>&1) || fail "the cycle was accepted"
	diff - <(sort <<<"$output" | grep -e '->') <<-END
		  link/a.c -> link/b.c: second
		  link/b.c -> transport/rc/a.c: third
		  transport/rc/a.c -> link/a.c: first
	END
}

ignores_a_stale_object() {
	plant_call_cycle
	rm $SRC/link/b.c
	"$CYCLES" . build
}

refuses_a_missing_object() {
	local output

	plant_call_cycle
	rm build/$SRC/link/.libs/*-b.o
	! output=$("$CYCLES" . build 2>&1) || fail "a file that was not built was accepted"
	[[ $output == *-b.o* ]] || fail "the complaint is: $output"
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
check includes/refuses-link-in-transport refuses_each transport/rc/new.c 'transport may not' \
	'#include "link/link.h"'
check includes/refuses-proto-in-link refuses_each link/new.c 'link may not' '#include "proto/op.h"'
for layer in link proto; do
	check "includes/refuses-verbs-in-$layer" refuses_each "$layer/new.c" 'may not name verbs' \
		'struct ibv_wc *wc;' 'return IBV_WC_SUCCESS;' 'ibv_dereg_mr(mr);' \
		'struct rdma_cm_id *id;' 'rdma_disconnect(id);' 'case RDMA_CM_EVENT_REJECTED:' \
		'#include <infiniband/verbs.h>' '#include <rdma/rdma_cma.h>'
done
check includes/refuses-posts-and-polls-outside-the-datapath refuses_each nic/new.c 'post or poll' \
	'ibv_post_send(qp, wr, &bad);' 'ibv_post_recv(qp, wr, &bad);' \
	'ibv_post_srq_recv(srq, wr, &bad);' 'ibv_poll_cq(cq, 1, &wc);'
check includes/accepts-what-the-rules-allow accepts_what_the_rules_allow
check includes/refuses-a-call-cycle refuses_a_call_cycle
check includes/ignores-a-stale-object ignores_a_stale_object
check includes/refuses-a-missing-object refuses_a_missing_object
