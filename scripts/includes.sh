#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: includes.sh TREE
# Checks that includes point down the layers of docs/architecture.md, and that no layer uses names
# that it must not know. Prints each line that breaks a rule.
set -euo pipefail
cd "${1:?usage: includes.sh TREE}"

# Reports wrong includes on standard error, and prints every include within the tree as a pair.
check_directions() { # FILE...
	awk '
	BEGIN {
		src = "prov/keel/src/"
		split("util nic mem core transport link proto", below)
		for (i in below)
			height[below[i]] = i + 0
		height["rdm"] = height["msg"] = height["dgram"] = 8
		height["provider.c"] = 9
		for (i = 1; i < ARGC; i++)
			exists[ARGV[i]] = 1
		verbs = "(^|[^A-Za-z0-9_])(ibv_|IBV_|RDMA_(CM|PS|IB|UDP|MAX|OPTION)_)"
		verbs = verbs "|(^|[^a-z0-9_.>])rdma_[a-z_]+[(]|(struct|enum|union) rdma_"
		verbs = verbs "|infiniband/|rdma/(rdma_|rsocket)"
	}

	function refuse(why) {
		print FILENAME ":" FNR ": " why > "/dev/stderr"
		failed = 1
	}

	function layer_of(path, parts) {
		split(path, parts, "/")
		return index(path, src) == 1 ? parts[4] : ""
	}

	# The software ConnectX stands on the simulator: adapter, then trap, then the rest.
	function lab_height(path) {
		if (path !~ /^lab\/connectx\//)
			return 0
		return path ~ /\/(adapter\/|interpose\.h$)/ ? 1 : path ~ /\/trap\// ? 2 : 3
	}

	function tidy(path) {
		while (sub(/\/\.\//, "/", path) || sub(/[^\/.]+\/\.\.\//, "", path))
			continue
		return path
	}

	# The file in the tree that a name stands for, or nothing.
	function resolve(name, quoted, folder, roots, count, i) {
		folder = FILENAME
		sub(/[^\/]*$/, "", folder)
		count = split((quoted ? folder : "") " " src " fabtests/ lab/sim/ lab/connectx/", roots, " ")
		for (i = 1; i <= count; i++) {
			if (tidy(roots[i] name) in exists)
				return tidy(roots[i] name)
		}
		return name in exists ? name : ""
	}

	function check_provider(name, target, to) {
		to = layer_of(target)
		if (target ~ /^(lab|fabtests|prov\/keel\/(test|tools))\//)
			refuse("the provider may not include " target)
		else if (to != "" && to != layer && height[to] + 0 >= height[layer] + 0)
			refuse(layer " may not include " target)
		# infiniband/ib.h is only the socket address of AF_IB.
		else if (layer == "util" && name ~ /^(infiniband\/|rdma\/rdma_)/ && name != "infiniband/ib.h")
			refuse("util knows no verbs, and may not include " name)
	}

	FNR == 1 {
		layer = layer_of(FILENAME)
		if (layer != "" && !(height[layer] + 0))
			refuse(layer " has no place among the layers")
	}

	# Names are checked too, because the public header brings all of libfabric with it.
	layer == "util" && /(^|[^a-z_])(struct|enum|union) (ibv|rdma)_/ {
		refuse("util knows no verbs")
	}
	layer ~ /^(util|nic|mem)$/ && /(^|[^a-z_])(struct fid(_[a-z_]+)?[^a-z_]|fid_t)/ {
		refuse(layer " knows no fid")
	}
	layer ~ /^(link|proto)$/ && $0 ~ verbs {
		refuse(layer " may not name verbs or rdma_cm")
	}
	layer != "" && FILENAME != src "nic/datapath.h" && /ibv_(post_|poll_cq|wr_start|start_poll)/ {
		refuse("only nic/datapath.h may post or poll")
	}

	/^[ \t]*#[ \t]*include[ \t]*["<]/ {
		split($0, words, /["<>]/)
		target = resolve(words[2], $0 ~ /^[^<]*"/)
		if (target != "")
			print FILENAME, target
		if (layer != "")
			check_provider(words[2], target)
		else if (FILENAME !~ /^prov\/keel\/test\// && layer_of(target) != "")
			refuse("only the public API may be used here, not " target)
		else if (target ~ /^lab\/connectx\// && lab_height(target) > lab_height(FILENAME))
			refuse("a lower part of the lab may not include " target)
	}

	END { exit failed }' "$@"
}

mapfile -t files < <(find examples fabtests include lab prov -name '*.[ch]' | sort)
status=0
pairs=$(check_directions "${files[@]}") || status=1
if ! tsort <<<"$pairs" >/dev/null; then
	echo "those headers include one another in a cycle" >&2
	status=1
fi
exit "$status"
